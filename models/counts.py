"""Overdispersed counts with an exposure: claims on policies that ran for different times.

The block gives the log of the yearly rate, and the exposure multiplies it.

Run it with `python -m models.counts`.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import pp_stonet as ps


def model(X: Array, years: Array, y: Array | None = None) -> None:
    net = ps.stonet("f", inputs=X.shape[1], hidden=(16,))
    dispersion = numpyro.sample("dispersion", dist.HalfNormal(1))
    with numpyro.plate("row", len(X)):
        rate = numpyro.deterministic("rate", jnp.exp(net(X)))
        numpyro.sample("y", dist.NegativeBinomial2(years * rate, 1 / dispersion), obs=y)


def simulate(rng: np.random.Generator, count: int = 800) -> tuple:
    """The rows, and each one's true yearly rate. The dispersion is 0.25."""
    X, years = rng.normal(size=(count, 5)), rng.uniform(0.5, 5, count)
    rate = np.exp(0.5 + np.tanh(2 * X[:, 0]) - 0.4 * X[:, 1])
    return {
        "X": X,
        "years": years,
        "y": rng.poisson(years * rate * rng.gamma(4, 0.25, count)),
    }, rate


def fit(rows: dict, **options: Any) -> ps.Fit:
    return ps.fit_model(model, rows, **options)


if __name__ == "__main__":
    result = fit(simulate(np.random.default_rng(0))[0])
    print(result.summary())
    new, rate = simulate(np.random.default_rng(1), 3)
    print(result.predict(new, of="rate").assign(truth=rate))
