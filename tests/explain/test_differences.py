"""Importances of nets with known weights, against the sum over all pairs of rows."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pp_stonet as ps
from pp_stonet.explain.differences import choose_pairs, slopes_between
from pp_stonet.model.tracing import build_program

OWNER = np.array([0, 1, 2, 2, 2, 3])


def model(X, y=None):
    net = ps.stonet("f", [str(i) for i in OWNER], (4, 3), noise=0.0, prior="laplace", skip=True)
    numpyro.sample("y", dist.Normal(net(X), 1.0), obs=y)


def test_they_are_the_root_of_half_the_mean_square_difference():
    """The inputs are skewed, rare, of three levels, and pruned."""
    rng = np.random.default_rng(0)
    levels = np.eye(3)[rng.integers(3, size=150)]
    X = np.c_[rng.exponential(size=150), np.arange(150) < 2, levels, rng.normal(size=150)]
    rows, share = {"X": X.astype("f"), "y": np.zeros(150, "f")}, rng.dirichlet(np.full(150, 5))
    program = build_program(model, rows, {}, "y")
    values = {x.name: rng.normal(size=x.shape) for x in program.global_sites if not x.held}
    w1, w2, w3, skip = (values[f"f_w{name}"] for name in (1, 2, 3, "skip"))
    w1[-1] = skip[-1] = 0

    def output(x):
        hidden = np.tanh(np.tanh(x @ w1 + values["f_b1"]) @ w2 + values["f_b2"])
        return (hidden @ w3 + x @ skip)[..., 0]

    run = program.run(values, rows)
    slopes = slopes_between(run, run.passes["f"], choose_pairs(X, share, OWNER))
    found = np.bincount(OWNER, share @ (X - share @ X) ** 2) * (slopes**2).mean(axis=(1, 2))
    for i in range(3):
        moves = output(np.where(i == OWNER, X[None], X[:, None])) - output(X)[:, None]
        truth = share @ moves**2 @ share / 2
        assert found[i] ** 0.5 == pytest.approx(truth**0.5, rel=0.05)
    assert found[3] == 0
