"""Default fits beside maximum likelihood, where a prior could overrule the data."""

import arviz_stats
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, stats

import pp_stonet as ps
from analyses.studies.families import CHAINS, DESIGNS, compared
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request
from pp_stonet.terms.coefficients import Coefficients

SHORT = CHAINS | {"progress": False}


@pytest.mark.slow
def test_fifty_ordered_classes_leave_the_coefficients_as_they_are():
    found = compared(DESIGNS["ordinal, 50 levels in 75 rows"], [0], **CHAINS)
    assert found["shift"].abs().max() < 0.3
    np.testing.assert_allclose(found["sd_ratio"], 1, atol=0.15)


def few_events():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 10))).add_prefix("x")
    y = 0.5 * table["x0"] + rng.normal(size=400)
    return table.assign(y=np.minimum(y, -1.6), event=y < -1.6)


@pytest.mark.slow
def test_many_coefficients_and_few_events_leave_the_noise_as_it_is():
    table = few_events()
    design, y = np.column_stack([np.ones(400), table.filter(like="x")]), table["y"].to_numpy()

    def loss(point):
        law = y, design @ point[1:], np.exp(point[0])
        return -np.where(table["event"], stats.norm.logpdf(*law), stats.norm.logsf(*law)).sum()

    best = optimize.minimize(loss, np.zeros(12))
    fit = ps.fit(table, formula="Surv(y, event) ~ .", family="gaussian", **SHORT)
    tree = fit.to_arviz()
    found = float(np.log(tree["posterior"]["sigma"]).mean())
    assert found == pytest.approx(best.x[0], abs=0.6 * best.hess_inv[0, 0] ** 0.5)

    # With every censored time at the end, Kaplan and Meier's curve ends at the share censored.
    curve = arviz_stats.kaplan_meier(tree, "y")["y"].sel(plot_axis="y")
    assert float(curve.min()) == pytest.approx(1 - table["event"].mean())


def test_a_stated_prior_does_not_follow_the_noise():
    stated = {"x1": dist.Normal(0, 1)}
    request = Request(
        data=few_events(), formula="Surv(y, event) ~ x0 + x1", family="gaussian", prior=stated
    )
    assert specify(request)[0].specification.term(Coefficients).widens == (True, True, False)


def test_a_fit_of_a_logarithm_has_the_lognormal_likelihood_of_the_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60)})
    table["y"] = np.exp(rng.normal(5 + table["x"], 0.3))
    fit = ps.fit(table, formula="log(y) ~ x", **SHORT)
    tree = fit.to_arviz()
    level, slope, sigma = (
        tree["posterior"][k].values[..., None] for k in ("Intercept", "x", "sigma")
    )
    y, mean = table["y"].to_numpy(), level + slope * table["x"].to_numpy()
    expected = stats.lognorm.logpdf(y, sigma, scale=np.exp(mean))
    np.testing.assert_allclose(tree["log_likelihood"]["log(y)"], expected, atol=1e-3)
    np.testing.assert_allclose(fit.log_likelihood(table), expected, atol=1e-3)
    given = fit.log_likelihood(table[["x"]], np.log(y))
    np.testing.assert_allclose(given, expected + np.log(y), atol=1e-3)
    with pytest.raises(ValueError, match="GB of memory.*fewer draws"):
        fit.extend(draws=10**10)
