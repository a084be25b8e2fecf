"""`ps.select` and `pp-stonet select`. The tables share one shape, so they compile once."""

import io

import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.cli import main

QUICK = {"hidden": (16,), "penalty": 0.005, "progress": False}
TRUE = ["a", "b", "c", "=d", "twin"]


@pytest.fixture(scope="module")
def table():
    """No slope shows a, b or c; twin is nearly =d; e, f and g do nothing."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((400, 8)), columns=[*TRUE, "e", "f", "g"])
    table["twin"] = table["=d"] + 0.01 * table["twin"]
    mean = table["a"] * table["b"] + table["c"] ** 2 + table["=d"]
    return table.assign(y=100 * (mean + 0.5 * rng.standard_normal(400)))


@pytest.fixture(scope="module")
def result(table):
    return ps.select(table, "y", fdr=0.05, **QUICK)


def test_finds_products_squares_and_twins(result):
    assert result.selected == TRUE
    assert result.discoveries == [["a"], ["b"], ["c"], ["=d", "twin"]]
    assert result.input_groups == {"=d & twin": ["=d", "twin"]}
    # The terms' standard deviations are 100, 100, 141 and 100.
    np.testing.assert_allclose(result.table.loc[TRUE[:4], "importance"], [100, 100, 141, 100], 0.3)
    assert "at least one of its inputs" in " ".join(result.summary().split())


def test_another_rate_needs_no_refit(result):
    assert result.at(1e-30).selected == []
    assert set(result.at(0.999).selected) > set(TRUE)
    assert result.fdr == 0.05


def test_command_agrees_from_another_seed(table, tmp_path, capsys):
    table.to_csv(file := tmp_path / "table.csv", index=False)
    flags = "--target y --fdr 0.05 --hidden 16 --penalty 0.005 --seed 1 --input-group e f --quiet"
    assert main(["select", str(file), *flags.split()]) == 0
    out, error = capsys.readouterr()
    found = pd.read_csv(io.StringIO(out), index_col="input")
    assert set(found.index[found["selected"]]) == {"a", "b", "c", "'=d", "twin"}
    assert found.loc["e", "group"] == "e & f"
    assert "false discovery rate of 0.05 (6 tests)" in error


def test_too_few_groups_for_the_rate_is_said(table):
    site = np.arange(400) // 40
    options = {"groups": site, "input_groups": {"rest": ["e", "f"]}, **QUICK}
    with pytest.warns(UserWarning, match="out of reach: with 10 groups and 6 tests"):
        result = ps.select(table, "y", fdr=0.001, **options)
    assert result.selected == []
    assert result.input_groups["rest"] == ["e", "f"]


def test_a_block_is_found_where_no_member_stands_alone_in_any_order_of_the_columns():
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((400, 1))
    X = np.hstack([factor + 0.2 * rng.standard_normal((400, 5)), rng.standard_normal((400, 3))])
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    table["y"] = 0.4 * factor[:, 0] + 0.4 * table["f"] + rng.standard_normal(400)
    found = ps.select(table, "y", fdr=0.05, **QUICK)
    assert found.discoveries == [list("abcde"), ["f"]]
    assert found.table["group"]["c"] == "a & b & c & d & e"
    assert found.table["selected"].equals(found.table["q_value"] <= 0.05)
    assert "Selected as a block" in found.summary()
    turned = ps.select(table.iloc[:, ::-1], "y", fdr=0.05, **QUICK).table
    pd.testing.assert_series_equal(
        turned["p_value"].sort_index(), found.table["p_value"].sort_index()
    )


def test_weights_give_the_result_of_the_rows_written_out(table):
    short, repeats = table[:200], np.tile([1, 3], 100)
    long = ps.select(short.loc[short.index.repeat(repeats)], "y", **QUICK).table
    found = ps.select(short, "y", weights=repeats, **QUICK).table.loc[long.index]
    np.testing.assert_allclose(np.log(found["p_linear"]), np.log(long["p_linear"]), 0.05, 0.05)


def test_classes_and_levels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.standard_normal(300), "noise": rng.standard_normal(300)})
    table["colour"], table["shape"] = rng.choice(list("pqr"), (2, 300))
    odds = np.column_stack([np.zeros(300), 1.5 * table["x"], 2.5 * (table["colour"] == "q")])
    y = np.array(["u", "v", "w"])[(odds + rng.gumbel(size=(300, 3))).argmax(axis=1)]
    assert ps.select(table, y, 0.02, **{**QUICK, "hidden": ()}).selected == ["x", "colour"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 10}, "For 10%, use 0.1"),
        ({"weights": np.full(400, 1.5)}, "whole frequencies"),
        ({"fdr": "0.1"}, "fdr must be a number"),
        ({"collinear": 99}, "collinear must lie"),
        ({"penalty": "cv"}, "penalty must be"),
        ({"input_groups": ["a", "b"]}, "lists of names"),
        ({"input_groups": [["a", "z"]]}, "'z', which is not among"),
        ({"input_groups": [["a", "b"], ["b", "c"]]}, "'b' more than once"),
        ({"groups": np.arange(400) % 4}, "groups has 4 groups"),
    ],
)
def test_bad_arguments(table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ps.select(table, "y", **options)
