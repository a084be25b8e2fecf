import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pp_stonet.encoding.preparation import prepare
from pp_stonet.formats.format_2 import inputs_of, target_of
from pp_stonet.saved import from_json, to_json
from tests.unfitted import specified

pytestmark = pytest.mark.filterwarnings("error")

N = 24
NOISE, Y = np.random.default_rng(0).normal(size=(2, N))
DATES = pd.date_range("2021-01-05", periods=N, freq="11D")


def encode(values, name="v", **options):
    """Prepare a table whose first column is under test."""
    values = values * (N // len(values)) if isinstance(values, list) else values
    return prepare(pd.DataFrame({name: values, "noise": NOISE}), Y, **options)


def random_table(rng, n):
    table = pd.DataFrame(
        {
            "real": rng.standard_cauchy(n) * 10.0 ** rng.integers(-6, 7),
            "count": rng.poisson(2, n),
            "word": rng.choice(["a/b", "$c$", "=d", "missing", "é"], n),
            "flag": rng.random(n) < 0.5,
            "when": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 999, n), "D"),
        }
    )
    return table.mask(rng.random(table.shape) < rng.choice([0, 0.2], 5))


@pytest.mark.parametrize("seed", range(8))
def test_properties_of_random_tables(seed, tmp_path):
    rng = np.random.default_rng(seed)
    n = rng.integers(12, 80)
    table = random_table(rng, n)
    prepared = prepare(table, rng.normal(size=n))
    inputs = from_json(to_json(prepared.inputs))
    assert inputs == prepared.inputs
    assert len(set(inputs.columns)) == len(inputs.owner) == prepared.X.shape[1]
    assert np.isfinite(prepared.X).all()
    assert_allclose(prepared.X.mean(0)[np.isnan(inputs.per_unit)], 0, atol=1e-6)
    for size in (0, 1, 7):
        rows = rng.integers(0, n, size)
        assert_array_equal(inputs.transform(table.iloc[rows, ::-1]), prepared.X[rows])
    table.rename(columns=str.upper).assign(extra=1).to_csv(tmp_path / "t.csv", index=False)
    assert_allclose(inputs.transform(tmp_path / "t.csv"), prepared.X, atol=1e-6)
    assert_array_equal(inputs.transform(table.to_numpy()), prepared.X)


def test_the_form_that_formats_1_and_2_saved_stays_readable():
    saved = json.loads("""{"layout": ["id", "m", "d", "c"], "inputs": [
        {"kind": "number", "name": "m", "missing": 0.25, "centre": 4.0, "scale": 2.0, "unit": "g"},
        {"kind": "date", "name": "d", "missing": 0.0, "centre": 30.0, "scale": 2.0,
         "day_first": true},
        {"kind": "levels", "name": "c", "missing": 0.0, "levels": ["a", "b"],
         "shares": [0.75, 0.25]}]}""")
    inputs = inputs_of(saved)
    assert inputs.transform([[7, "8 g", "01/02/1970", "b"]]).tolist() == [[2, -0.25, 0.5, 0.75]]
    saved = {"name": "y", "centre": 1.0, "scale": 2.0, "unit": ""}
    saved |= {"support": "real", "spread": 1.0, "parts": []}
    assert target_of(saved).transform([5]).tolist() == [2]


@pytest.mark.parametrize("wild", [1e12, -1e12, 1.7e308])
@pytest.mark.parametrize("rest", [NOISE[1:], np.arange(N - 1) % 8 == 0], ids=["dense", "sparse"])
def test_a_wild_value_does_not_flatten_its_column(wild, rest):
    prepared = encode(np.r_[wild, rest])
    assert_allclose(prepared.X[1:, 0], (rest - rest.mean()) / rest.std(), rtol=1e-6)
    assert 20 < np.sign(wild) * prepared.X[0, 0] < 750
    assert "without 1 extreme outlier" in prepared.notes[0]
    assert "compressed 1 value" in prepared.notes[1]


