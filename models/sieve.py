"""Shen and Lin's penalised sieve: one hidden layer, whose width and bounds grow with the rows.

Run it with `python -m models.sieve`.
"""

import math
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist

import pp_stonet as ps


def sieve(X: Any, units: int, activation: str, y: Any = None) -> None:
    """The class of networks (13), with no latent noise."""
    net = ps.stonet("f", X.shape[1], (units,), activation=activation, noise=0, prior="laplace")
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), sigma), obs=y)


def growth(rows: int, activation: str) -> tuple[int, float | None, float]:
    """The width r_n and the bounds V_n and M_n.

    For tanh all grow as n^(1/4), so r V^2 log(r V) = o(n), which is condition (14).
    For ReLU r and M grow as n^(1/6), so r^3 M^2 log r = o(n), which is (17); V is not used.
    With lambda = 10 / n, both theorems' conditions on lambda hold too.
    """
    if activation == "tanh":
        size = 2 * rows ** (1 / 4)
        return math.ceil(size), size, size
    size = 3 * rows ** (1 / 6)
    return math.ceil(size), None, size


def fit_sieve(X: np.ndarray, y: np.ndarray, activation: str = "tanh", **options: Any) -> ps.Fit:
    """The sieve estimate. Posterior chains would not keep its bounds, so none are run."""
    units, output_bound, unit_bound = growth(len(y), activation)
    return ps.fit_model(
        sieve,
        rows={"X": X, "y": y},
        fixed={"units": units, "activation": activation},
        trainer=ps.trainers.Sieve(output_bound=output_bound, unit_bound=unit_bound),
        **{"penalty": 10 / len(y), "chains": 1, "draws": 0, **options},
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (500, 1))
    fit = fit_sieve(x, np.sin(x[:, 0]) + rng.normal(0, 0.7, 500))
    print(fit.edges(minimal=True))
    print(fit.predict({"X": np.linspace(-2, 2, 5)[:, None]}, method="eve"))
