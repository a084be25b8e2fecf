"""Files as other programs write them, and what a fit remembers of how its table was written."""

import bz2
import gzip
import io
import lzma
import os
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from pp_stonet.encoding.preparation import prepare
from pp_stonet.io import limits
from pp_stonet.io.cells import Column
from pp_stonet.io.dates import read_days
from pp_stonet.io.files import read_table
from pp_stonet.io.frames import with_missing
from pp_stonet.io.numerals import read_numbers
from pp_stonet.saved import from_json, to_json
from tests.unfitted import specified

TEXT = b"size,town\n1.5,New York\n2,Oslo\n"
CLEAN = pd.DataFrame({"size": [1.5, 2], "town": ["New York", "Oslo"]})
Y = np.random.default_rng(0).normal(size=24)


@pytest.fixture
def file(tmp_path):
    def write(content, name="table"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def zipped(**members):
    with zipfile.ZipFile(whole := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return whole.getvalue()


def workbook(values, style):
    book = openpyxl.Workbook()
    book.active.append(["share", "y"])
    for row, pair in enumerate(zip(values, Y, strict=False), 2):
        book.active.append(pair)
        book.active.cell(row, 1).number_format = style
    book.save(whole := io.BytesIO())
    return whole.getvalue()


def saved_description(data):
    return from_json(to_json(specified(data, "y", copies="keep")[0]))


def as_read(description, new):
    """The first input of new rows, in the units of training."""
    encoding = description.inputs.encodings[0]
    return description.encode(new, False, None)[0]["X"][:, 0] * encoding.scale + encoding.centre


SAVED_AS = {
    "write.table": '"size" "town"\n"1" 1.5 "New York"\n"2" 2 "Oslo"\n',
    "write.table, commas": '"size","town"\n"7",1.5,"New York"\n"3",2,"Oslo"\n',
    "write.table, no row names": '"size" "town"\n1.5 "New York"\n2 "Oslo"\n',
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text(file, form):
    found = read_table(file(SAVED_AS[form])).drop(columns="Unnamed: 0", errors="ignore")
    pd.testing.assert_frame_equal(found, CLEAN, check_dtype=False)


WRITERS = {
    "t.csv": lambda path: path.write_bytes(TEXT),
    "t.parquet": CLEAN.to_parquet,
    "t.feather": CLEAN.to_feather,
    "t.xlsx": lambda path: CLEAN.to_excel(path, index=False),
    "t.dta": lambda path: CLEAN.to_stata(path, write_index=False, version=118),
    "OLD.DTA": lambda path: CLEAN.to_stata(path, write_index=False),
    "t.sav": lambda path: pyreadstat.write_sav(CLEAN, str(path)),
    "t.zsav": lambda path: pyreadstat.write_sav(CLEAN, str(path), compress=True),
    "t.xpt": lambda path: pyreadstat.write_xport(CLEAN, str(path)),
}
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".BZ2": bz2.compress, ".xz": lzma.compress}
each_format = pytest.mark.parametrize("name", WRITERS)


@pytest.fixture
def written(tmp_path, name):
    WRITERS[name](tmp_path / name)
    return (tmp_path / name).read_bytes()


def assert_clean(path):
    pd.testing.assert_frame_equal(read_table(path), CLEAN, check_dtype=False)


@each_format
@pytest.mark.parametrize("ending", COMPRESSORS)
def test_each_format_under_each_compression(file, name, written, ending):
    assert_clean(file(COMPRESSORS[ending](written), name + ending))


@each_format
def test_a_zip_archives_one_file_gives_the_format(file, name, written):
    members = {"data/": "", f"__MACOSX/._{name}": "", ".DS_Store": "", f"data/{name}": written}
    assert_clean(file(zipped(**members), "download.zip"))


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "t.csv"])
def test_a_format_without_its_extension_asks_for_it(file, written):
    for misnamed in (file(written), file(written, "a.csv"), file(gzip.compress(written), "a.gz")):
        with pytest.raises(ValueError, match="end its name in its format's extension"):
            read_table(misnamed)


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, lambda text: zipped(table=text)]
)
def test_compression_without_its_extension_asks_for_it(file, compress):
    with pytest.raises(ValueError, match=r"compressed.*\.gz, \.bz2, \.xz, \.zip"):
        read_table(file(compress(TEXT), "table.csv"))


@pytest.mark.parametrize("ending", [".gz", ".bz2", ".xz", ".zip", ".parquet", ".xlsx", ".dta"])
def test_text_under_another_formats_extension_asks_for_a_new_name(file, ending):
    with pytest.raises(ValueError, match=f"take {ending} off its name|end its name in"):
        read_table(file(TEXT, f"table{ending}"))


