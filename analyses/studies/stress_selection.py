"""Stress studies of the inputs that a fit selects. Each takes one case, and `ps.fit`'s options."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pp_stonet as ps
from analyses import harness
from analyses.benchmarks import contestants
from analyses.simulated import TRUE_INPUTS, simulate

_ROWS, _COPIES, _LEVEL = 500, 50, 0.9


def wide(options: dict[str, Any], inputs: int, seed: int) -> dict[str, float]:
    """Model (8) among many inputs."""
    table, _ = simulate(8, seed, _ROWS, inputs)
    return _recovered(ps.fit(table, "y", **options | {"draws": 0}).selected, TRUE_INPUTS)


def interactions(options: dict[str, Any], design: str, seed: int) -> dict[str, Any]:
    """Friedman 1, or y = x1 x2 + x3^2, with 20 inputs and standard normal noise.

    In both, only x1 and x2 interact, and x3 has no linear effect.
    """
    rng = np.random.default_rng(seed)
    if design == "friedman1":
        x, true = rng.random((20, _ROWS)), TRUE_INPUTS
        mean = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    else:
        x, true = rng.standard_normal((20, _ROWS)), TRUE_INPUTS[:3]
        mean = x[0] * x[1] + x[2] ** 2
    table = pd.DataFrame(x.T, columns=[f"x{i + 1}" for i in range(len(x))])
    fit = ps.fit(table.assign(y=mean + rng.standard_normal(_ROWS)), "y", **options)
    first = sorted(fit.interactions().index[0])
    return _recovered(fit.selected, true) | {
        "first_pair": ":".join(first),
        "pair_right": float(first == ["x1", "x2"]),
        **contestants.verdict(fit.diagnostics),
    }


def shuffled(data: Path, options: dict[str, Any], split: int, copies: bool) -> dict[str, Any]:
    """concrete, alone or with shuffled copies of its columns."""
    table = contestants.read(data, "concrete", contestants.US)
    *inputs, target = table.columns
    rng = np.random.default_rng([_COPIES, split])  # not the stream that draws the split
    added = {
        f"shuffled{k}": rng.permutation(table[inputs[k % len(inputs)]].to_numpy())
        for k in range(_COPIES if copies else 0)
    }
    train, test = harness.split(table.assign(**added), split)
    fit = ps.fit(train, target, **options)
    band = fit.predict(test, _LEVEL)
    return {
        "real_selected": len(set(fit.selected) - set(added)),
        "copies_selected": len(set(fit.selected) & set(added)),
        "coverage": harness.coverage(band, test[target]),
        "interval_score": harness.interval_score(band, test[target], _LEVEL),
        **contestants.verdict(fit.diagnostics),
    }


def cost_of_copies(runs: pd.DataFrame) -> str:
    scores = runs.groupby("copies")["interval_score"].mean()
    return f"Interval score with the copies over that without: {scores[True] / scores[False]:.3f}"


def _recovered(selected: list[str], true: list[str]) -> dict[str, float]:
    return {
        "exact": float(set(selected) == set(true)),
        "missed": len(set(true) - set(selected)),
        "false": len(set(selected) - set(true)),
    }
