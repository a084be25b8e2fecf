"""Formulas for sigma: the coverage of a known coefficient, and the intervals on mcycle.

The made-up tables have log(sigma) = 0.5 + 0.4 x. The motorcycle data (Silverman, 1985) have
almost no noise before the impact at 14 ms, and much after it.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pp_stonet as ps
from analyses import harness

SLOPE, ROWS, LEVEL = 0.4, 200, 0.95
MEANS = {"line": "y ~ x + z", "net": "y ~ x + net(z)"}
NOISES = {
    "default": {"formula": "accel ~ net(times)"},
    "constant": {"formula": "accel ~ net(times)", "family": "gaussian"},
    "net": {"formula": ["accel ~ net(times)", "sigma ~ net(times)"]},
}


def coefficient(mean: str, seed: int, options: dict[str, Any]) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, ROWS))
    signal = 1 + x + 2 * (z if mean == "line" else np.sin(2 * z))
    table = pd.DataFrame({"x": x, "z": z, "y": rng.normal(signal, np.exp(0.5 + SLOPE * x))})
    fit = ps.fit(table, formula=[MEANS[mean], "sigma ~ x"], seed=seed, progress=False, **options)
    found = fit.coefficients(level=LEVEL).loc["sigma_x"]
    return {
        "estimate": found["mean"],
        "covered": float(found["lower"] <= SLOPE <= found["upper"]),
        "width": found["upper"] - found["lower"],
        "converged": float(fit.diagnostics["converged"]),
    }


def motorcycle(noise: str, data: Path) -> dict[str, Any]:
    table, record = pd.read_csv(data / "mcycle.csv.gz"), {}
    with harness.timed(record, "fit"):
        fit = ps.fit(table, progress=False, **NOISES[noise])
    band = fit.predict(pd.DataFrame({"times": [5.0, 30.0]}), level=0.9)
    record["width_at_5"], record["width_at_30"] = band["upper"] - band["lower"]
    return record | {name: fit.diagnostics[name] for name in ("loo_coverage", "converged")}


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds mcycle.csv.gz")
    parser.add_argument("--means", nargs="+", choices=MEANS, default=list(MEANS))
    arguments = parser.parse_args(argv)
    folder = harness.out_folder(arguments)
    warnings.filterwarnings("ignore", "This fit cannot be trusted")  # counted, not printed
    if arguments.data:
        cases = [{"noise": noise} for noise in NOISES]
        run = partial(motorcycle, data=arguments.data)
        print(harness.run_cases(folder / "distributional_mcycle.csv", cases, run).to_string())

    means, seeds = (["line"], range(2)) if arguments.quick else (arguments.means, range(100))
    cases = [{"mean": mean, "seed": seed} for mean in means for seed in seeds]
    run = partial(coefficient, options={"chains": 2, "draws": 50} if arguments.quick else {})
    found = harness.run_cases(folder / "distributional.csv", cases, run)
    print(harness.mean_and_se(found, ["mean"], ["estimate", "covered", "width", "converged"]))


if __name__ == "__main__":
    main()
