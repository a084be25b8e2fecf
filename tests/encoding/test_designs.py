"""A formula's design against patsy's, on full tables and on tables with empty cells."""

import numpy as np
import pandas as pd
import pytest
from patsy import build_design_matrices, dmatrix

import pp_stonet as ps
from pp_stonet.encoding.coding import learn_design
from pp_stonet.encoding.design import design_matrix
from pp_stonet.encoding.encoder import Columns, Encoder
from pp_stonet.spec.grammar import parse
from tests.encoding.test_expansion import random_terms
from tests.encoding.test_formulas import groupings, read, regressors

rank = np.linalg.matrix_rank
GRID = pd.MultiIndex.from_product([list("pqr"), list("uv"), list("pqr")], names=list("abc"))


def crossed(rng, cells, rows):
    table = GRID[np.sort(rng.choice(len(GRID), cells, replace=False))].repeat(rows)
    d, e, y = rng.normal(size=(3, len(table)))
    return table.to_frame(index=False).assign(d=d, e=e, y=y)


@pytest.mark.parametrize("cells", [18, 10])
def test_random_formulas_span_what_patsys_do_and_know_which_rows_are_estimable(cells):
    rng, refused = np.random.default_rng(cells), 0
    table, new = crossed(rng, cells, 6), crossed(rng, 18, 1)
    for _ in range(40):
        right = random_terms(rng, 3) + rng.choice(["", "", " - 1"])
        columns = Columns(Encoder(), table)
        design = learn_design(columns, parse(f"y ~ {right}")[1].products, centred="-" not in right)
        ours, theirs = design_matrix(columns, design.regressors), dmatrix(right, table)
        span = rank(theirs)
        assert len({x.name for x in design.regressors}) == span, right
        assert ours.shape[1] == rank(ours) == span == rank(np.hstack([ours, theirs])), right

        (rows,) = build_design_matrices([theirs.design_info], new)
        outside = np.abs(rows - rows @ np.linalg.pinv(theirs, 1e-10) @ theirs).max(axis=1) > 1e-6
        broken = np.zeros(len(new), bool)
        for relations in design.relations:
            broken |= relations.broken(Columns(columns.encoder, new))
        np.testing.assert_array_equal(broken, outside, right)
        refused += broken.any()
    assert bool(refused) == (cells < len(GRID))


def test_factors_with_the_same_levels_give_distinct_names():
    table = pd.DataFrame(np.random.default_rng(0).choice(["no", "yes"], (90, 3)), columns=[*"abc"])
    table["y"] = np.arange(90.0) ** 0.5
    for right in ("a:b:c", "a:b + a:b:c", "c + a:b:c", "a + b + c + a:b:c"):
        assert len({x.name for x in regressors(read(f"y ~ {right}", table))}) == 8


def towns(regions, each, rows):
    town = np.arange(regions * each).repeat(rows)
    table = pd.DataFrame({"region": [f"r{k // each}" for k in town]})
    y = np.random.default_rng(0).normal(town % 3, 0.5)
    return table.assign(town=[f"t{k}" for k in town], size=town**2, y=y)


@pytest.mark.parametrize("right", ["region / town", "region * town", "town + region"])
def test_nested_factors_have_a_coefficient_for_each_cell(right):
    found = read(f"y ~ {right}", towns(20, 6, 2))
    assert len(regressors(found)) == 120
    assert sum("R shows NA" in note for note in found.notes) == 1


@pytest.mark.parametrize("right", ["size + town", "town + size"])
def test_a_quantity_that_a_factor_determines_is_refused(right):
    with pytest.raises(ValueError, match="cannot identify.*follows from"):
        read(f"y ~ {right}", towns(3, 2, 4))


def test_empty_cells_of_dummies_and_of_group_effects():
    table = crossed(np.random.default_rng(0), 18, 2).query("a != 'r' or b != 'v'")
    table = table.assign(r=1 * (table["a"] == "r"), v=1 * (table["b"] == "v"))
    assert [x.name for x in regressors(read("y ~ r * v", table))] == ["Intercept", "r", "v"]
    assert len(groupings(read("y ~ (a * b | c)", table))[0].effects) == 5


@pytest.mark.filterwarnings("ignore:.*trusted")
def test_only_what_is_estimable_is_reported(tmp_path):
    table = crossed(np.random.default_rng(0), 18, 8).query("a != 'r' or b != 'v'")
    table["d"] *= table["a"] != "p"  # a control arm, whose dose is 0
    table["y"] += 2 * (table["a"] == "q") * (table["b"] == "v") + table["d"]
    formula = "y ~ a * b + a * d"
    ps.fit(table, formula=formula, chains=2, draws=300, progress=False).save(tmp_path / "fit.nc")
    fit, design = ps.load(tmp_path / "fit.nc"), dmatrix(formula[4:], table, return_type="dataframe")
    least_squares = design @ np.linalg.lstsq(design, table["y"])[0]
    np.testing.assert_allclose(fit.predict(table, of="mean")["mean"], least_squares, atol=0.08)

    with pytest.raises(ValueError, match="data row 2.*nothing of a:b"):
        fit.predict(pd.DataFrame({"a": ["q", "r"], "b": "v", "d": 0}))
    with pytest.raises(ValueError, match="data row 1.*nothing of a:d"):
        fit.predict(pd.DataFrame({"a": ["p"], "b": "v", "d": 1}))
    with pytest.raises(ValueError, match="no training row has"):
        fit.contrast("b")
    with pytest.warns(UserWarning, match="NaN for 'r'"):
        found = fit.contrast("b", by="a")["mean"]
    assert found.isna().tolist() == [False, False, True]
    assert found["q"] - found["p"] == pytest.approx(2, abs=0.6)
    with pytest.warns(UserWarning, match="NaN for 'p'"):
        np.testing.assert_allclose(fit.slope("d", by="a")["mean"], [np.nan, 1, 1], atol=0.5)
    with pytest.raises(ValueError, match="do not determine its average"):
        ps.Model(table, formula=formula, treatment="b")
