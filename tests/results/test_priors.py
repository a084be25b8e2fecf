import arviz_stats
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import pp_stonet as ps


def test_a_replaced_prior_prints_is_saved_and_shows_in_arviz(linear, refit_linear, tmp_path):
    usual, table, _ = linear
    assert usual.priors.loc["sigma", "prior"] == "HalfNormal(scale=1)"
    prior = {"sigma": dist.LogNormal(0.0, 0.05), "weights": "laplace"}
    refit_linear(table, prior=prior, sampler="langevin").save(tmp_path / "fit.nc")
    fit = ps.load(tmp_path / "fit.nc")
    assert fit.priors.loc["sigma", "prior"] == "LogNormal(loc=0, scale=0.05)"

    tree, scale = fit.to_arviz(), table["price"].std(ddof=0)
    truth = stats.lognorm(0.05)
    assert stats.kstest(tree["prior"]["sigma"].values.ravel() / scale, truth.cdf).pvalue > 0.01
    sigma = tree["posterior"]["sigma"] / scale
    np.testing.assert_allclose(tree["log_prior"]["sigma"], truth.logpdf(sigma), atol=0.01)
    assert tree["prior_predictive"]["price"].sizes["row"] == len(table)
    assert float(tree["prior_predictive"]["price"].median()) == pytest.approx(
        table["price"].mean(), abs=scale / 2
    )
    # The data put sigma at a quarter of where this prior does.
    clash, calm = (
        arviz_stats.psense(t, var_names="sigma")["sigma"] for t in (tree, usual.to_arviz())
    )
    assert calm < 0.05 < clash
