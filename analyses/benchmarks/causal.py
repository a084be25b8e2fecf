"""`treatment=` on tables with known effects, beside stochtree's Bayesian causal forest.

IHDP and ACIC 2016 have real inputs and simulated outcomes. On nhefs and birthwt the references are
the textbooks' regressions. `confounded` has strong confounding by 5 of 50 inputs, and no effect.
"""

import resource
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pp_stonet as ps
from analyses import harness

SETS = {"nhefs": 1, "birthwt": 1, "ihdp": 10, "acic": 10, "confounded": 100}
_REAL = {"nhefs": ("wt82_71", "qsmk"), "birthwt": ("low", "smoke")}
_ENDS = 0.025, 0.975
_SHOWN = ["estimate", "error", "covered", "width", "pehe", "rows_covered", "fit_wall", "gb"]


def confounded(seed: int, rows: int = 400) -> pd.DataFrame:
    """The difference of the arms' means is 1.5 standard deviations of the noise, and all bias."""
    rng = np.random.default_rng([18, seed])
    X = rng.normal(size=(rows, 50))
    shared = (X[:, :3].sum(axis=1) + 1.5 * np.tanh(X[:, 3]) + 1.5 * np.abs(X[:, 4]) - 1.2) / 2
    table = (
        pd.DataFrame(X).add_prefix("x").assign(treated=1 * (rng.random(rows) < expit(2 * shared)))
    )
    return table.assign(y=1.1 * shared + rng.normal(size=rows), mu0=0.0, mu1=0.0)


def load(name: str, number: int, data: Path) -> pd.DataFrame:
    """A table with the columns treated and y, and the true means mu0 and mu1 if they are known."""
    if name == "confounded":
        return confounded(number)
    if name in _REAL:
        renamed = dict(zip(_REAL[name], ("y", "treated"), strict=True))
        return pd.read_csv(data / f"{name}.csv.gz").rename(columns=renamed)
    table = pd.read_csv(data / ("ihdp.csv.gz" if name == "ihdp" else "acic2016_outcomes.csv.gz"))
    table = table[table["set"] == np.unique(table["set"])[number]].drop(columns="set")
    if name == "acic":
        table = table.merge(
            pd.read_csv(data / "acic2016_inputs.csv.gz"), left_on="row", right_index=True
        )
    return table.drop(columns="row", errors="ignore")


def run(table: str, method: str, number: int, data: Path, quick: bool) -> dict[str, Any]:
    whole, found = load(table, number, data), dict[str, Any]()
    given = whole.drop(columns=["mu0", "mu1"], errors="ignore")
    with harness.timed(found, "fit"):
        if method == "bcf":
            from analyses.peers.bcf import effect_draws

            draws = effect_draws(given, number)
        else:
            options = harness.QUICK_FIT if quick else {}
            fit = ps.fit(given, "y", treatment="treated", progress=False, **options)
            draws = fit.contrast("treated", average=False, draws=True).values
            draws = draws.reshape(-1, draws.shape[2])
            found["rhat"] = fit.diagnostics["max_rhat"]["average_effect"]
    lower, upper = np.quantile(draws.mean(axis=1), _ENDS)
    found |= {"estimate": draws.mean(), "lower": lower, "upper": upper, "width": upper - lower}
    found["gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    if "mu0" not in whole:
        return found
    truth, (low, high) = (whole["mu1"] - whole["mu0"]).to_numpy(), np.quantile(draws, _ENDS, axis=0)
    return found | {
        "error": draws.mean() - truth.mean(),
        "covered": float(lower <= truth.mean() <= upper),
        "pehe": np.sqrt(np.mean((draws.mean(axis=0) - truth) ** 2)),
        "rows_covered": np.mean((low <= truth) & (truth <= high)),
    }


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of tables; `confounded` needs none")
    parser.add_argument("--tables", nargs="+", choices=list(SETS), default=list(SETS))
    parser.add_argument("--methods", nargs="+", choices=["ours", "bcf"], default=["ours", "bcf"])
    parser.add_argument("--most", type=int, default=100, help="the most data sets of a table")
    arguments = parser.parse_args(argv)
    tables, methods, most = arguments.tables, arguments.methods, arguments.most
    if arguments.quick:
        tables, methods, most = ["confounded"], ["ours"], 1
    if arguments.data is None and tables != ["confounded"]:
        parser.error("give --data, or --tables confounded")
    cases = [
        {"table": table, "method": method, "number": number}
        for table in tables
        for number in range(min(SETS[table], most))
        for method in methods
        if method == "ours" or table in ("ihdp", "acic")
    ]
    warnings.simplefilter("ignore", UserWarning)
    one = partial(run, data=arguments.data, quick=arguments.quick)
    found = harness.run_cases(harness.out_folder(arguments) / "causal.csv", cases, one)
    print(harness.mean_and_se(found, ["table", "method"], [x for x in _SHOWN if x in found]))


if __name__ == "__main__":
    main()
