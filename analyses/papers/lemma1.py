"""Lemma 1 of the StoNet paper: its estimate tends to the network's as the latent noise shrinks."""

from functools import cache
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from matplotlib.figure import Figure

import pp_stonet as ps
from analyses import harness
from analyses.simulated import simulate

NOISES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
PENALTY = 0.02


def model(X: Any, noise: float, y: Any = None) -> None:
    net = ps.stonet("f", X.shape[1], (8,), noise=noise, prior="laplace")
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), 1.0), obs=y)


@cache
def estimate(noise: float, steps: int, seed: int) -> np.ndarray:
    """All weights and biases. One seed gives every noise the same start and mini-batches."""
    table = simulate(8, seed)[0]
    fit = ps.fit_model(
        model,
        rows={"X": table.drop(columns="y"), "y": table["y"]},
        fixed={"noise": noise},
        trainer=ps.trainers.HMC(steps=steps),
        penalty=PENALTY,
        chains=1,
        draws=0,
        seed=seed,
        progress=False,
    )
    return np.concatenate([x.values.ravel() for x in fit.to_arviz()["sparse_estimates"].values()])


def run(noise: float, steps: int, seed: int) -> dict[str, float]:
    network = estimate(0.0, steps, seed)
    distance = np.linalg.norm(estimate(noise, steps, seed) - network)
    return {"distance": distance / np.linalg.norm(network)}


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    cases = [
        {"noise": noise, "steps": 100 if quick else 3000, "seed": seed}
        for noise in (NOISES[2:3] if quick else NOISES)
        for seed in range(2 if quick else arguments.seeds)
    ]
    table = harness.run_cases(folder / "lemma1.csv", cases, run)
    median = table.groupby("noise")["distance"].median()
    print(median.to_string())

    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.loglog(table["noise"], table["distance"], ".", color="grey", label="one data set")
    axes.loglog(median, "o-", label="median")
    axes.set(xlabel="latent noise $\\sigma_1$", title="StoNet against network, model (8)")
    axes.set_ylabel("relative distance between the estimates")
    axes.legend(frameon=False)
    figure.savefig(folder / "lemma1.png", dpi=100)


if __name__ == "__main__":
    main()
