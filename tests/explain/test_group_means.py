"""Means and contrasts with group effects, against closed forms in the posterior's draws."""

import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import pp_stonet as ps
from pp_stonet.model.unseen_groups import at_point
from pp_stonet.report import contrasts as report
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import POINTS
from tests.unfitted import specified

QUICK = {"chains": 2, "draws": 200, "progress": False}
ENDS = 0.05, 0.95


def draws_of(fit, name, *label):
    variable = fit.to_arviz()["posterior"][name]
    return variable.sel(dict(zip(variable.dims[2:], label, strict=True))).values.ravel()


def assert_summarises(found, draws, centre=np.mean):
    expected = [centre(draws), *np.quantile(draws, [0.05, 0.95])]
    found = np.ravel(found[["mean", "lower", "upper"]])
    np.testing.assert_allclose(found, expected, rtol=3e-3, atol=1e-3)


@pytest.mark.parametrize("sd", [0.0, 0.3, 2.0, 6.0])
def test_the_points_give_the_mean_of_a_log_normal(sd):
    effects = at_point("a", jnp.full(POINTS, sd**2), jnp.arange(POINTS), log_link=True)
    assert np.exp(effects).mean() == pytest.approx(np.exp(sd**2 / 2), rel=1e-4)
    assert effects.std() == pytest.approx(sd, rel=1e-4)


@pytest.fixture(scope="module")
def repeated():
    """Subjects in schools, under two conditions. The first subject lacks the second."""
    rng = np.random.default_rng(0)
    s, c = np.repeat(np.arange(8), 12), np.arange(96) % 2
    x, cells, slopes = rng.normal(size=96), rng.normal(0, 2, (8, 2)), rng.normal(size=8)
    table = pd.DataFrame({"s": [f"s{k}" for k in s], "c": np.take(["A", "B"], c), "x": x})
    table["school"] = s // 2
    table["y"] = cells[s, c] + slopes[s] * x + 0.5 * rng.normal(size=96)
    table = table[(s > 0) | (c == 0)]
    formula = "y ~ c + x + (0 + x | s) + (1 | s:c) + (0 + x | school)"
    with warnings.catch_warnings(action="ignore"):
        return ps.fit(table, formula=formula, **QUICK), table


def test_a_contrast_moves_each_row_to_the_group_of_the_new_value(repeated):
    fit, table = repeated
    common = draws_of(fit, "c", "B")
    own = common + draws_of(fit, "1|s:c", "s3:B") - draws_of(fit, "1|s:c", "s3:A")
    assert_summarises(fit.contrast("c"), common)
    for by in ("s", "S", table["s"], table["s"].to_numpy()):
        assert_summarises(fit.contrast("c", by=by).loc["s3"], own)
    some = table[table["s"] == "s3"]
    assert_summarises(fit.contrast("c", by="s", rows=some.drop(columns="c")), own)
    assert_summarises(fit.contrast("c", average=False).loc[some.index[0]], own)


def test_a_cell_that_was_not_seen_is_as_uncertain_as_a_new_group(repeated):
    fit = repeated[0]
    found = fit.contrast("c", by="s", draws=True).sel(s="s0").values.ravel()
    rest = found - draws_of(fit, "c", "B") + draws_of(fit, "1|s:c", "s0:A")
    assert (rest / draws_of(fit, "1|s:c_sigma")).std() == pytest.approx(1, abs=0.12)


def test_by_keeps_just_the_groups_that_it_settles(repeated):
    fit = repeated[0]
    common = draws_of(fit, "x")
    school = common + draws_of(fit, "x|school", "1")
    assert_summarises(fit.slope("x", by="c").loc["B"], common)
    assert_summarises(fit.slope("x", by="school").loc[1], school)
    assert_summarises(fit.slope("x", by="s").loc["s3"], school + draws_of(fit, "x|s", "s3"))


def test_a_curve_is_the_populations_unless_it_names_a_group(repeated):
    fit = repeated[0]
    common, rows = draws_of(fit, "Intercept") + 2 * draws_of(fit, "x"), {"c": ["A"], "x": [2]}
    for choice in (None, "zero"):
        assert_summarises(fit.curves("x", "c", values=rows, group_effects=choice), common)
    found = fit.curves("x", "c", values=rows, by="school", group_effects="zero").loc[1]
    assert_summarises(found, common + 2 * draws_of(fit, "x|school", "1"))


@pytest.mark.filterwarnings("error")
def test_predictions_for_the_typical_group_and_for_the_population(repeated):
    fit, new = repeated[0], pd.DataFrame({"c": ["A"], "x": 0, "s": "s3"})
    level, sigma = draws_of(fit, "Intercept"), draws_of(fit, "sigma")
    assert_summarises(fit.predict(new, of="mean", group_effects="zero"), level)
    own, other = (fit.predict_draws(new.assign(s=s), group_effects="zero") for s in ("s3", "s4"))
    np.testing.assert_array_equal(own, other)
    assert_summarises(fit.predict(new, of="link", group_effects="average"), level)
    whole = np.hypot(sigma, draws_of(fit, "1|s:c_sigma"))
    # With groups four times as wide as the noise, 32 points miss a normal's tail by up to 0.0045.
    for choice, spread, error in (("zero", sigma, 1e-5), ("average", whole, 5e-3)):
        found = fit.survival(new, [1], group_effects=choice).values[0]
        expected = norm.sf(1, level, spread)
        assert found == pytest.approx([expected.mean(), *np.quantile(expected, ENDS)], abs=error)
    found, expected = fit.quantiles(new, 0.9, group_effects="average"), norm.ppf(0.9, level, whole)
    assert found["mean"].item() == pytest.approx(expected.mean(), abs=0.1 * expected.std())


