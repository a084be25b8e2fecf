"""Monotone and periodic blocks, at draws from their priors."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers

import pp_stonet as ps

RNG = np.random.default_rng(0)
X = 3 * RNG.standard_t(3, size=(50, 4))
NAMES = ["up", "free", "down", "month"]
SHAPES = {"increasing": ["up"], "decreasing": "down", "cyclic": {"month": 12}}


def prior_draws(*inputs, names=NAMES, **arguments):
    def at(key):
        with handlers.seed(rng_seed=key):
            net = ps.stonet("f", names, noise=0, **arguments)
            return [net(x) for x in inputs]

    return jax.jit(jax.vmap(at))(jax.random.split(jax.random.key(0), 400))


@pytest.mark.parametrize(
    "arguments", [{"hidden": (8, 4), "skip": True, "outputs": 2}, {"hidden": ()}], ids=str
)
def test_every_draw_keeps_each_constraint_whatever_the_other_inputs(arguments):
    moved = [X + step for step in np.diag([1.0, 1, 1, 12])]
    base, up, free, down, later, mid = prior_draws(
        X, *moved, X + [0, 0, 0, 5], **SHAPES, **arguments
    )
    rounding = 1e-5 * np.abs(base).max()
    assert (up - base).min() > -rounding
    assert (down - base).max() < rounding
    assert np.abs(later - base).max() < rounding < np.median(np.abs(mid - base))
    assert 0.4 < np.mean(free - base > 0) / np.mean(free != base) < 0.6


def test_the_prior_allows_lines_and_steps():
    grid = np.linspace(-1.7, 1.7, 21)[:, None]
    (f,) = prior_draws(grid, names=["x"], hidden=(8, 4), skip=True, increasing=["x"])
    steepest = np.diff(f).max(axis=1) / np.ptp(f, axis=1)  # 0.05 for a line, and 1 for a step
    assert np.mean(steepest < 0.15) > 0.1
    assert np.mean(steepest > 0.5) > 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"increasing": ["dose"]}, "'dose' has 0"),
        ({"increasing": ["up"], "decreasing": ["up"]}, "two constraints"),
        ({"cyclic": {"month": 0}}, "period of 'month'"),
        ({"increasing": ["up"], "activation": "silu"}, "tanh or sigmoid"),
    ],
)
def test_a_bad_constraint_is_named(arguments, message):
    with handlers.seed(rng_seed=0), pytest.raises(ValueError, match=message):
        ps.stonet("f", NAMES, **arguments)


def dose_and_season(X, y=None):
    net = ps.stonet("f", ["dose", "month"], (4,), increasing=["dose"], cyclic={"month": 12})
    sigma = numpyro.sample("sigma", dist.HalfNormal(1.0))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), sigma), obs=y)


@pytest.mark.slow
def test_a_users_own_model_keeps_them_and_finds_the_truth():
    X = np.column_stack([RNG.normal(size=200), RNG.uniform(0, 36, 200)])
    mean = np.tanh(2 * X[:, 0]) + 0.5 * np.sin(np.pi * X[:, 1] / 6)
    rows = {"X": X, "y": RNG.normal(mean, 0.2)}
    fit = ps.fit_model(dose_and_season, rows, penalty=0.001, chains=2, draws=100, progress=False)
    now, more, later = (fit.predict_draws({"X": X + x}, of="mean") for x in (0, [1, 0], [0, 120]))
    assert (more - now).min() > -1e-5
    assert np.abs(later - now).max() < 1e-3
    assert np.std(now.mean(["chain", "draw"]) - mean) < 0.1
    assert list(fit.importance().index) == ["dose", "month"]
