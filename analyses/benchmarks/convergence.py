"""How well the default fit's chains converge on small real tables, and in how many seconds.

R-hat and bulk ESS are arviz-stats', of the mean, in the median held-out row. A table's first split
includes compiling. To compare with another version, run this again with that version's checkout as
`--source`, and another `--label`.
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

from analyses import harness
from analyses.benchmarks import contestants
from analyses.simulated import simulate

TABLES = ["diabetes", "penguins", "mcycle", "nhefs", "birthwt", "biochemists", "auto", "wine_red"]
TABLES += ["model_8", "yacht", "energy", "concrete", "airfoil", "ames", "college", "quakes"]
TABLES += ["meats", "chem_yield"]
_LEVEL, _CURRENT = 0.9, "current"
_RHAT, _ESS = 1.01, 400


def read(data: Path, table: str) -> pd.DataFrame:
    """By pandas, so that every version of the package gets the same frame."""
    if table == "diabetes":
        return load_diabetes(as_frame=True, scaled=False).frame
    if table == "model_8":
        return simulate(8, 0, rows=625)[0]
    return pd.read_csv(data / f"{table}.csv.gz")


def run(data: Path, options: dict[str, Any], most: int, table: str, split: int) -> dict[str, Any]:
    """One fit. Its draws are then doubled until they converge, while they stay within `most`."""
    train, test = harness.split(read(data, table), split)
    test = test[test.iloc[:, -1].notna()]
    inputs, y, seconds = test.iloc[:, :-1], test.iloc[:, -1], dict[str, float]()
    with harness.timed(seconds, "fit"):
        model = contestants.Ours(train, _LEVEL, **options)
    found = model.mixing(inputs)
    figures = found | seconds | _scores(model, test, inputs, y)
    diagnostics = model.fit.diagnostics
    figures["converged"] = float(diagnostics["converged"])
    figures["least_ess"] = min(diagnostics["min_ess"].values())
    if not most:
        return figures
    with harness.timed(seconds, "extend"):
        while 2 * found["draws"] <= most and not _converged(found):
            model.fit = model.fit.extend(found["draws"], progress=False)
            found = model.mixing(inputs)
    longer = found | _scores(model, test, inputs, y) | {"wall": seconds["extend_wall"]}
    return figures | {f"extended_{name}": value for name, value in longer.items()}


def _converged(found: dict[str, float]) -> bool:
    return found["held_out_rhat"] <= _RHAT and found["held_out_ess"] >= _ESS


def _scores(model: contestants.Ours, test: pd.DataFrame, inputs: Any, y: Any) -> dict[str, float]:
    """The interval score, or for classes the log loss."""
    band = model.intervals(inputs)
    if "lower" not in band:
        densities = np.exp(model.fit.log_likelihood(test)).mean(["chain", "draw"])
        return {"score": -float(np.log(densities).mean())}
    found = {"score": harness.interval_score(band, y, _LEVEL)}
    if (band[["lower", "upper"]] % 1).any(axis=None):
        return found | {"coverage": harness.coverage(band, y)}
    # Whole ends cover more than their level, so counts are judged by the randomised PIT.
    draws = model.fit.predict_draws(inputs).values.reshape(-1, len(y))
    below, at = ((x(draws, y.to_numpy())).mean(axis=0) for x in (np.less, np.equal))
    pit = below + np.random.default_rng(0).random(len(y)) * at
    return found | {"coverage": float(np.mean(np.abs(pit - 0.5) <= _LEVEL / 2))}


def by_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Means over the splits. `cold` is the first split's seconds, and `warm` the others'."""
    first = runs["split"] == runs["split"].min()
    runs = runs.assign(cold=runs["fit_wall"].where(first), warm=runs["fit_wall"].mask(first))
    means = runs.drop(columns=["split", "fit_wall", "fit_cpu"]).groupby("table", sort=False).mean()
    return means.assign(ess_a_second=means["held_out_ess"] / means["warm"])


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__, data=True)
    parser.add_argument("--tables", nargs="+", help="NAME for each NAME.csv.gz")
    parser.add_argument("--splits", nargs="+", type=int, help="default: 0 1 2")
    parser.add_argument("--extend", type=int, default=0, help="the most draws to extend split 0 to")
    parser.add_argument("--source", type=Path, help="a folder that holds another pp_stonet")
    parser.add_argument("--label", default=_CURRENT, help="names the results file")
    arguments = parser.parse_args(argv)
    if arguments.source:
        if not (arguments.source / "pp_stonet").is_dir():
            parser.error(f"{arguments.source} holds no pp_stonet. Check --source.")
        sys.path.insert(0, str(arguments.source))
    folder, quick = harness.out_folder(arguments) / "convergence", arguments.quick
    folder.mkdir(exist_ok=True)
    cases = [
        {"table": table, "split": split}
        for table in arguments.tables or (["wine_red"] if quick else TABLES)
        for split in arguments.splits or range(1 if quick else 3)
    ]
    fit = partial(run, arguments.data, harness.QUICK_FIT if quick else {})

    def case(table: str, split: int) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return fit(arguments.extend if split == 0 else 0, table, split)

    own = by_table(harness.run_cases(folder / f"{arguments.label}.csv", cases, case))
    print(own.to_string(float_format="{:.4g}".format, na_rep=""))
    for file in sorted(folder.glob("*.csv")):
        if file.stem != arguments.label:
            other = by_table(pd.DataFrame(cases).merge(pd.read_csv(file)))
            ratios = (own / other)[["score", "cold", "warm", "ess_a_second"]].dropna(how="all")
            ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
            print(f"\nOver {file.stem}\n{ratios.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
