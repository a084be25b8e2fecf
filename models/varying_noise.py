"""Noise that depends on the inputs: one block for the mean, and one for the log of the noise.

Each block has importances of its own, so the fit says which inputs move the mean and which the
noise. Here x0 and x1 move the mean, and x2 the noise.

Run it with `python -m models.varying_noise`.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import pp_stonet as ps


def model(X: Array, y: Array | None = None) -> None:
    mean = ps.stonet("mean", inputs=X.shape[1], hidden=(16,))
    noise = ps.stonet("noise", inputs=X.shape[1], hidden=(4,))
    with numpyro.plate("row", len(X)):
        # A named site can be predicted: fit.predict(new, of="sigma").
        sigma = numpyro.deterministic("sigma", jnp.exp(noise(X)))
        numpyro.sample("y", dist.Normal(mean(X), sigma), obs=y)


def simulate(rng: np.random.Generator, count: int = 800) -> tuple:
    """The rows, and each one's true noise."""
    X = rng.normal(size=(count, 5))
    sigma = 0.4 * np.exp(np.tanh(X[:, 2]))
    return {"X": X, "y": rng.normal(np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1], sigma)}, sigma


def fit(rows: dict, **options: Any) -> ps.Fit:
    return ps.fit_model(model, rows, **options)


if __name__ == "__main__":
    result = fit(simulate(np.random.default_rng(0))[0])
    print(result.importance().round(2))
    new, sigma = simulate(np.random.default_rng(1), 3)
    print(result.predict(new, of="sigma").assign(truth=sigma))
