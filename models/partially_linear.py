"""The effect of a treatment, with confounders that act through an unknown function.

In `y = effect * t + f(X)`, a prior that shrinks f leaves some confounding in the effect. So a
second block models the treatment, and the response is regressed on what X leaves of it:

    t = g(X) + noise,    y = effect * (t - g(X)) + f(X) + noise.

An error in f then biases the effect only through its product with the error in g. A sparser prior
than "ard" drops the same weak confounders from both blocks, and that product is then large. As
always, the effect is causal only if X holds every confounder.

Run it with `python -m models.partially_linear`.
"""

from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import pp_stonet as ps

EFFECT = 0.5


def model(X: Array, t: Array, y: Array | None = None) -> None:
    f, g = (ps.stonet(name, X.shape[1], hidden=(8,), prior="ard", skip=True) for name in "fg")
    effect = numpyro.sample("effect", dist.Normal(0, 2))
    sigma_t = numpyro.sample("sigma_t", dist.HalfNormal(1))
    sigma_y = numpyro.sample("sigma_y", dist.HalfNormal(1))
    with numpyro.plate("row", len(X)):
        expected = g(X)
        numpyro.sample("t", dist.Normal(expected, sigma_t), obs=t)
        numpyro.sample("y", dist.Normal(effect * (t - expected) + f(X), sigma_y), obs=y)


def simulate(rng: np.random.Generator, count: int = 500) -> tuple:
    """The rows, in which 5 of 20 correlated inputs confound, and the true effect."""
    X = (rng.normal(size=(count, 1)) + 2 * rng.normal(size=(count, 20))) / np.sqrt(5)
    shared = np.tanh(2 * X[:, 0] - X[:, 1]) + 0.5 * np.abs(X[:, 2])
    t = rng.normal(shared + 0.5 * np.sin(2 * X[:, 3]) + 0.3 * X[:, 4], 0.7)
    mean = EFFECT * t + shared + 0.5 * np.tanh(X[:, 3]) + 0.3 * X[:, 4] ** 2
    return {"X": X, "t": t, "y": rng.normal(mean, 0.7)}, EFFECT


def fit(rows: dict, **options: Any) -> ps.Fit:
    return ps.fit_model(model, rows, **options)


if __name__ == "__main__":
    draws = fit(simulate(np.random.default_rng(0))[0]).to_arviz()["posterior"]["effect"]
    print(f"effect: {np.quantile(draws, [0.025, 0.5, 0.975]).round(2)}; the truth is {EFFECT}")
