import csv
import gzip
import io
import re
import sys

import numpy as np
import pandas as pd
import pytest

from pp_stonet.encoding.preparation import prepare
from pp_stonet.io import limits
from pp_stonet.io.files import read_table

HEADER = ["size", "price", "town", "y"]
ROWS = [["1.5", "1200.25", "Málaga", "3"], ["-2.25", "30000.5", "Köln", "4"], ["", "7", "NA", "5"]]
CLEAN = {
    "size": [1.5, -2.25, np.nan],
    "price": [1200.25, 30000.5, 7.0],
    "town": ["Málaga", "Köln", "NA"],
    "y": [3, 4, 5],
}
OLD_EXCEL = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16)


def as_text(rows=(HEADER, *ROWS), separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **{"lineterminator": "\n", **options}).writerows(rows)
    return out.getvalue()


def assert_holds(frame, expected):
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected), check_dtype=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


SAVED_AS = {
    "plain": as_text(),
    "tabs": as_text(separator="\t"),
    "bars": as_text(separator="|"),
    "decimal commas": as_text(separator=";").replace(".", ","),
    "quoted decimal commas": as_text(quoting=csv.QUOTE_ALL).replace(".", ","),
    "thousands commas": as_text().replace("30000.5", '"30,000.5"'),
    "thousands points": as_text(separator=";").replace(".", ",").replace("30000", "30.000"),
    "thousands spaces": as_text(separator=";").replace(".", ",").replace("30000", "30\xa0000"),
    "accountant's minus": as_text().replace("-2.25", "(2.25)"),
    "typographic minus": as_text().replace("-", "\u2212"),
    "byte-order mark": as_text().encode("utf-8-sig"),
    "utf-16": as_text(separator="\t").encode("utf-16"),
    "windows, old line ends": as_text(lineterminator="\r").encode("cp1252"),
    "big-endian utf-16": b"\xfe\xff" + as_text().encode("utf-16-be"),
    "utf-16, doubled mark": ("\ufeff" + as_text(quoting=1)).encode("utf-16"),
    "windows": as_text(lineterminator="\r\n").encode("cp1252"),
    "old mac line ends": as_text(lineterminator="\r"),
    "stray spaces": as_text().replace(",", " , "),
    "title": "Survey, spring\n\n" + as_text(),
    "padded title": "Survey,,,\nMade,2024,,\n,,,\n" + as_text(),
    "excel's hint": "sep=;\n" + as_text(separator=";"),
    "empty rows": as_text().replace("\n", "\n\n,,,\n  \n"),
    "trailing separator": as_text(lineterminator=",\n"),
    "totals": as_text() + "Total,31207.75,,12\n",
    "words for missing": as_text().replace("\n,7", "\nn/a,7"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert_holds(read(SAVED_AS[form]), CLEAN)


def test_a_compressed_table_reads_the_same(read):
    assert_holds(read(gzip.compress(as_text().encode()), "table.csv.gz"), CLEAN)


@pytest.mark.parametrize("seed", range(16))
def test_random_tables_survive_random_dialects(read, seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(3, 30)
    words = ["a,b", "c;d", 'say "e"', "naïve", "x|y", "$5 off", "=1+1", "None"]
    table = {
        "count": rng.integers(-5000, 5000, n).tolist(),
        "real": (rng.normal(size=n) * 10.0 ** rng.integers(-8, 9)).tolist(),
        "word": rng.choice(words, n).tolist(),
    }
    table = {name: table[name] for name in rng.permutation(list(table)).tolist()}
    mark = rng.choice([".", ","])
    rows = [[str(v).replace(".", mark) for v in row] for row in zip(*table.values(), strict=True)]
    titles = [["A title"], []] * rng.integers(2)
    text = as_text([*titles, list(table), *rows], str(rng.choice([",", ";", "\t"])))
    assert_holds(read(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))), table)


@pytest.mark.parametrize("word", ["é", "Łódź", "東京", "№ ㎡ ✅", "Ã©", "µ±°"])
def test_utf8_is_never_taken_for_a_windows_encoding(read, word):
    assert read(f"a,b\n{word},1\n")["a"][0] == word


def test_bytes_that_no_encoding_fits_are_not_replaced(read):
    with pytest.raises(ValueError, match="not valid UTF-8 or Windows-1252.*--encoding"):
        read(b"a,b\n" + bytes(range(128, 256)) * 20 + b",1\n")


def test_a_line_of_separators_within_quotes_is_no_empty_row(read):
    assert_holds(read('a,b\n"x\n,\ny",1\n,\nz,2\n'), {"a": ["x , y", "z"], "b": [1, 2]})


def test_other_encodings_are_read_when_named(read):
    with pytest.raises(ValueError, match="no target column 'город'.*--encoding"):
        prepare(read("город,y\nОмск,1\n".encode("cp1251")), "город")
    assert_holds(
        read("город,y\nОмск,1\n".encode("cp1251"), encoding="cp1251"), {"город": ["Омск"], "y": [1]}
    )


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("a;b\n1.234;1\n", ",", 1234),
        ("a;b\n1.234;1\n", ".", 1.234),
        ('a,b\n"1,234",1\n', ",", 1.234),
        ('a,b\n"1,234",1\n', ".", 1234),
        ("a;b\n" + "1;1\n" * 200 + "1.234;1\n", ",", 1234),
    ],
    ids=range(5),
)
def test_an_ambiguous_number_asks_for_the_decimal_mark(read, text, decimal, value):
    with pytest.raises(ValueError, match="1.234.*--decimal"):
        read(text)
    assert read(text, decimal=decimal)["a"].iloc[-1] == value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234;0,5\n", {"a": [1234], "b": [0.5]}),
        ("a;b;c\n1.1;0,5;2,5\n", {"a": [1.1], "b": [0.5], "c": [2.5]}),
        ("dose\n1,5\n2,25\n3\n", {"dose": [1.5, 2.25, 3]}),
        ("dose in mg\n1\n2\n", {"dose in mg": [1, 2]}),
        ("a b\n1  2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
        (",a\nr,1\n", {"Unnamed: 0": ["r"], "a": [1]}),
        ("a\tb\nr\t1\t2\ns\t3\t4\n", {"Unnamed: 0": ["r", "s"], "a": [1, 3], "b": [2, 4]}),
        ("a,,c\n1,2,3\n4,5,7\n", {"a": [1, 4], "Unnamed: 1": [2, 5], "c": [3, 7]}),
        ("400,410,420\n3,1,2\n", {"400": [3], "410": [1], "420": [2]}),
        ("a,b\nTRUE,5kg\nfalse,(1)\n", {"a": [True, False], "b": ["5kg", "(1)"]}),
        ("a,b\n5.,1\nNA,2\n", {"a": [5, np.nan], "b": [1, 2]}),
    ],
)
def test_unusual_layouts(read, text, expected):
    assert_holds(read(text), expected)