def test_far_values_are_compressed_monotonically():
    inputs = prepare([-1.0, 1.0] * (N // 2), Y).inputs
    z = inputs.transform([-1e9, -21, 0, 20, 21, 1e9])[:, 0]
    far, near = 20 + np.log(1e9 - 19), 20 + np.log(2)
    assert_allclose(z, [-far, -near, 0, 20, near, far], rtol=1e-6)


def test_a_missing_number_sits_at_the_centre_with_an_indicator():
    prepared = encode([1.0, 3.0, None, None])
    assert prepared.inputs.columns == ("v", "v[missing]", "noise")
    assert prepared.X[:3, :2].tolist() == [[-1, -0.5], [1, -0.5], [0, 0.5]]
    assert "filled 12 missing cells" in prepared.notes[0]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([True, False], ["True"]),
        (["Red", "Red", " Red", "Red\xa0", "Tan", "Blue"], ["Blue", "Red", "Tan"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["0", "10", "2", "3+"], ["0", "2", "10", "3+"]),
        (["1 day", "1 week", "2 weeks"], ["1 day", "1 week", "2 weeks"]),
        (["NA", "None", "Gd", "?"], ["Gd", "NA", "None", "missing"]),
        ([1.0, None], ["missing"]),
    ],
)
def test_levels(values, labels):
    assert encode(values).inputs.columns[:-1] == tuple(f"v[{label}]" for label in labels)


def test_categorical_takes_levels_as_spelt():
    assert encode(["a", "A", "b"], categorical="v").inputs.columns[:3] == ("v[A]", "v[a]", "v[b]")
    prepared = encode([20, 30, 120], categorical=["V"])
    new = {"v": ["020", 30.0, "120"], "noise": NOISE[:3]}
    assert_array_equal(prepared.inputs.transform(new), prepared.X[:3])


def test_a_missing_cell_is_not_taken_for_the_level_none():
    with pytest.warns(UserWarning, match="1 missing cell"):
        X = encode(["None", "Gd", "Ex"]).inputs.transform({"v": [np.nan], "noise": [0]})
    assert X[0, :3].tolist() == [0, 0, 0]


@pytest.mark.parametrize("other", ["red", "Red.", "RED"])
def test_spellings_are_never_merged(other):
    with pytest.raises(ValueError, match=f"'{other}' in data row 3.*elsewhere 'Red'.*categorical"):
        encode(["Red", "Red", other, "Tan"])
    with pytest.raises(ValueError, match="one spelling"):
        prepare({"x": Y, "y": ["Red", "Red", other, "Tan"] * 6}, "y")


@pytest.mark.parametrize("form", ["${}", "{} kg", "{}%", "{}"])
def test_numbers_in_text_are_numbers(form):
    assert_allclose(encode([form.format(v) for v in Y]).X, encode(Y).X, atol=1e-6)


def test_a_fraction_among_percentages_is_not_taken_for_one():
    assert encode(["10%", "20%", "0", "30"]).inputs.encodings[0].centre == 15
    with pytest.raises(ValueError, match="'0.3' in data row 3.*% sign"):
        encode(["10%", "20%", "0.3"])


@pytest.mark.parametrize("rest", [["1", "2"] * 12, [f"{v:.2f} kg" for v in NOISE]])
@pytest.mark.parametrize("word", ["high", "3 lb", "1,5"])
def test_a_stray_word_never_makes_levels(rest, word):
    with pytest.raises(ValueError, match=f"'v' has '{word}' in data row 24"):
        encode([*rest[1:], word])


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y-%m-%dT00:00Z", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y"],
)
def test_dates_in_text_are_dates(form):
    clean, prepared = encode(DATES), encode(DATES.strftime(form))
    assert_array_equal(prepared.X, clean.X)
    assert prepared.inputs.per_unit[0] == pytest.approx(1 / (11 * np.arange(N)).std())
    alone = {"v": DATES[:1].strftime(form), "noise": NOISE[:1]}
    assert_array_equal(prepared.inputs.transform(alone), clean.X[:1])


def test_the_order_of_day_and_month_is_never_guessed():
    with pytest.raises(ValueError, match="'01/02/2024'.*day or the month"):
        encode(["01/02/2024", "03/04/2024"])
    with pytest.raises(ValueError, match="'01/31/2024'.*date is expected"):
        encode(DATES.strftime("%d/%m/%Y")).inputs.transform({"v": "01/31/2024", "noise": 0})


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("v", [0.3, 0.1 + 0.2], "constant"),
        ("v", ["a"], "constant"),
        ("v", [None], "empty"),
        ("v", [f"P-{i}" for i in range(N)], "identifier-like"),
        ("patientID", np.arange(N)[::-1] * 37, "identifier-like"),
        ("Unnamed: 0", np.arange(N), "the rows' names"),
        ("index", np.arange(N) * 3, "identifier-like"),
    ],
)
def test_useless_columns_are_set_aside(name, values, reason):
    prepared = encode(values, name)
    assert prepared.inputs.names == ("noise",)
    assert prepared.notes[0].startswith(f"Set aside as {reason}")
    assert_array_equal(prepared.inputs.transform({"noise": NOISE}), prepared.X)
    assert_array_equal(prepared.inputs.transform(np.c_[Y, NOISE]), prepared.X)


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("days", np.arange(N), {}),
        ("trial", np.arange(N) + 1, {}),
        ("run_order", np.arange(N)[::-1], {}),
        ("number", np.arange(N) * 37, {}),
        ("acid", np.arange(N) * 37, {}),
        ("id", np.arange(N), {"categorical": "id"}),
    ],
)
def test_columns_that_only_resemble_identifiers_are_kept(name, values, options):
    assert encode(values, name, **options).inputs.names == (name, "noise")


def test_an_identifier_is_kept_if_it_is_named_or_has_a_common_value():
    table = pd.DataFrame({"run_id": np.arange(60) * 7, "x": np.arange(60) ** 0.5})
    table["town"] = ["London"] * 20 + [f"village {k}" for k in range(40)]
    table["y"] = np.sin(table["x"])
    assert specified(table, "y")[0].inputs.names == ("x", "town")
    assert specified(table, formula="y ~ net(run_id, x)")[0].inputs.names == ("run_id", "x")


def test_copies_are_kept_with_a_note():
    assert "'v', 'noise' are copies" in encode(NOISE).notes[0]
    assert "'v' is a copy of the target" in encode(Y).notes[0]


def test_surprises_give_one_warning_and_the_training_average():
    inputs = encode(["a", "b", "c"]).inputs
    with pytest.warns(UserWarning, match="'v' has levels.*'d'.*'noise' has 2 missing") as caught:
        X = inputs.transform({"v": ["d", None], "noise": [None, None]})
    assert len(caught) == 1
    assert_array_equal(X, np.zeros((2, 4)))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"noise": [0.0]}, "no input column 'v'"),
        (np.ones((1, 3)), "3 columns, but training had 2"),
        ({"v": [1, "one"], "noise": [0, 0]}, "'v' has 'one' in data row 2"),
        ({"v": [1, np.inf], "noise": [0, 0]}, "'v' has 'inf' in data row 2"),
    ],
)
def test_bad_new_rows_are_named(new, message):
    with pytest.raises(ValueError, match=message):
        encode(Y).inputs.transform(new)