@pytest.mark.parametrize("name", ["table", "t.dat", "t.xls", "t.dta.csv", "t[1].csv", "a::b.csv"])
def test_any_other_name_is_text(file, name):
    assert_clean(file(TEXT, name))


def test_text_from_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, TEXT)
    os.close(writer)
    assert_clean(f"/dev/fd/{reader}")
    os.close(reader)


@pytest.mark.parametrize("extension", ["sav", "dta"])
def test_value_labels(tmp_path, extension):
    write = getattr(pyreadstat, f"write_{extension}")
    path, new = tmp_path / f"table.{extension}", tmp_path / f"new.{extension}"
    table = pd.DataFrame({"mood": [2.0, 1.0] * 12, "age": [99.0, *range(20, 43)], "y": Y})
    labels = {"mood": {1: "low", 2: "high", 3: "elated"}, "age": {99: "refused"}}
    write(table, str(path), variable_value_labels=labels)
    found = read_table(path)
    assert found["mood"][:2].tolist() == ["high", "low"]
    assert found["mood"].cat.categories.tolist() == ["low", "high", "elated"]
    assert found["age"].tolist() == table["age"].tolist()
    with pytest.raises(ValueError, match="'age' is 99 in 1 row"):
        prepare(found, "y")
    found = with_missing(found, [])
    assert "99 (refused)" in prepare(found, "y").notes[0]
    assert read_table(path, na_values=[3, 1])["mood"].cat.categories.tolist() == ["high"]
    description = saved_description(found)
    write(table[:1].assign(mood=4.0), str(new), variable_value_labels=labels)
    assert description.read(new).iloc[0].tolist()[:2] == ["4", 99]


def test_a_label_for_a_missing_value_is_no_class(tmp_path):
    table, labels = pd.DataFrame({"y": [0.0, 1.0, 9.0]}), {"y": {0: "no", 1: "yes", 9: "refused"}}
    path = str(tmp_path / "table.sav")
    pyreadstat.write_sav(table, path, variable_value_labels=labels, missing_ranges={"y": [9]})
    assert read_table(path)["y"].cat.codes.tolist() == [0, 1, -1]
    assert read_table(path)["y"].cat.categories.tolist() == ["no", "yes"]


@pytest.mark.parametrize("end", ["", "\n", "\n\n", "\n,\n,\n", '\n" ","\n"'])
def test_whole_numbers_stay_whole(file, end):
    found = read_table(file(f"id,y\n\n{10**17 + 1},0\n{10**17 + 2},1{end}"))
    assert found["id"].tolist() == [10**17 + 1, 10**17 + 2]
    assert found["y"].dtype.kind == "i"


