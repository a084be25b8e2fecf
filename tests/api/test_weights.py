"""Every summary of a table of counts is that of its rows written out."""

import copy

import arviz_stats as azs
import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.explain.sensitivity import sensitivity
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import WEIGHT, sample_of, take
from tests.unfitted import specified

QUICK = {"hidden": (4,), "penalty": 0.003, "chains": 2, "draws": 300, "progress": False}


@pytest.fixture(scope="module")
def whole():
    """B is better on the web, where nearly all the rows are, and worse elsewhere."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"place": rng.choice(["web", "app", "shop"], 900, p=[0.9, 0.06, 0.04])})
    table = table.assign(arm=rng.choice(["A", "B"], 900), age=rng.geometric(0.5, 900) * 1.0)
    effect = np.where(table["place"] == "web", 0.5, -1.0) * (table["arm"] == "B")
    return table.assign(y=rng.poisson(np.exp(effect + 0.1 * table["age"])))


def counts(table):
    return table.value_counts(dropna=False).rename("n").reset_index()


@pytest.fixture(scope="module")
def weighted(whole):
    return ps.fit(counts(whole), "y", weights="n", family="poisson", **QUICK)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "hurdle_gamma"])
def test_the_encoding(whole, family):
    table = whole.assign(age=whole["age"].mask(whole["y"] == 2))
    short = specified(counts(table), "y", family=family, weights="n")[0]
    long, rows = specified(table, "y", family=family, copies="keep")
    np.testing.assert_allclose(short.inputs.transform(table), rows["X"], atol=1e-6)
    np.testing.assert_allclose(short.target.transform(table["y"]), rows["y"], atol=1e-6)
    assert short.specification.predictors == long.specification.predictors


def test_explanations_of_the_same_draws(weighted):
    short, long = weighted, copy.copy(weighted)
    rows = dict(model_of(weighted).rows)
    repeats = rows.pop(WEIGHT).astype(int)
    repeated, fitted = np.arange(len(repeats)).repeat(repeats), model_of(long)
    fitted.rows, fitted.tree = take(rows, repeated), fitted.tree.copy()
    fitted.tree["pp_stonet"] = fitted.tree["pp_stonet"].isel(training_row=repeated)
    for inputs in (["arm"], ["age"], ["arm", "place"], ["age", "arm"]):
        expected = long.effect(*inputs, points=4)["mean"]
        np.testing.assert_allclose(short.effect(*inputs, points=4)["mean"], expected, atol=0.01)
    np.testing.assert_allclose(short.interactions(), long.interactions(), atol=0.02)
    sizes = [
        sensitivity(x.description, x.program, x.program.blocks[0], x.draws, x.rows)
        for x in map(model_of, (short, long))
    ]
    for first, second in zip(*sizes, strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_contrasts_and_arviz_against_a_fit_to_the_rows(whole, weighted, tmp_path):
    long = ps.fit(whole, "y", family="poisson", copies="keep", **QUICK)
    with pytest.warns(UserWarning, match="shrinks"):
        np.testing.assert_allclose(weighted.contrast("arm"), long.contrast("arm"), atol=0.04)
    # The importance of place has a Monte Carlo error of 0.1, so it is compared on the same draws.
    cells = ["arm", "age"], ["importance", "gradient"]
    np.testing.assert_allclose(*(x.importance().loc[cells] for x in (weighted, long)), atol=0.04)
    trees = weighted.to_arviz(), long.to_arviz()
    first, second = (azs.loo(tree) for tree in trees)
    assert [first.elpd, first.p] == pytest.approx([second.elpd, second.p], abs=1.5)
    assert first.se == pytest.approx(second.se, rel=0.03)
    totals = [tree["log_likelihood"]["y"].sum("row").std().item() for tree in trees]
    assert totals[0] == pytest.approx(totals[1], rel=0.25)  # what psense scales
    figures = [fit.diagnostics["zeros_observed"] for fit in (weighted, long)]
    assert figures[0] == figures[1]
    longer = weighted.extend(draws=10, progress=False).to_arviz()
    assert longer["observed_data"]["table_row"].size == len(whole)
    weighted.report(tmp_path / "page.html")
    assert "each of 900 training rows" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_propensity_is_learnt_from_a_few_cells():
    cells = [("a", 96, 0.54), ("b", 26, 0.38), ("c", 134, 0.18)]
    table = pd.DataFrame(
        [
            (k, t, y, round(n * abs(1 - t - p) / 2))
            for k, n, p in cells
            for t in (0, 1)
            for y in "uv"
        ],
        columns=["race", "smoke", "y", "n"],
    )
    fit = ps.fit(table, "y", weights="n", treatment="smoke", **QUICK | {"hidden": (), "draws": 60})
    assert model_of(fit).description.treatment.ranges[1] == pytest.approx((0.18, 0.54), abs=0.05)
    assert fit.contrast("smoke", rows=table[["race"]]).shape == (1, 3)


def test_a_subset_of_rows_does_not_miss_a_heavy_one():
    weights = np.where(np.arange(1000) == 501, 999.0, 1.0)
    rows, share = sample_of({"x": (weights > 1) * 1.0, WEIGHT: weights}, 50)
    assert share @ rows["x"] == pytest.approx(0.5, abs=0.02)
