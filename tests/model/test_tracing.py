"""Models that mini-batches would fit silently wrong are refused."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pp_stonet as ps

RNG = np.random.default_rng(0)
ROWS = {"X": RNG.normal(size=(20, 2)), "y": RNG.normal(size=20)}


def observe(mean, y):
    with numpyro.plate("row", len(mean)):
        numpyro.sample("y", dist.Normal(mean, 1), obs=y)


def net(X):
    return ps.stonet("f", 2, (), prior="laplace")(X)


def centred(X, y=None):
    observe(net(X - X.mean(0)), y)


def lagged(X, y=None):
    observe(net(X) + jnp.roll(X[:, 0], 1), y)


def prior_reads_y(X, y=None):
    observe(net(X) + numpyro.sample("a", dist.Normal(y.mean(), 1)), y)


def discrete(X, y=None):
    observe(net(X) + numpyro.sample("switch", dist.Bernoulli(0.5)), y)


def no_block(X, y=None):
    observe(X[:, 0] * numpyro.sample("a", dist.Normal()), y)


def with_param(X, y=None):
    observe(net(X) + numpyro.param("a", 0.0), y)


def outer(X, y=None):
    numpyro.sample("y", dist.Normal(net(X)[:, None], 1), obs=y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (centred, "depends on other rows"),
        (lagged, "depends on other rows"),
        (prior_reads_y, "prior of 'a' changes with the rows"),
        (discrete, "'switch' is a discrete latent"),
        (no_block, "calls no StoNet"),
        (with_param, "'a' is a numpyro.param"),
        (outer, r"Site 'y' has shape \(3, 3\)"),
    ],
)
def test_refused_models(model, message):
    with pytest.raises(ValueError, match=message):
        ps.fit_model(model, ROWS)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"X": ROWS["X"]}, "must hold the target 'y'"),
        ({**ROWS, "y": ROWS["y"][:15]}, "differ in length"),
        ({**ROWS, "y": np.where(np.arange(20) == 7, np.inf, 0)}, "'y' is .*infinite in row 7"),
        ({name: value[:3] for name, value in ROWS.items()}, "Too few rows"),
    ],
)
def test_refused_rows(rows, message):
    with pytest.raises(ValueError, match=message):
        ps.fit_model(centred, rows)
