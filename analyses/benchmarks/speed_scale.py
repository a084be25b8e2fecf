"""The default fit on large simulated tables, each in a process of its own, which this file runs."""

import json
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm

import pp_stonet as ps
from analyses import harness
from analyses.benchmarks.large import many_rows
from analyses.benchmarks.processes import measured
from analyses.simulated import TRUE_INPUTS, simulate

_TEST_ROWS, _MANY_ROWS, _LEVEL = 5000, 100_000, 0.9
_SIZES = (1e-6, 1e-4, 0.01, 0.1)  # of probabilities


def scale(quick: bool, rows: int, inputs: int, classes: int) -> dict[str, float]:
    """The peak of memory includes the table. With no `classes` the response is model (9)'s."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "found.json")
        whole = measured(["-m", __name__, file, rows, inputs, classes, int(quick)])
        return json.loads(file.read_text()) | {k: whole[k] for k in ("busy_cores", "peak_gb")}


def _fit(rows: int, inputs: int, classes: int, quick: int) -> dict[str, float]:
    table, mean = simulate(9, 0, rows + _TEST_ROWS, inputs)
    if classes:
        # Each class is likeliest in its own range of model (9)'s mean.
        chances = softmax(-((mean[:, None] - np.linspace(-3, 3, classes)) ** 2), axis=1)
        drawn = (chances.cumsum(axis=1) < np.random.default_rng(0).random((len(mean), 1))).sum(1)
        table["y"] = pd.Categorical(np.minimum(drawn, classes - 1))
    preparing: list[float] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: preparing.append(seconds * event.endswith("compile_duration"))
    )
    test, start = table[rows:], time.perf_counter()
    fit = ps.fit(table[:rows], "y", progress=False, **(harness.QUICK_FIT if quick else {}))
    found = {"fit_seconds": time.perf_counter() - start, "compiling": sum(preparing)}
    means = fit.predict(test, _LEVEL, of="mean")
    if classes:
        sets = fit.predict_set(test, _LEVEL)
        found["coverage"] = np.mean([y in own for y, own in zip(test["y"], sets, strict=True)])
        lower, upper = (means.filter(like=end).to_numpy() for end in ("lower", "upper"))
        inside = (lower <= chances[rows:]) & (chances[rows:] <= upper)
        found["mean_coverage"] = inside.mean()
        sizes = np.digitize(chances[rows:], _SIZES)
        for k, least in enumerate((0, *_SIZES)):
            found[f"mean_coverage_from_{least:g}"] = inside[sizes == k].mean()
    else:
        found["coverage"] = harness.coverage(ends := fit.predict(test, _LEVEL), test["y"])
        found |= many_rows(fit, test, ends, _TEST_ROWS if quick else _MANY_ROWS)
        found["mean_coverage"] = harness.coverage(means, mean[rows:])
        noise = np.abs(test["y"] - mean[rows:])
        found["true_model_coverage"] = np.mean(noise < norm.ppf((1 + _LEVEL) / 2))
    return found | {
        "exact": float(fit.selected == TRUE_INPUTS),
        "rhat": fit.diagnostics["rhat_predictions"],
        "rhat_within": fit.diagnostics.get("rhat_within", np.nan),
        "restarts": fit.diagnostics["restarts"],
        "trusted": fit.diagnostics["trusted"],
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(_fit(*map(int, sys.argv[2:]))))
