"""Theorem 1 of the StoNet paper: the error and the wrong edges fall as the rows grow.

The truth is a StoNet with the weights of model (8) and known variances, as the theorem assumes.
"""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure

import pp_stonet as ps
from analyses import harness
from analyses.simulated import simulate

ROWS = (200, 800, 3200)
INPUTS, UNITS = 20, 3
HIDDEN_SD, OUTPUT_SD = 0.3, 0.5
STARTS = 3
# The theorem's free constants. They do not change with n.
IRO_CONSTANT, SGHMC_CONSTANT, THRESHOLD_CONSTANT = 0.05, 0.04, 1.0

# One row a unit: its weights from the inputs, its bias, and its weight to the output.
TRUTH = np.zeros((UNITS, INPUTS + 2))
TRUTH[0, [0, 1, -1]] = 2, -1, 2
TRUTH[1, [2, 3, -1]] = 1, -2, 2
TRUTH[2, [4, -1]] = 2, -1


def model(X: Any, y: Any = None) -> None:
    net = ps.stonet("f", INPUTS, (UNITS,), noise=HIDDEN_SD, prior="laplace")
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), OUTPUT_SD), obs=y)


def as_units(edges: pd.DataFrame) -> np.ndarray:
    """An edge table in the layout of TRUTH."""
    units = np.zeros_like(TRUTH)
    for layer, source, unit, weight in edges.itertuples(index=False):
        if layer == 1:
            units[int(unit[3:-1]), INPUTS if source == "(bias)" else int(source[1:])] = weight
        elif source != "(bias)":
            units[int(source[3:-1]), -1] = weight
    return units


def aligned(units: np.ndarray) -> np.ndarray:
    """The units in the order and with the signs that bring them nearest the truth."""
    forms = (
        units[list(order)] * np.array(signs)[:, None]
        for order in itertools.permutations(range(UNITS))
        for signs in itertools.product((1, -1), repeat=UNITS)
    )
    return min(forms, key=lambda form: np.linalg.norm(form - TRUTH))


def run(trainer: str, rows: int, seed: int, quick: bool) -> dict[str, float]:
    X = simulate(8, seed, rows)[0].drop(columns="y").to_numpy()
    rng = np.random.default_rng([rows, seed])
    latent = X @ TRUTH[:, :INPUTS].T + rng.normal(0, HIDDEN_SD, (rows, UNITS))
    y = np.tanh(latent) @ TRUTH[:, -1] + rng.normal(0, OUTPUT_SD, rows)
    variances = (HIDDEN_SD**2, OUTPUT_SD**2)
    if trainer == "iro":
        algorithm = ps.trainers.IRO(variances=variances, iterations=10 if quick else 800, t_mc=1)
        penalty = IRO_CONSTANT
    else:
        epochs = math.ceil((100 if quick else 12_000) * 100 / rows)
        # A finite step inflates the latents' variance, and that bias does not fall with n.
        # Momentum lets the step be small at the same number of sweeps.
        algorithm = ps.trainers.SGHMC(
            variances=variances,
            epsilon=0.02 * variances[0],
            friction=0.25,
            t_hmc=30,
            batch=100,
            epochs=epochs,
        )
        penalty = SGHMC_CONSTANT * math.sqrt(math.log(INPUTS) / rows)
    options = {"chains": STARTS, "draws": 0, "seed": seed, "progress": False}
    fit = ps.fit_model(model, {"X": X, "y": y}, trainer=algorithm, penalty=penalty, **options)
    # A network of exactly the true width has local optima: take the start that fits best.
    best = int(fit.to_arviz()["trainer"]["loss"].values[:, -5:].mean(axis=1).argmin())
    kept = fit.edges(best, c=THRESHOLD_CONSTANT)
    wrong = (aligned(as_units(kept)) != 0) != (TRUTH != 0)
    return {
        "error": np.linalg.norm(aligned(as_units(fit.edges(best))) - TRUTH),
        "wrong_edges": np.delete(wrong, INPUTS, axis=1).sum(),
        "threshold": kept.attrs["threshold"],
    }


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    cases = [
        {"trainer": trainer, "rows": rows, "seed": seed}
        for trainer in ("iro", "sghmc")
        for rows in ROWS[: 1 if quick else None]
        for seed in range(1 if quick else arguments.seeds)
    ]
    table = harness.run_cases(folder / "theorem1.csv", cases, partial(run, quick=quick))
    print(harness.mean_and_se(table, ["trainer", "rows"], ["error", "wrong_edges", "threshold"]))

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    labels = {"error": "distance from the true weights", "wrong_edges": "wrong edges, of 63"}
    for axes, (column, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for trainer, part in table.groupby("trainer"):
            values = part.groupby("rows")[column]
            mean = values.mean()
            axes.errorbar(mean.index, mean, values.sem(), marker="o", label=trainer.upper())
        axes.set(xscale="log", xlabel="rows", ylabel=label)
        axes.set_xticks(ROWS, map(str, ROWS))
        axes.minorticks_off()
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    figure.savefig(folder / "theorem1.png", dpi=100)


if __name__ == "__main__":
    main()
