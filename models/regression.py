"""The paper's regression, equation (2): a StoNet whose output layer is a normal regression.

The data are its model (8), in which 5 of 20 correlated inputs matter.

Run it with `python -m models.regression`.
"""

from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import pp_stonet as ps


def model(X: Array, y: Array | None = None) -> None:
    net = ps.stonet("f", inputs=X.shape[1], hidden=(16,))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), sigma), obs=y)


def simulate(rng: np.random.Generator, count: int = 500) -> tuple:
    """The rows, and each one's true mean. The noise has standard deviation 1."""
    X = (rng.normal(size=(count, 1)) + rng.normal(size=(count, 20))) / np.sqrt(2)
    units = np.tanh([2 * X[:, 0] - X[:, 1], X[:, 2] - 2 * X[:, 3], 2 * X[:, 4]])
    mean = np.array([2, 2, -1]) @ units
    return {"X": X, "y": rng.normal(mean)}, mean


def fit(rows: dict, **options: Any) -> ps.Fit:
    return ps.fit_model(model, rows, **options)


if __name__ == "__main__":
    result = fit(simulate(np.random.default_rng(0))[0])
    print(result.summary())
    # The output is itself the response's mean, so Eve's law applies beside the posterior.
    new, _ = simulate(np.random.default_rng(1), 3)
    print(result.predict(new), result.predict(new, method="eve"), sep="\n")
