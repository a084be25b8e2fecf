"""A fit with a fault, the remedy that its verdict names, and the fault gone."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pp_stonet as ps

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This fit cannot be trusted")]


def advice(fit):
    return " ".join(fit.diagnostics["problems"] + fit.diagnostics["cautions"])


def funnel(X, group, centred, y=None):
    net = ps.stonet("f", 1, hidden=(), prior="laplace")
    spread = numpyro.sample("spread", dist.LogNormal(-2.0, 3.0))
    effect = numpyro.sample("effect", dist.Normal(0.0, spread if centred else 1.0).expand([4]))
    with numpyro.plate("row", len(X)):
        mean = net(X) + (effect if centred else spread * effect)[group]
        numpyro.sample("y", dist.Normal(mean, 1.0), obs=y)


def test_a_non_centred_scale_lets_the_chains_converge():
    X, y = np.random.default_rng(0).normal(size=(2, 20))
    rows = {"X": X[:, None], "group": np.arange(20) % 4, "y": y}
    options = {"penalty": 0.0, "sampler": "nuts", "draws": 1000, "progress": False}
    assert "non-centred" in advice(ps.fit_model(funnel, rows, {"centred": True}, **options))
    assert ps.fit_model(funnel, rows, {"centred": False}, **options).diagnostics["converged"]


def test_held_out_rows_mend_intervals_that_cover_too_little(linear, refit_linear):
    _, table, new = linear
    fit = refit_linear(table, prior={"sigma": dist.LogNormal(-2.3, 0.01)})
    assert "cover only" in advice(fit)
    assert "conformalize" in advice(fit)
    band = fit.conformalize(new[:150]).predict(new[150:], 0.9, method="conformal")
    assert new["price"][150:].between(band["lower"], band["upper"]).mean() > 0.83
