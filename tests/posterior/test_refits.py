"""The check of coverage where Pareto k is high, against the closed form of a linear model."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pp_stonet as ps


def too_sure(X, y=None):
    """Its weights are a third of the truth's in size, and it has almost no noise."""
    weights = numpyro.sample("weights", dist.Normal(0, 0.03).expand([X.shape[1]]).to_event())
    net = ps.stonet("f", inputs=1, hidden=())  # a model needs one, but this one adds nothing
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(X @ weights + 1e-6 * net(X[:, :1]), 0.05), obs=y)


@pytest.mark.slow
def test_a_model_that_passes_through_its_rows_is_not_trusted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    y = X @ rng.normal(0, 0.09, 200)
    # A left-out row's standardised residual is (K^-1 y)_i / sqrt(K^-1_ii).
    inverse = np.linalg.inv(0.03**2 * X @ X.T + 0.05**2 * np.eye(len(X)))
    exact = np.mean(np.abs(inverse @ y) < 1.645 * np.sqrt(np.diag(inverse)))
    with pytest.warns(UserWarning, match="cover only"):
        fit = ps.fit_model(too_sure, {"X": X, "y": y}, sampler="hmc", draws=200, progress=False)
    found = fit.diagnostics
    assert found["high_pareto_k"] > 0.5
    assert found["refit_rows"] == 48
    assert found["loo_coverage"] == pytest.approx(exact, abs=0.12)
