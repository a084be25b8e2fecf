"""Rows and labels come through a file as they were given."""

import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.runtime.rows import GROUP
from pp_stonet.saved import from_json, to_json
from tests.unfitted import specified

pytestmark = pytest.mark.filterwarnings("error")

X, Y = np.random.default_rng(0).normal(size=(2, 24))
DAYS = pd.to_datetime(["2024-01-02", "2024-02-01", "2024-03-15"])


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv", **options):
        if isinstance(content, str):
            (tmp_path / name).write_text(content)
        else:
            writer = content.to_excel if name.endswith("xlsx") else content.to_csv
            writer(tmp_path / name, index=False, **options)
        return tmp_path / name

    return write


def table_of(labels):
    return pd.DataFrame({"g": list(labels) * (24 // len(labels)), "x": X, "y": Y})


def saved(data, **model):
    return from_json(to_json(specified(data, **model)[0]))


def groups_of(description, new):
    return description.encode(new, False, None)[0][GROUP][:, 0].tolist()


LABELS = {
    "trailing zeros": ["1.1", "1.10", "1.2"],
    "leading zeros": ["001", "01", "1"],
    "padded": ["007", "008", "010"],
    "exponents": ["1E2", "10E1", "100"],
    "long": [str(10**20 + k) for k in range(3)],
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_labels_that_look_like_numbers_stay_apart(file, kind, name):
    table = table_of(LABELS[kind])
    description = saved(file(table, name), formula="y ~ (1 | g)")
    levels = description.encoder.factors["g"].levels
    assert sorted(levels) == sorted(LABELS[kind])
    for k, label in enumerate(LABELS[kind]):
        assert groups_of(description, file(table[k : k + 1], name)) == [levels.index(label)]


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ C(g)"},
        {"formula": "y ~ I(g == '1.10')"},
        {"formula": "y ~ G", "categorical": "g"},
        {"target": "y", "categorical": ["g"]},
        {"target": "y", "groups": "g"},
        {"target": "g", "categorical": "g"},
        {"formula": "g ~ x", "family": "ordinal", "categorical": "g"},
    ],
    ids=str,
)
@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}], ids=["points", "commas"])
def test_every_way_to_ask_for_levels_keeps_them(file, model, dialect):
    description = saved(file(table_of(LABELS["trailing zeros"]), **dialect), **model)
    assert list(description.known_levels.values()) == [["1.1", "1.10", "1.2"]]


def test_plain_numbers_are_the_same_levels_in_a_file_and_in_a_frame(file):
    table = table_of([0.5, 1.0, 2.0])
    description = saved(table, formula="y ~ (1 | g)")
    for dialect in ({}, {"sep": ";", "decimal": ","}):
        from_a_file = saved(file(table, **dialect), formula="y ~ (1 | g)")
        assert from_a_file.known_levels == description.known_levels == {"g": ["0.5", "1", "2"]}
        for style in ("%.2f", "%e"):
            new = file(table[:3], float_format=style, **dialect)
            assert groups_of(description, new) == [0, 1, 2]


def test_labels_that_were_already_read_as_numbers_are_refused(file):
    path = file(table_of(LABELS["trailing zeros"]))
    assert specified(ps.read_table(path), "y")[0].inputs.encodings[0].kind == "number"
    with pytest.raises(ValueError, match=r"'1.1' and '1.10'.*categorical=\['g'\]"):
        specified(ps.read_table(path), formula="y ~ C(g)")
    with pytest.raises(ValueError, match="'1.10'.*elsewhere '1.1'.*categorical"):
        specified(path, "g", family="ordinal")
    description = saved(ps.read_table(path, categorical="g"), formula="y ~ (1 | g)")
    with pytest.raises(ValueError, match="any of the levels '1.1', '1.10'"):
        groups_of(description, pd.read_csv(path))


@pytest.mark.filterwarnings("ignore:.*new group")
def test_a_new_label_does_not_take_a_similar_ones_group(file):
    description = saved(file(table_of(LABELS["trailing zeros"])), formula="y ~ (1 | g)")
    assert groups_of(description, file("g\n1.20\n1.2\n")) == [-1, 2]
    for labels, new in (["1.1", "1.2"], "1.10"), (["AA", "AB"], "aa"):
        description = saved(file(table_of(labels)), formula="y ~ (1 | g)")
        with pytest.raises(ValueError, match=f"'{new}'.*could be the level '{labels[0]}'"):
            groups_of(description, file(f"g\n{new}\n"))
    with pytest.raises(ValueError, match="No row has 'aa'"):
        specified(table_of(["AA", "AB"]), formula="y ~ I(g == 'aa')")


