"""The paper's classifier: a StoNet whose output layer is a multinomial logistic regression.

Three classes depend on 2 of 6 inputs, one of them only through its square.

Run it with `python -m models.classifier`.
"""

from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import pp_stonet as ps


def model(X: Array, classes: int, y: Array | None = None) -> None:
    net = ps.stonet("f", inputs=X.shape[1], hidden=(16,), outputs=classes)
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Categorical(logits=net(X)), obs=y)


def simulate(rng: np.random.Generator, count: int = 800) -> tuple:
    """The rows, and each one's true probabilities."""
    X = rng.normal(size=(count, 6))
    odds = np.exp([2 * X[:, 0], 1.5 * X[:, 1] ** 2 - 1, np.zeros(count)]).T
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    return {"X": X, "y": rng.multinomial(1, probabilities).argmax(axis=1)}, probabilities


def fit(rows: dict, **options: Any) -> ps.Fit:
    return ps.fit_model(model, rows, fixed={"classes": 3}, **options)


if __name__ == "__main__":
    result = fit(simulate(np.random.default_rng(0))[0])
    print(result.summary())
    new, _ = simulate(np.random.default_rng(1), 3)
    print(result.predict(new).round(2), result.predict_set(new), sep="\n")