def test_two_groups_can_be_compared(repeated):
    fit, table = repeated
    gap = draws_of(fit, "x|school", "2") - draws_of(fit, "x|school", "0")
    assert_summarises(fit.contrast("school", 0, 2, rows=table.assign(x=2.0)), 2 * gap)
    with pytest.raises(ValueError, match="no level 9"):
        fit.contrast("school", 0, 9)


def test_an_absent_column_is_one_new_group_and_says_so(repeated):
    fit, table = repeated
    with pytest.warns(UserWarning, match="no column 's', so they count as one new group"):
        absent = fit.predict_draws(table[:4].drop(columns="s").assign(c=list("AABB"), x=0), "mean")
    first, second, third, _ = absent.values.reshape(-1, 4).T
    np.testing.assert_array_equal(first, second)
    z = (third - first - draws_of(fit, "c", "B")) / draws_of(fit, "1|s:c_sigma")
    assert z.std() == pytest.approx(2**0.5, rel=0.12)
    with warnings.catch_warnings(action="error"):
        pd.testing.assert_frame_equal(
            fit.predict(table[:4].rename(columns=str.upper), of="mean"),
            fit.predict(table[:4], of="mean"),
        )


def test_rows_keep_their_own_sigma_where_its_population_has_no_mean(repeated):
    formulas = ["exp(y) ~ x + (1 | s)", "sigma ~ (1 | s)"]
    description, rows = specified(repeated[1], formula=formulas, family="lognormal")
    rows |= description.changes().over_groups(rows, ())
    averaged = {x.parameter: x.unseen(rows)[0].any() for x in description.terms if x.grouping}
    assert averaged == {"mean": True, "sigma": False}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_few_groups_under_a_log_link_give_the_median_of_the_populations_mean(monkeypatch):
    rng = np.random.default_rng(0)
    site, x = np.arange(160) % 4, rng.integers(2, size=160)
    table = pd.DataFrame({"site": site, "x": x, "t": rng.uniform(1, 2, 160)})
    rate = np.exp(1 + np.take([-0.8, -0.2, 0.3, 0.7], site) + np.take([0, 6, 3, 7], site) * x / 10)
    table["k"] = rng.poisson(rate * table["t"])
    formula = "k ~ x + log(t) + (1 + x | site)"
    fit = ps.fit(table, formula=formula, family="poisson", exposure="t", treatment="x", **QUICK)

    level, slope, power = (draws_of(fit, name) for name in ("Intercept", "x", "log(t)"))
    a, b, r = (draws_of(fit, x) for x in ("1|site_sigma", "x|site_sigma", "1,x|site_corr"))
    low, high = np.exp([level + a**2 / 2, level + slope + (a**2 + 2 * r * a * b + b**2) / 2])
    effect = (high - low) * (table["t"].to_numpy() ** (1 + power[:, None])).mean(axis=1)
    assert_summarises(fit.contrast("x"), effect, np.median)
    assert_summarises(fit.coefficients().loc["average_effect"], effect, np.median)
    assert f": {np.median(effect):.3g} [" in fit.summary()
    lower, upper = np.quantile(effect, [0.05, 0.95])
    assert lower < table.groupby("x")["k"].mean().diff()[1] < upper
    drawn, draw = [], report.contrast_figure
    monkeypatch.setattr(report, "contrast_figure", lambda *x: drawn.append(x[0]) or draw(*x))
    list(report.treatment_section(model_of(fit), model_of(fit).description.treatment))
    assert_summarises(drawn[0].iloc[0], (high - low) * table["t"][0] ** (1 + power), np.median)
    # The exposure changes with its column.
    assert_summarises(fit.contrast("t", 1, 2, "ratio"), 2 ** (1 + power), np.median)

    at = {"values": {"x": [0], "t": [1]}}
    assert_summarises(fit.curves("x", "t", **at), low, np.median)
    assert_summarises(fit.curves("x", "t", **at, group_effects="zero"), np.exp(level))
    assert_summarises(fit.curves("x", "t", **at, of="link"), level)

    new = pd.DataFrame({"site": [9, 9, 2], "x": [0, 1, 0], "t": 1})
    known = np.exp(level + draws_of(fit, "1|site", "2"))
    for of in ("observation", "mean"):
        found = fit.predict(new, of=of)
        expected = np.median(low), np.median(high), known.mean()
        np.testing.assert_allclose(found["mean"], expected, rtol=3e-3)
        assert found["mean"].between(found["lower"], found["upper"]).all()
    by_row = fit.contrast("x", rows=new, average=False)
    assert by_row["mean"].between(by_row["lower"], by_row["upper"]).all()
