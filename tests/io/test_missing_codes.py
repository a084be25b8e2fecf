"""Numbers such as -999 stop a fit, until the user says whether they are real."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import pp_stonet as ps
from pp_stonet.cli import build_parser, main, shared
from tests.unfitted import specified

X, Y = np.random.default_rng(0).normal(size=(2, 24))


def table_with(code, rest=X):
    return pd.DataFrame({"x": np.where(np.arange(24) % 4, rest, code), "y": Y})


@pytest.mark.parametrize("code", [-1000, -999, -99.9, 99, 888, 9999])
def test_a_code_stops_the_fit_and_can_be_declared(code):
    table = table_with(code)
    with pytest.raises(ValueError, match=rf"'x' is {code} in 6 rows.*na_values=\[\]"):
        specified(table, "y")
    description = specified(table, "y", na_values={"x": [code]})[0]
    assert description.inputs.encodings[0].missing == 0.25
    for new in (table, table[["x"]].to_numpy(np.float32)):
        assert description.encode(new, False, None)[0]["X"][:2, 1].tolist() == [0.75, -0.25]


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ x"},
        {"formula": "y ~ log(x + 9)"},
        {"formula": "y ~ net(I(x**2))"},
        {"formula": ["y ~ 1", "sigma ~ x"]},
        {"formula": "y ~ offset(x)"},
        {"formula": "y ~ 1", "offset": "x"},
        {"formula": "abs(x) ~ y"},
        {"target": "x"},
    ],
    ids=str,
)
def test_a_code_is_found_in_any_role(model):
    with pytest.raises(ValueError, match="'x' is -999"):
        specified(table_with(-999), **model)


@pytest.mark.parametrize("na_values", [[], {"X": []}, {None: [-5], "x": []}])
def test_values_that_are_called_real_stay(na_values):
    table = table_with(-999)
    description, rows = specified(table, "x", na_values=na_values, family="gaussian")
    assert description.target.centre == pytest.approx(table["x"].mean())
    assert (len(rows["y"]), description.data_cautions) == (24, ())


def test_naming_one_code_settles_no_other():
    table = table_with(-999).assign(z=np.r_[999, X[1:]])
    table.loc[1, "x"] = 999
    with pytest.raises(ValueError, match="'x' is -999 or 999 in 7 rows.*'z' is 999 in 1 row"):
        specified(table, "y")
    with pytest.raises(ValueError, match="^'x' is 999 in 1 row"):
        specified(table, "y", na_values={None: [-999], "z": []})


def test_what_is_no_code():
    for table in (table_with(1000), table_with(-57), table_with(99, 40 + 10 * X)):
        assert specified(table, "y")[0].inputs.names == ("x",)
    coded = table_with(999, np.arange(24) % 3)
    for formula in ("y ~ C(x)", "y ~ (1 | x)", "y ~ 1"):
        assert len(specified(coded, formula=formula)[1]["y"]) == 24


def test_codes_in_a_target(tmp_path):
    table = pd.DataFrame({"x": X, "y": [0, 1, 1, -999] * 6})
    assert specified(table, "y", na_values=-999)[0].target.classes == (0, 1)
    assert specified(table[["x"]], table["y"].values, na_values=-999)[0].target.classes == (0, 1)
    assert specified(table.assign(y=["yes", "no", "."] * 8), "y")[0].target.classes == ("no", "yes")
    table.assign(y=[1, 2, 5, "refused"] * 6).to_csv(path := tmp_path / "t.csv", index=False)
    assert specified(path, "y", na_values="refused", family=None)[0].target.classes is None


def test_a_label_marks_a_code_but_not_the_ends_of_a_scale(tmp_path):
    table = pd.DataFrame({"age": [99.0, *range(20, 89, 3)], "mood": [-2.0, -1, 0, 2] * 6, "y": Y})
    labels = {"age": {99: "refused"}, "mood": {-2: "low", 2: "high"}}
    pyreadstat.write_sav(table, path := str(tmp_path / "t.sav"), variable_value_labels=labels)
    with pytest.raises(ValueError, match="^'age' is 99 in 1 row[^;]*$"):
        specified(ps.read_table(path), "y")


def test_the_command_asks_and_can_be_answered(tmp_path, capsys):
    table_with(-999).to_csv(path := tmp_path / "t.csv", index=False)
    command = ["fit", str(path), "--formula", "y ~ x", "--out", str(tmp_path / "f.nc")]
    assert main(command) == 2
    assert "--na-values with no value" in capsys.readouterr().err
    for flags, rows in (["--na-values"], 24), (["--real", "x"], 24), (["--na-values", "-999"], 18):
        file = shared.table_file(build_parser().parse_args([*command, *flags]))
        assert len(specified(file, formula="y ~ x")[1]["y"]) == rows


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ net(x)", "y ~ net(I(2 * x))"])
def test_a_code_in_new_rows_stops_too(formula, tmp_path):
    table = pd.DataFrame({"x": X, "y": Y})
    description, new = specified(table, formula=formula)[0], pd.DataFrame({"X": [-999]})
    with pytest.raises(ValueError, match=r"'X' is -999 in 1 row, and otherwise from -2.3"):
        description.encode(new, False, None)
    description.encode(new, False, None, na_values=[])
    description.encode(pd.DataFrame({"x": [-1, 50, 99]}), False, None)
    specified(table, formula=formula, na_values=[])[0].encode(new, False, None)

    new.assign(z=1).to_csv(path := tmp_path / "new.csv", index=False)
    declared = specified(table, formula=formula, na_values=[77])[0]
    declared.encode(ps.read_table(path, na_values=[]), False, None)


def test_new_rows_may_name_their_own_codes_and_repeat_a_training_value():
    description = specified(table_with(np.nan), "y")[0]
    rows = description.encode(table_with(-999), False, None, na_values=[-999])[0]
    assert rows["X"][:2, 1].tolist() == [0.75, -0.25]
    description = specified(pd.DataFrame({"x": np.linspace(-99, 10, 24), "y": Y}), "y")[0]
    description.encode(pd.DataFrame({"x": [-99, 3, 4]}), False, None)


def test_a_code_is_no_ordinal_class():
    table = table_with(-999, 1 + np.arange(24) % 5)
    with pytest.raises(ValueError, match="'x' is -999 in 6 rows"):
        specified(table, formula="x ~ y", family="ordinal")
    description = specified(table, formula="x ~ y", family="ordinal", na_values=[-999])[0]
    assert description.target.classes == (1, 2, 3, 4, 5)
