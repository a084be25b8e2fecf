import warnings

import numpy as np
import pytest
from scipy.stats import norm

from pp_stonet.posterior.diagnostics import leave_one_out, mixing_figures, psis
from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.posterior.pooling import pooled_error
from pp_stonet.results.verdict import judge
from pp_stonet.spec.description import Remedies

SPARSE = {"rows": 200, "weights_left": 10, "optimism": 1.1}
SPARSE |= {"inputs": 5, "constant_target": False, "noise_floor": False, "failed_chains": 0}
SPARSE |= {"sampler": "hmc", "diagnosed_rows": 200}


def verdict(apart=0.0, noise=1.0, diverging=0.0, spread=0.05, **figures):
    """Four chains of the mean of standard normal rows, which may be made to go wrong."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    mean = spread * (rng.normal(size=(4, 400, 200)) + apart * np.arange(4)[:, None, None])
    posterior, mean = {"mean": mean[..., :5], "fixed": np.ones((4, 400))}, mean.reshape(1600, 200)
    found = Pointwise(norm.logpdf(y, mean, noise), mean, mean, None, norm.cdf(y, mean, noise))
    figures |= {"chains": 4, "draws": 400, "divergent_share": diverging}
    figures |= mixing_figures(mean.reshape(4, 400, 200), posterior, 1.0)
    figures |= leave_one_out(found, y, posterior, 1.0)[0]
    return judge(SPARSE | figures, Remedies())


def test_sound_chains_pass():
    found = verdict()
    assert (found["trusted"], found["cautions"]) == (True, [])


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ({"apart": 0.5}, "cautions", "not converged"),
        ({"apart": 3.0}, "problems", "chains disagree"),
        ({"apart": 0.5, "log_likelihood_error": 0.1}, "problems", "with row latents"),
        ({"spread": np.array([0.05, 0.05, 0.05, 0.0025])[:, None, None]}, "cautions", "not conv"),
        ({"spread": np.nan}, "problems", "R-hat cannot be computed"),
        ({"spread": 0.0}, "problems", "R-hat cannot be computed"),
        ({"spread": 1.0, "noise": 1.5}, "cautions", "Pareto k is too high"),
        ({"failed_chains": 1}, "problems", "stuck"),
        ({"sampler": "langevin"}, "cautions", "approximate"),
        ({"inputs": 900}, "problems", "more inputs than rows"),
        ({"inputs": 900, "noise_floor": True}, "cautions", "least noise"),
        ({"noise": 0.5}, "problems", "cover only"),
        ({"diverging": 0.3}, "problems", "diverged"),
    ],
)
def test_each_fault_is_named(fault, kind, message):
    found = verdict(**fault)
    assert message in " ".join(found[kind])
    assert found["trusted"] == (kind == "cautions")


def test_a_parameter_that_is_not_finite_gets_no_advice_to_run_on():
    means = np.random.default_rng(0).normal(size=(4, 500, 3))
    broken = np.where(means > 3, np.inf, means)
    found = judge(verdict() | mixing_figures(means, {"v": broken}, 1.0), Remedies())
    assert not found["converged"]
    assert "not finite" in found["cautions"][0]


def test_the_error_of_the_ends_is_right_for_chains_that_swing():
    """Each row is a normal variable on an orbit, whose momentum is refreshed a little each draw."""
    rng = np.random.default_rng(0)
    x, momentum = rng.normal(size=(2, 4, 100))
    draws = []
    for _ in range(1000):
        momentum = 0.96 * momentum + 0.28 * rng.normal(size=x.shape)
        x, momentum = (
            np.cos(0.8) * x + np.sin(0.8) * momentum,
            np.cos(0.8) * momentum - np.sin(0.8) * x,
        )
        draws.append(x)
    means = np.stack(draws, axis=1)
    true_error = np.quantile(means, 0.95, axis=(0, 1)).std() / (2 * norm.ppf(0.95))
    assert mixing_figures(means, {}, 1.0)["mcse_ends"] == pytest.approx(true_error, rel=0.2)


def test_a_row_that_is_all_but_certain_keeps_finite_weights():
    own = np.zeros((200, 2))
    own[:8] = -np.outer(np.arange(1, 9), [1e-7, 1.0])
    weights, k = psis(own, 1.0)
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    assert k[0] < 0.7 < k[1]


def test_a_sound_fit_says_so_and_an_unsound_one_warns_once(linear, refit_linear):
    assert "can be trusted" in refit_linear(linear[1], draws="auto").summary()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = refit_linear(linear[1], draws=10)
    assert [str(w.message) for w in caught if "draws=500" in str(w.message)] == [
        "This fit cannot be trusted. " + " ".join(fit.diagnostics["problems"])
    ]
    assert len(caught) == 1
    assert "cannot be trusted" in fit.summary()


def test_a_notebook_shows_the_summary_and_keeps_names_as_text(linear, refit_linear):
    page = refit_linear(linear[1].rename(columns={"a": "<b>$a$"}))._repr_html_()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;$a$") == 3  # as a coefficient, as selected, and in the table
    assert page.index("This fit can") < page.index("prob_relevant")


def test_leave_one_out_checks_a_fit_with_fractional_weights(linear, refit_linear):
    weighted = refit_linear(linear[1], weights=np.tile([0.5, 1.5], 60), draws=50)
    assert weighted.diagnostics["loo_coverage"] == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(
    ("figures", "trusted"),
    [
        ({}, True),
        ({"mcse_pooled": 0.2}, False),
        ({"loo_coverage": 0.8}, False),
        ({"rhat_within": 2.0}, False),
    ],
)
def test_pooled_modes_are_judged_by_held_out_rows_and_show_their_rhat(figures, trusted):
    pooled = {"held_out_rows": 1000, "rhat_within": 1.02, "mcse_pooled": 0.03}
    found = judge(verdict(apart=3.0) | pooled | figures, Remedies())
    assert found["trusted"] == trusted
    assert f"R-hat {found['rhat_predictions']:.2f}" in " ".join(
        found["problems"] + found["cautions"]
    )


def test_the_pooled_error_is_that_of_an_average_of_modes():
    rng = np.random.default_rng(0)
    y, mean = rng.normal(size=3000), np.repeat(rng.normal(0, 0.2, (8, 3000)), 5, axis=0)
    error = 0.2 / np.sqrt(8) / (2 * norm.ppf(0.95))
    for cdf in (norm.cdf(y, mean), None):
        found = Pointwise(mean, mean, mean, np.ones_like(mean), cdf)
        assert pooled_error(found, 8) == pytest.approx(error, rel=0.06)


def test_many_short_chains_converge_by_the_nested_rhat_unless_their_starts_show():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(1024, 1, 20)) + rng.normal(size=(1024, 8, 20))
    found = mixing_figures(means, {}, 1.0)
    assert found["rhat_predictions"] > 1.3
    assert found["superchains"] == 32
    assert found["rhat_worst_tenth"] == pytest.approx(np.sqrt(1 + 0.56 / 32), abs=0.01)
    starts = np.repeat(rng.normal(size=(32, 1, 20)), 32, axis=0)
    assert mixing_figures(means + starts, {}, 1.0)["rhat_worst_tenth"] > 1.2