GROUPS = {
    "dates": DAYS,
    "dates as text": DAYS.strftime("%Y-%m-%d"),
    "times": DAYS + pd.Timedelta("90min"),
    "zoned": DAYS.tz_localize("Europe/Oslo"),
    "durations": pd.to_timedelta([1, 2, 3], "D"),
    "padded": ["01", "02", "03"],
    "round": [100_000, 200_000, 300_000],
}


@pytest.mark.parametrize("kind", GROUPS)
@pytest.mark.parametrize("formula", ["y ~ (1 | g)", "y ~ (1 | g:h)"])
def test_groups_survive_a_round_trip(file, kind, formula):
    table = table_of(GROUPS[kind]).assign(h="05")
    description, path = saved(table, formula=formula), file(table[:3].rename(columns=str.upper))
    for new in (table[:3], path, pd.read_csv(path), ps.read_table(path)):
        assert groups_of(description, new) == [0, 1, 2]


@pytest.mark.filterwarnings("ignore:.*new group")
def test_dates_name_their_groups_in_any_form(file):
    description = saved(table_of(DAYS), formula="y ~ (1 | g)")
    for style in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"):
        assert groups_of(description, {"g": DAYS.strftime(style)}) == [0, 1, 2]
        as_text = saved(table_of(DAYS.strftime(style)), formula="y ~ (1 | g)")
        assert groups_of(as_text, {"g": DAYS}) == [0, 1, 2]
    assert groups_of(description, {"g": ["2024-01-03", "2024-02-01"]}) == [-1, 1]
    with pytest.raises(ValueError, match="day or the month"):
        groups_of(description, {"g": ["01/02/2024"]})
    assert groups_of(description, ps.read_table(file("g\n01/02/2024\n"), dates="day-first")) == [1]
    with pytest.raises(ValueError, match="'45293'.*a date"):
        groups_of(description, {"g": [45293]})


def test_a_level_named_total_is_predicted_even_if_its_numbers_add_up(file):
    description = saved(table_of(["open", "partial", "total"]), formula="y ~ x + (1 | g)")
    assert groups_of(description, file("g,x\nopen,30\npartial,30\ntotal,60\n")) == [0, 1, 2]
    description = saved(table_of(["open", "partial"]), formula="y ~ x + (1 | g)")
    with pytest.warns(UserWarning, match="last row, which holds totals"):
        assert groups_of(description, file("g,x\nopen,30\npartial,30\ntotal,60\n")) == [0, 1]


@pytest.mark.parametrize(
    ("last", "rows"),
    [("total,5,7", 4), ("Total,9,60", 3), ("Total,9,", 3), ("Sum:,9,20", 3), ("Total,9,7", None)],
)
def test_a_last_row_is_skipped_only_if_it_adds_up(file, last, rows):
    path = file(f"g,x,y\na,2,10\nb,3,20\na,4,30\n{last}\n")
    if rows is None:
        with pytest.raises(ValueError, match="starts with 'Total'.*remove it"):
            ps.read_table(path)
    else:
        assert len(ps.read_table(path)) == rows


def test_a_summary_among_the_names_of_rows_is_not_taken_for_data(file):
    table = table_of([f"county {k}" for k in range(23)] + ["Total"])
    with pytest.raises(ValueError, match="starts with 'Total'"):
        ps.read_table(file(table))


def test_groups_in_single_precision_are_known_in_double(file):
    table = table_of([0.1, 0.3, 2.7]).astype({"g": np.float32})
    description = saved(table, formula="y ~ x + (1 | g)")
    assert groups_of(description, file(table[:3])) == [0, 1, 2]
    assert groups_of(saved(file(table), formula="y ~ x + (1 | g)"), table[:3]) == [0, 1, 2]


@pytest.mark.parametrize("function", ["factor", "as.factor"])
def test_rs_factor_is_c(function):
    table = table_of([3, 1, 2])
    rows, same = (specified(table, formula=f"y ~ {x}(g)")[1] for x in (function, "C"))
    assert {k: x.tolist() for k, x in rows.items()} == {k: x.tolist() for k, x in same.items()}