def test_wide_text_is_not_taken_for_binary(file):
    path = file("вес,y\n1,2\n".encode("utf-16-le"))
    assert list(read_table(path, encoding="utf-16-le")) == ["вес", "y"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.rds", gzip.compress(b"X\n\0\0\0\3\0\4"), "R's own data"),
        ("t.json", b'[{"a": 1}]', "JSON"),
        ("t.npy", b"\x93NUMPY\x01\x00", "Save any other format"),
        ("t.zip", zipped(a=TEXT, b=TEXT), "holds 'a', 'b'"),
        ("t.ods", zipped(mimetype=b"spreadsheet"), "OpenDocument"),
        ("t.bz2", bz2.compress(TEXT)[:-9], "damaged"),
        ("t.sav", b"$FL2" + bytes(99), "not a whole SPSS file"),
        ("t", 'ask,y\n1,5\n"1,2",6\n3,7\n"2,3",8\n', "'1,2' in data row 2.*list of answers"),
        ("t", "ask\ty\n1\t5\n1,2\t6\n3\t7\n", "list of answers"),
        ("t", '"id","price"\n1,1,200\n2,3,400\n', "has 3 cells"),
    ],
    ids=range(10),
)
def test_what_is_not_read_is_named(file, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(file(content, name))


def test_lists_of_answers_can_be_read_either_way(file):
    path = file('ask,y\n1,5\n"1,2",6\n3,7\n')
    assert read_table(path, decimal=",")["ask"].tolist() == [1, 1.2, 3]
    assert read_table(path, decimal=".")["ask"].tolist() == ["1", "1,2", "3"]


def test_too_much_is_refused_before_it_is_all_read(file, monkeypatch):
    with pytest.raises(ValueError, match="line 2 is over"):
        read_table(file(gzip.compress(b"a,b\n" + b"1," * 2**23, 1), "t.gz"))
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    with pytest.raises(ValueError, match="rows, and the limit is 1,000"):
        read_table(file(gzip.compress(b"1,2\n" * 2**21, 1)[:-9], "t.gz"))
    monkeypatch.setattr(limits, "memory", lambda: 2000)
    with pytest.raises(ValueError, match="all that memory allows"):
        read_table(file(TEXT * 20))
    with pytest.raises(ValueError, match="GB of memory"):
        prepare(np.ones((24, 10)), Y)


def test_cells_in_other_spellings(file):
    money = pd.Series(["$(5126.00)", "($3)", "$4"])
    assert read_numbers(Column("", money), "$").tolist() == [-5126, -3, 4]
    found = read_table(file('cost,y\n"$(5,126.00)",1\n$4.50,2\n'))["cost"]
    assert read_numbers(Column("", found), "$").tolist() == [-5126, 4.5]
    days = read_days(Column("", pd.Series(["02jan1970", "03JAN1970:12:00:00"])), None)
    assert days.tolist() == [1, 2.5]
    with pytest.raises(ValueError, match="row 1"):
        read_numbers(Column("", pd.Series(["1" * 20_000 + "x"])))


@pytest.mark.parametrize("hours", [24, 27])
def test_durations_are_days_in_a_frame_and_in_a_file(file, hours):
    table = pd.DataFrame({"wait": pd.to_timedelta(hours * np.arange(-3, 21), "h"), "y": Y})
    description = saved_description(table)
    for new in (
        table,
        file(table.to_csv(index=False)),
        file(table.to_csv(sep=";", decimal=","), "2"),
    ):
        np.testing.assert_allclose(
            as_read(description, new), hours / 24 * np.arange(-3, 21), atol=1e-5
        )


def test_a_year_of_two_digits_far_ahead_asks_for_its_century(file):
    path = file(pd.DataFrame({"born": ["06/15/60", "01/20/85"] * 12, "y": Y}).to_csv(index=False))
    with pytest.raises(ValueError, match="'06/15/60'.*--last-year"):
        prepare(path, "y")
    description = saved_description(read_table(path, last_year=2020))
    expected = (pd.Timestamp("1929-06-15") - pd.Timestamp("1970")).days
    assert as_read(description, {"born": "06/15/29"}) == pytest.approx(expected, abs=0.1)


def test_the_order_of_dates_that_training_was_told_holds_for_new_rows(file):
    path = file(
        pd.DataFrame({"day": ["01/02/1970", "01/03/1970"] * 12, "y": Y}).to_csv(index=False)
    )
    description = saved_description(read_table(path, dates="day-first"))
    assert as_read(description, {"day": "03/02/1970"}) == pytest.approx(33, abs=1e-3)


def test_the_decimal_mark_of_training_settles_a_new_file(file):
    rows = "".join(f"{2 + k % 3}.500;{k},5\n" for k in range(24))
    description, new = saved_description(file(f"size;y\n{rows}")), file("size\n2.500\n", "new")
    assert as_read(description, new) == pytest.approx(2500)
    assert as_read(description, file("id,size\na,2.125\n", "us")) == pytest.approx(2.125, abs=1e-3)
    assert as_read(description, file("size\n2.5\n", "plain")) == pytest.approx(2.5, abs=1e-3)
    with pytest.raises(ValueError, match="2.500.*--decimal"):
        as_read(description, read_table(new))


def test_percentages_keep_the_scale_of_training(file):
    text = file("share,y\n" + "".join(f"{k}%,{y}\n" for k, y in enumerate(Y)), "text")
    cells = file(workbook(np.arange(24) / 100, "0.0%_);(0.0%)"), "cells.xlsx")
    for training, scale in ((text, 1), (cells, 0.01)):
        for new in (text, cells):
            found = as_read(saved_description(training), new)
            np.testing.assert_allclose(found, scale * np.arange(24), atol=1e-5)
    assert as_read(saved_description(cells), {"share": "10%"}) == pytest.approx(0.1)
    by_hand = read_table(cells).assign(share=lambda table: 100 * table["share"])
    np.testing.assert_allclose(as_read(saved_description(text), by_hand), range(24), atol=1e-5)
    with pytest.warns(UserWarning, match="10% is read as 0.1"):
        as_read(saved_description({"share": Y**2, "y": Y}), cells)


@pytest.mark.parametrize("text", ["a,b\n1,2\n,\n3,4\n\n", "a\n1\n\n3\n"])
def test_an_empty_new_row_is_named(file, text):
    with pytest.warns(UserWarning, match="1 empty row, counting from the header: 2"):
        assert as_read(saved_description({"a": Y**2, "y": Y}), file(text)) == pytest.approx([1, 3])


def test_row_names_are_set_aside_and_a_count_of_keys_is_not():
    order = np.random.default_rng(0).permutation(25)[:24] + 1
    table = pd.DataFrame({"X": order, "...1": order, "key_presses": 7 * order, "user_key": order})
    assert prepare(table, Y).inputs.names == ("key_presses",)
    assert "X" in prepare(table.assign(Y=Y**2), Y).inputs.names
    assert "X" in prepare(table.assign(X=18 + 2 * order), Y).inputs.names


def test_declared_classes_are_kept():
    scale = ["never", "rarely", "often", "always"]
    table = pd.DataFrame({"x": Y, "y": pd.Categorical(scale[1:3] * 12, scale, ordered=True)})
    for family in (None, "ordinal"):
        found, rows = specified(table, "y", family=family)
        assert found.target.classes == tuple(scale)
        assert rows["y"][:2].tolist() == [1, 2]
        assert "'never', 'always'" in found.notes[0]
    for call in ({"target": "y", "family": "bernoulli"}, {"formula": "y ~ x"}):
        assert specified(table, **call)[0].target.classes == ("rarely", "often")


def test_a_gap_leaves_statas_labels(tmp_path):
    regions = pd.Categorical(["north", None, "south", "east"] * 5)
    pd.DataFrame({"region": regions}).to_stata(tmp_path / "t.dta", write_index=False)
    assert read_table(tmp_path / "t.dta")["region"].dropna().tolist() == regions.dropna().tolist()


def test_a_hidden_sheet_is_not_chosen(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name in ("old", "new"):
            pd.DataFrame({name: np.arange(20) ** 2, "y": 1.5}).to_excel(book, sheet_name=name)
        book.sheets["old"].sheet_state = "hidden"
        book.book.active = 1
    assert "new" in read_table(tmp_path / "t.xlsx")


def test_a_sheet_is_not_chosen_among_tables_that_share_columns(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, rows in (("training", 24), ("new", 3)):
            pd.DataFrame({"x": Y[:rows]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(ValueError, match="'training', 'new' share columns.*--sheet"):
        read_table(tmp_path / "t.xlsx")


def spss_seconds(date):
    return (np.datetime64(date, "s") - np.datetime64("1582-10-14", "s")).astype(float)


def test_an_spss_date_with_a_label(tmp_path):
    days = pd.date_range("2020-03-01", periods=24)
    table = pd.DataFrame({"seen": [0.0, *map(spss_seconds, days[1:])], "y": Y})
    path, options = str(tmp_path / "t.sav"), {"variable_format": {"seen": "DATE11"}}
    options["variable_value_labels"] = {"seen": {0: "unknown"}}
    pyreadstat.write_sav(table, path, missing_ranges={"seen": [0]}, **options)
    assert read_table(path)["seen"].tolist() == [pd.NaT, *days[1:]]

    pyreadstat.write_sav(table, path, **options)
    with pytest.raises(ValueError, match="'seen' is 1582-10-14"):
        specified(path, "y")
    for code in (0, "1582-10-14"):
        assert specified(path, "y", na_values=code)[0].inputs.encodings[0].missing == 1 / 24

    options["variable_value_labels"] = {"seen": {float(spss_seconds(days[5])): "lockdown"}}
    pyreadstat.write_sav(table[1:], path, **options)
    assert specified(path, "y")[0].inputs.encodings[0].kind == "date"


HOURS = [1.5, 25.5, 100.0, -2.0]


@pytest.mark.parametrize(
    ("name", "style", "per_hour"),
    [
        ("t.sav", "TIME8", 3600),
        ("t.sav", "DTIME11", 3600),
        ("t.xport", "TIME8", 3600),
        ("t.dta", "%tcHH:MM:SS", 3_600_000),
    ],
)
def test_durations_do_not_wrap(tmp_path, name, style, per_hour):
    write = getattr(pyreadstat, f"write_{name[2:]}")
    table = pd.DataFrame({"wait": np.multiply([*HOURS, np.nan], per_hour), "y": 1.0})
    write(table, str(tmp_path / name), variable_format={"wait": style})
    found = read_table(tmp_path / name)["wait"] / pd.Timedelta(hours=1)
    np.testing.assert_array_equal(found, [*HOURS, np.nan])


@pytest.mark.parametrize("style", ["[h]:mm:ss", "h:mm"])
def test_durations_in_a_workbook_and_as_hours_in_text(file, style):
    days = np.array(HOURS[:3] * 8) / 24
    description = saved_description(file(workbook(days, style), "t.xlsx"))
    assert description.inputs.encodings[0].centre == pytest.approx(days.mean())
    assert as_read(description, file("share\n25:30:00\n")) == pytest.approx(25.5 / 24, abs=1e-5)
