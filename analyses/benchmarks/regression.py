"""The default fit beside its peers on real tables: 90% intervals on a held-out fifth of the rows.

Each method has its own results file, so several can run at once, and the summary shows every
method that the folder holds. bde pins its own JAX: run it from an environment of its own.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from analyses import harness, peers
from analyses.benchmarks import comparison, contestants, scoring
from analyses.benchmarks.contestants import US

LEVEL = 0.9
TABLES = ["yacht", "energy", "concrete", "wine_red", "power", "kin8nm", "naval", "protein"]
_SCORES = ["rmse", "log_score", "crps", "coverage", "width", "interval_score"]
_OTHERS = ["worst_by_prediction", "worst_by_width", "fit_wall", "fit_cpu", "predict_wall"]
_COMPILING = (US, "bde", "nuts_bnn")


def run_method(
    method: str, cases: list[tuple[str, int]], folder: Path, arguments: argparse.Namespace
) -> None:
    if method == US:
        fit = partial(contestants.Ours, **(harness.QUICK_FIT if arguments.quick else {}))
    else:
        fit = partial(contestants.Peer, peers.load(method))
    again = arguments.compiled and method in _COMPILING
    if again:
        _keep_compiled_code()
    fitted = set()

    def score(table: str, split: int, method: str) -> dict[str, Any]:
        train, test = harness.split(contestants.read(arguments.data, table, method), split)
        test = test[test.iloc[:, -1].notna()]
        seconds: dict[str, float] = {}
        with harness.timed(seconds, "fit"):
            model = fit(train, LEVEL)
        fitted.add((table, split))
        with harness.timed(seconds, "predict"):
            intervals = model.intervals(test.iloc[:, :-1])
        y = test.iloc[:, -1].to_numpy(float)
        scores = scoring.row_scores(intervals, model.distribution(test), y, LEVEL)
        comparison.save_rows(folder, (table, split, method), test.index, scores)
        mixing = model.mixing(test.iloc[:, :-1]) if method == US else {}
        return scoring.split_scores(intervals, scores, y) | seconds | model.notes | mixing

    def time_again(table: str, split: int, method: str) -> dict[str, float]:
        train, _ = harness.split(contestants.read(arguments.data, table, method), split)
        if (table, split) not in fitted:
            fit(train, LEVEL)
        seconds: dict[str, float] = {}
        with harness.timed(seconds, "fit"):
            fit(train, LEVEL)
        return seconds

    for table, split in cases:
        case = [{"table": table, "split": split, "method": method}]
        harness.run_cases(folder / f"scores_{method}.csv", case, score)
        if again:
            harness.run_cases(folder / f"compiled_{method}.csv", case, time_again)


def _keep_compiled_code() -> None:
    """bde builds new functions for each fit, so only JAX's disk cache spares it compiling."""
    import jax

    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", tempfile.mkdtemp())
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def summary(folder: Path, cases: list[tuple[str, int]], published: Path | None) -> str:
    results = comparison.gather(folder, "scores_*.csv", cases)
    if results.empty:
        return "There are no results for these tables and splits. Name some --methods to run."
    parts = [_means(results, _SCORES + _OTHERS), comparison.against_us(folder, results)]
    ours = results[results["method"] == US]
    if not ours.empty:
        verdicts = ours.groupby("table", sort=False).agg(
            {"rhat": lambda values: " ".join(f"{v:.3f}" for v in values), "verdict": " ".join}
        )
        parts.append(f"Our median R-hat and verdict on each split\n{verdicts.to_string()}")
        parts.append(_means(ours, ["held_out_rhat", "held_out_ess", "draws"]))
    compiled = comparison.gather(folder, "compiled_*.csv", cases)
    if not compiled.empty:
        parts.append(f"Seconds for a second fit\n{_means(compiled, ['fit_wall', 'fit_cpu'])}")
    if published:
        parts.append(comparison.against_published(results, published))
    return "\n\n".join(parts)


def _means(results: pd.DataFrame, columns: list[str]) -> str:
    keys = ["table", "method"]
    groups = results.reindex(columns=keys + columns).groupby(keys, sort=False)
    means = groups[columns].mean().assign(splits=groups.size())
    return means.to_string(float_format="{:.4g}".format, na_rep="")


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__, data=True)
    parser.add_argument(
        "--tables", nargs="+", help="NAME for each NAME.csv.gz, whose last column is the target"
    )
    parser.add_argument(
        "--methods",
        nargs="*",
        default=[US],
        choices=[US, *peers.PEERS],
        help="the methods to run; give none for the summary alone",
    )
    parser.add_argument("--splits", nargs="+", type=int, help="default: 0 1 2, and 0 for protein")
    parser.add_argument(
        "--compiled", action="store_true", help="also time a second fit of the methods that compile"
    )
    parser.add_argument(
        "--published", type=Path, help="a CSV file of table, method, split and interval_score"
    )
    arguments = parser.parse_args(argv)
    if arguments.published and not arguments.published.is_file():
        parser.error(f"There is no {arguments.published}. Check --published.")
    folder = harness.out_folder(arguments) / "benchmark"
    folder.mkdir(exist_ok=True)
    cases = [
        (table, split)
        for table in arguments.tables or (["wine_red"] if arguments.quick else TABLES)
        for split in arguments.splits or range(1 if arguments.quick or table == "protein" else 3)
    ]
    for method in arguments.methods:
        run_method(method, cases, folder, arguments)
    print(summary(folder, cases, arguments.published))


if __name__ == "__main__":
    main()
