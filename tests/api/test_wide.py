import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers

import pp_stonet as ps


@pytest.mark.slow
def test_with_more_inputs_than_rows_the_noise_does_not_collapse(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1040, 4)) @ rng.normal(size=(4, 150)) / 2 + rng.normal(size=(1040, 150))
    y = X[:, :3].sum(axis=1) + rng.normal(size=1040)
    fit = ps.fit(X[:40], y[:40], penalty=0.02, chains=2, draws=100, progress=False)
    assert fit.diagnostics["noise_floor"]
    assert fit.priors.loc["sigma", "prior"].startswith("LogNormal")
    # The true noise is 1.
    assert fit.to_arviz()["posterior"]["sigma"].min() > 0.6
    band = fit.predict(X[40:])
    assert np.mean((band["lower"] < y[40:]) & (y[40:] < band["upper"])) > 0.8
    fit.save(tmp_path / "wide.nc")
    np.testing.assert_array_equal(ps.load(tmp_path / "wide.nc").predict(X[40:]), band)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This fit cannot be trusted")
def test_neither_repeats_nor_a_users_prior_let_the_noise_collapse():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 60))
    options = {"penalty": 0.02, "chains": 2, "draws": 100, "hidden": (), "progress": False}
    options |= {"weights": 1 + np.arange(40) % 3, "prior": {"sigma": dist.Exponential(2.0)}}
    fit = ps.fit(X, X[:, :3].sum(axis=1) + rng.normal(size=40), sampler="hmc", **options)
    assert fit.to_arviz()["posterior"]["sigma"].min() > 0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This fit cannot be trusted")
def test_the_numpyro_function_has_the_noise_prior_that_the_fit_learns():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 61))).add_prefix("x")
    model = ps.Model(table, formula="x0 ~ net(.)", hidden=())
    fit = model.fit(chains=1, draws=10, progress=False)
    before, after = (
        handlers.trace(handlers.seed(function, 0)).get_trace(**arguments)
        for function, arguments in (model.numpyro(), fit.model.numpyro())
    )
    assert fit.priors.loc["sigma", "prior"].startswith("LogNormal")
    assert before["sigma"]["value"] == after["sigma"]["value"]
    assert before["y"]["fn"].scale == after["y"]["fn"].scale > before["sigma"]["value"]
