"""Right-censored survival times, under a Weibull accelerated-failure-time model.

A censored row says only that the event came after its time, and counts with the probability of
that. Predictions are of the event's own time, so new rows need no `censored`.

Run it with `python -m models.survival`.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import pp_stonet as ps


def model(X: Array, censored: Array | bool = False, time: Array | None = None) -> None:
    net = ps.stonet("f", inputs=X.shape[1], hidden=(16,))
    shape = numpyro.sample("shape", dist.LogNormal(0, 0.5))
    with numpyro.plate("row", len(X)):
        scale = jnp.exp(net(X))
        with numpyro.handlers.mask(mask=jnp.logical_not(censored)):
            numpyro.sample("time", dist.Weibull(scale, shape), obs=time)
        if time is not None:
            numpyro.factor("survived", -jnp.where(censored, (time / scale) ** shape, 0))


def simulate(rng: np.random.Generator, count: int = 800) -> tuple:
    """The rows, about a third censored, and each one's true median time. The shape is 2."""
    X = rng.normal(size=(count, 5))
    scale = np.exp(np.tanh(X[:, 0]) - 0.4 * X[:, 1])
    event, end = scale * rng.weibull(2, count), rng.exponential(2.5, count)
    rows = {"X": X, "censored": event > end, "time": np.minimum(event, end)}
    return rows, scale * np.log(2) ** 0.5


def fit(rows: dict, **options: Any) -> ps.Fit:
    return ps.fit_model(model, rows, target="time", **options)


if __name__ == "__main__":
    result = fit(simulate(np.random.default_rng(0))[0])
    print(result.summary())
    new, median = simulate(np.random.default_rng(1), 3)
    print(result.predict({"X": new["X"]}).assign(true_median=median))
