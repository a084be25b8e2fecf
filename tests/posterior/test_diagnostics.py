"""Our figures are those that a user gets from ArviZ's own functions."""

import warnings

import arviz_stats as azs
import numpy as np
import pytest
import xarray as xr
from scipy.stats import norm

from pp_stonet.posterior.diagnostics import mixing_figures, psis

NOISE = np.random.default_rng(0).normal(size=(4, 250, 9))


def figures(means, scale=1.0):
    return mixing_figures(means, {"x": means}, scale)


@pytest.mark.parametrize(
    "means",
    [NOISE * np.array([1, 1, 1, 0.05])[:, None, None], NOISE + np.linspace(0, 1, 250)[:, None]],
    ids=["one narrow chain", "drift"],
)
def test_convergence_figures(means):
    found, array = figures(means, 10.0), xr.DataArray(10 * means, dims=("chain", "draw", "row"))
    assert found["rhat_predictions"] > 1.02
    for key, theirs in {
        "rhat_predictions": azs.rhat(array),
        "ess_predictions": azs.ess(array),
        "ess_tail_predictions": azs.ess(array, method="tail", prob=(0.05, 0.95)),
        "mcse_predictions": azs.mcse(array),
    }.items():
        assert found[key] == pytest.approx(float(theirs.median())), key
    assert found["rhat"]["x"] == pytest.approx(float(azs.rhat(array.copy(data=means)).median()))
    tail = azs.ess(array, method="tail", prob=(0.05, 0.95))
    least, rhat = np.minimum(azs.ess(array), tail), azs.rhat(array)
    own = azs.rhat(array.copy(data=means))
    assert found["rhat_worst_tenth"] == pytest.approx(float(rhat.quantile(0.9)))
    assert found["ess_worst_tenth"] == pytest.approx(float(least.quantile(0.1)))
    assert [found["max_rhat"]["x"], found["min_ess"]["x"]] == pytest.approx(
        [float(own.max()), float(least.min())]
    )


def test_the_error_of_the_ends_is_that_of_a_normal_quantile():
    error = np.sqrt(0.05 * 0.95 / 20_000) / norm.pdf(norm.ppf(0.95))
    noise = np.random.default_rng(0).normal(size=(4, 5000, 9))
    assert figures(noise)["mcse_ends"] == pytest.approx(error / (2 * norm.ppf(0.95)), rel=0.25)


def test_a_few_slow_rows_or_one_slow_parameter_rule_out_convergence():
    means = np.random.default_rng(1).normal(size=(4, 500, 20))
    apart = means + 0.4 * np.arange(4)[:, None, None] * (np.arange(20) < 3)
    assert mixing_figures(means, {"x": means}, 1.0)["converged"]
    for found in (
        mixing_figures(apart, {"x": means}, 1.0),
        mixing_figures(means, {"x": apart}, 1.0),
    ):
        assert max(found["rhat_predictions"], found["rhat"]["x"]) < 1.01
        assert not found["converged"]


def test_an_rhat_that_cannot_be_computed_stays_nan():
    broken = NOISE.copy()
    broken[0, 0, 0] = np.nan
    assert np.isnan(figures(broken)["rhat_predictions"])
    assert np.isnan(figures(0 * NOISE)["rhat"]["x"])
    assert (figures(broken)["constant"], figures(0 * NOISE)["constant"]) == ([], ["x"])


def test_one_drifting_chain_is_seen():
    assert figures(NOISE[:1])["rhat_predictions"] < 1.02
    assert figures(NOISE[:1] + np.linspace(0, 9, 250)[:, None])["rhat_predictions"] > 1.5


def test_the_weights_give_the_exact_leave_one_out_mean():
    rng = np.random.default_rng(0)
    y = rng.normal(size=12)
    draws = rng.normal(y.mean(), 12**-0.5, (20_000, 1))
    weights, k = psis(norm.logpdf(y, draws), 1.0)
    np.testing.assert_allclose((weights * draws).sum(axis=0), (y.sum() - y) / 11, atol=0.015)
    assert k.max() < 0.5


def test_equal_weights_are_reliable_and_too_few_draws_are_not():
    weights, k = psis(np.zeros((100, 1)), 1.0)
    assert (weights.max(), k[0]) == (0.01, -np.inf)
    assert psis(NOISE[0, :20], 1.0)[1].min() == np.inf


def test_pareto_k_is_that_of_loo(linear):
    with warnings.catch_warnings(action="ignore"):
        found = azs.loo(linear[0].to_arviz(), pointwise=True)
    ours = linear[0].diagnostics
    assert ours["max_pareto_k"] == pytest.approx(float(found.pareto_k.max()), abs=1e-3)
    assert ours["high_pareto_k"] == float((found.pareto_k > found.good_k).mean())


def test_a_stuck_chain_that_holds_all_the_weight_is_unreliable():
    stuck = np.where(np.arange(1000) < 250, -20, NOISE[..., 0].ravel())
    assert psis(stuck[:, None], 0.5)[1] == np.inf
