"""The error of mini-batch chains against exact HMC, on tables that both can fit.

Both sample one model, of a size at which HMC mixes. `hmc again` is a second seed, and shows what
Monte Carlo error alone gives. Differences are in HMC's posterior standard deviations of the mean.
"""

import warnings
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pp_stonet as ps
from analyses import harness
from analyses.simulated import simulate

_MODEL = {"hidden": (16, 16), "prior": "dense", "family": "gaussian", "penalty": 0.001}
_ROWS, _NEW_ROWS = 4000, 500
_METHODS = {"langevin": ("langevin", 1), "hmc again": ("hmc", 1)}


@cache
def fitted(data: Path | None, quick: bool, table: str, sampler: str, seed: int) -> tuple[Any, ...]:
    whole = simulate(9, 0, 5000, 10)[0] if data is None else pd.read_csv(data / f"{table}.csv.gz")
    train, test = harness.split(whole, 0)
    options = {**_MODEL, **(harness.QUICK_FIT if quick else {}), "sampler": sampler, "seed": seed}
    fit = ps.fit(train[: 600 if quick else _ROWS], train.columns[-1], progress=False, **options)
    draws = fit.predict_draws(test[:_NEW_ROWS], of="mean").values.reshape(-1, _NEW_ROWS)
    ends = fit.predict(test[:_NEW_ROWS])[["lower", "upper"]].to_numpy()
    return draws.mean(axis=0), draws.std(axis=0), ends, fit.diagnostics["rhat_predictions"]


def run(data: Path | None, quick: bool, table: str, method: str) -> dict[str, float]:
    one = partial(fitted, None if table == "simulated" else data, quick, table)
    (mean, sd, ends, _), other = one("hmc", 0), one(*_METHODS[method])
    return {
        "mean_apart": np.median(np.abs(other[0] - mean) / sd),
        "sd_ratio": np.median(other[1] / sd),
        "ends_apart": np.median(np.abs(other[2] - ends) / np.diff(ends)),
        "rhat": other[3],
    }


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of power; without it, simulated")
    arguments = parser.parse_args(argv)
    tables = ["simulated"] + ["power"] * bool(arguments.data)
    methods = list(_METHODS)[: 1 if arguments.quick else None]
    cases = [{"table": table, "method": method} for table in tables for method in methods]
    warnings.simplefilter("ignore", UserWarning)
    file = harness.out_folder(arguments) / "against_exact.csv"
    found = harness.run_cases(file, cases, partial(run, arguments.data, arguments.quick))
    print(found.to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
