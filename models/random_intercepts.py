"""Random intercepts beside a StoNet: patients in clinics.

With few rows a clinic, or a small spread, the chains mix best if the effects are scaled standard
normals. With many they are best sampled `direct`ly. The block is centred, so
that the level is `intercept` and not one of the block's biases.

Run it with `python -m models.random_intercepts`.
"""

from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import pp_stonet as ps


def model(
    X: Array,
    clinic: Array,
    clinics: int,
    typical: Array,
    y: Array | None = None,
    direct: bool = False,
) -> None:
    net = ps.stonet("f", inputs=X.shape[1], hidden=(8,), centre=typical)
    intercept = numpyro.sample("intercept", dist.Normal(0, 2))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    with numpyro.plate("clinics", clinics):
        if direct:
            effect = numpyro.sample("effect", dist.Normal(0, spread))
        else:
            effect = numpyro.deterministic("effect", spread * numpyro.sample("z", dist.Normal()))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(intercept + net(X) + effect[clinic], sigma), obs=y)


def simulate(
    rng: np.random.Generator, count: int = 600, clinics: int = 25, spread: float = 0.5
) -> tuple:
    """The rows, and each clinic's true effect. The intercept is 1, and the noise 0.5."""
    X, clinic = rng.normal(size=(count, 4)), np.arange(count) % clinics
    effect = rng.normal(0, spread, clinics)
    mean = 1 + np.tanh(2 * X[:, 0] - X[:, 1]) + effect[clinic]
    return {"X": X, "clinic": clinic, "y": rng.normal(mean, 0.5)}, effect


def arguments(rows: dict) -> dict:
    return {"clinics": int(rows["clinic"].max()) + 1, "typical": rows["X"][:200]}


def fit(rows: dict, direct: bool = False, **options: Any) -> ps.Fit:
    fixed = arguments(rows) | {"direct": direct}
    return ps.fit_model(model, rows, fixed, dims={"effect": ["clinic"]}, **options)


if __name__ == "__main__":
    result = fit(simulate(np.random.default_rng(0))[0])
    print(result.summary())
    # Clinic 25 is new: with room for it, its effect is drawn from the population.
    new = {"X": np.zeros((2, 4)), "clinic": [0, 25]}
    print(result.predict(new, of="mean", fixed={"clinics": 26}))