@pytest.mark.parametrize("text", ["a,b", "a,b\n", "a;b\n\n"])
def test_a_header_alone_is_a_table_of_no_rows(read, text):
    frame = read(text)
    assert (list(frame.columns), len(frame)) == (["a", "b"], 0)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "line 3.*2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "line 3.*3 cells"),
        ("a,b,a\n1,2,3\n", {}, "more than one column is named 'a'"),
        ("5.1,3.5,9\n4.9,3,2\n", {}, "header row"),
        ("a;b\n1,5;1\n2,5;2\n3.5;3\n", {}, "'3.5' in data row 3"),
        (gzip.compress(b"a,b\n" * 99)[:-12], {"name": "t.csv.gz"}, "gzip data are damaged"),
        (b"PAR1\x00\x00 cut short", {"name": "t.parquet"}, "not a whole Parquet"),
        (b"PK\x03\x04 cut short", {"name": "t.xlsx"}, "not a whole xlsx"),
        (OLD_EXCEL, {"name": "t.xls"}, "such as xls, as xlsx"),
        (OLD_EXCEL, {"name": "t.xlsx"}, "with no password"),
        ("a,b\n1,2\n3\x004,5\n", {}, "line 3 holds a NUL"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "--encoding.*utf-16-le"),
        (b"a,b\n\x81\x8d,1\n", {}, "--encoding"),
        ("a,b\nZoë,1\n".encode("utf-8-sig") + b"\xe9,3\n", {}, "not valid utf-8"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], {}, "not valid utf-16"),
        ("a\n1\n", {"encoding": "no-such"}, "--encoding"),
        ("a\n1\n", {"separator": ";;"}, "one character"),
        ("a\n1\n", {"decimal": "point"}, "decimal must be"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_an_unreadable_file_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_bad_path_is_named(tmp_path, name):
    with pytest.raises(ValueError, match=re.escape(str(tmp_path / name))):
        read_table(tmp_path / name)


def test_a_file_past_the_limit_is_refused_even_if_compressed(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ValueError, match="more than 1,000 bytes"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 1000), "table.csv.gz")


def test_parquet(tmp_path, monkeypatch):
    pd.DataFrame(CLEAN).to_parquet(tmp_path / "t.parquet")
    assert_holds(read_table(tmp_path / "t.parquet"), CLEAN)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ValueError, match=re.escape("pp-stonet[formats]")):
        read_table(tmp_path / "t.parquet")


def test_a_workbook_with_a_cover_sheet_and_an_offset_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["a survey"]}).to_excel(book, sheet_name="Cover", index=False)
        pd.DataFrame(CLEAN).to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_holds(read_table(tmp_path / "t.xlsx"), CLEAN)
    with pytest.raises(ValueError, match="Read the sheet 'Data'"):
        prepare(tmp_path / "t.xlsx", "About")


@pytest.mark.parametrize(("gap", "column"), [("NA", "alley[missing]"), ("", "alley[NA]")])
def test_na_is_a_level_unless_the_file_writes_missing_numbers_so(read, gap, column):
    rows = [[gap if i == 0 else i / 2, ["NA", "paved", "gravel"][i % 3], i] for i in range(12)]
    prepared = prepare(read(as_text([["size", "alley", "y"], *rows])), "y")
    assert {c for c in prepared.inputs.columns if "alley" in c} == {
        column,
        "alley[paved]",
        *(["alley[gravel]"] if column == "alley[NA]" else []),
    }


@pytest.mark.parametrize(("order", "month"), [("day-first", 2), ("month-first", 1)])
def test_the_order_of_dates_can_be_given(read, order, month):
    table = read("day,n\n01/02/2024,1\n,2\n03/04/2024,3\n", dates=order)
    assert table["day"][0] == pd.Timestamp(2024, month, 3 - month)
    assert pd.isna(table["day"][1])


def test_a_sheet_can_be_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in ("old", "new"):
            pd.DataFrame({name: range(20), "y": range(20)}).to_excel(
                book, sheet_name=name, index=False
            )
    assert list(read_table(tmp_path / "book.xlsx", sheet="new")) == ["new", "y"]
    with pytest.raises(ValueError, match="sheet='nwe' is unknown.*old, new"):
        read_table(tmp_path / "book.xlsx", sheet="nwe")
