"""The default fit on large tables: scores, verdicts, time, and the agreement of two seeds.

Each fit has a process of its own, so its time includes compiling. With `--release`, a folder that
holds version 0.1.0's package is timed in the same way, on each table's first split.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analyses import harness

SPLITS = {"power": 3, "kin8nm": 3, "naval": 3, "protein": 1, "covertype_50k": 1, "adult": 1}
_LEVEL, _MANY_ROWS, _COMPARED_ROWS, _BINS = 0.9, 100_000, 2000, 15
_DIAGNOSTICS = ("rhat_predictions", "rhat_within", "mcse_pooled", "mcse_ends", "loo_coverage")


def _measure(file: str, split: int, rows: int, task: str) -> dict[str, Any]:
    """`task` is "time" alone, "score", "all" with a second seed and many rows, or "quick"."""
    import pp_stonet as ps

    warnings.simplefilter("ignore", UserWarning)
    train, test = harness.split(pd.read_csv(file), split)
    train = train[: rows or None]
    target, options = train.columns[-1], dict(harness.QUICK_FIT if task == "quick" else {})
    if 2 < train[target].nunique() < 10:
        options["family"] = "categorical"  # or classes written as numbers would be a regression
    found: dict[str, Any] = {}
    with harness.timed(found, "fit"):
        fit = ps.fit(train, target, progress=False, **options)
    predicted = fit.predict(test, _LEVEL)
    if "label" in predicted:
        labels = pd.Index(train[target].unique())
        chances = predicted[[f"mean[{label}]" for label in labels]].to_numpy()
        codes = labels.get_indexer(test[target])
        found["log_loss"] = -np.log(chances[np.arange(len(codes)), codes].clip(1e-30)).mean()
        confidence, right = chances.max(axis=1), chances.argmax(axis=1) == codes
        bins = np.ceil(confidence * _BINS).astype(int)  # not by the package, which may be old
        found["ece"] = np.abs(np.bincount(bins, confidence - right)).sum() / len(codes)
    else:
        found["interval_score"] = harness.interval_score(predicted, test[target], _LEVEL)
        found["rmse"] = harness.rmse(predicted, test[target])
        found["coverage"] = harness.coverage(predicted, test[target])
    found |= {key: fit.diagnostics.get(key) for key in ("trusted", *_DIAGNOSTICS, "loo_ece")}
    if task in ("all", "quick") and "label" not in predicted:
        some, ends = test[:_COMPARED_ROWS], predicted[:_COMPARED_ROWS]
        other = ps.fit(train, target, progress=False, seed=1, **options)
        found["between_seeds"] = np.median(_gaps(other.predict(some, _LEVEL), ends))
        found |= many_rows(fit, some, ends, _MANY_ROWS if task == "all" else len(some))
    return found


def many_rows(fit: Any, some: pd.DataFrame, ends: pd.DataFrame, count: int) -> dict[str, float]:
    """The seconds of a first and a second call on `count` rows, and how far the ends move."""
    many, found = some.iloc[np.arange(count) % len(some)].reset_index(drop=True), {}
    for name in ("predict_many", "predict_again"):
        start = time.perf_counter()
        thinned = fit.predict(many, _LEVEL)[: len(some)]
        found[name] = time.perf_counter() - start
    return found | {"thinning_error": _gaps(thinned, ends).mean()}


def _gaps(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """Between the ends of two sets of intervals, over the second's widths."""
    one, other = (x[["lower", "upper"]].to_numpy() for x in (first, second))
    return np.abs(one - other) / np.diff(other)


def run(arguments: Any, table: str, split: int, rows: int, method: str) -> dict[str, Any]:
    settings = {k: x for k, x in os.environ.items() if arguments.quick or "CACHE_DIR" not in k}
    task = "quick" if arguments.quick else "all" if split == rows == 0 else "score"
    paths = [str(Path(__file__).parents[2])]
    if method == "release":
        task, paths = "time", [str(arguments.release.resolve()), *paths]
    file = (arguments.data / f"{table}.csv.gz").resolve()
    code = f"from {__spec__.name} import _measure as m; import json; print(json.dumps("
    code += f"m({str(file)!r}, {split}, {rows}, {task!r}), default=float))"
    settings["PYTHONPATH"] = os.pathsep.join(paths)
    with tempfile.TemporaryDirectory() as empty:  # so that only `paths` offer the package
        text = subprocess.check_output([sys.executable, "-c", code], env=settings, cwd=empty)
    return json.loads(text)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__, data=True)
    parser.add_argument("--tables", nargs="+", default=list(SPLITS))
    parser.add_argument("--splits", type=int, default=3, help="the most splits of a table")
    parser.add_argument("--release", type=Path, help="from `git archive bfd83aa pp_stonet`")
    parser.add_argument("--rows", nargs="+", type=int, default=[0], help="to train on; 0 is all")
    arguments = parser.parse_args(argv)
    cases = [
        {"table": table, "split": split, "rows": rows, "method": method}
        for table in (["wine_red"] if arguments.quick else arguments.tables)
        for split in range(min(SPLITS.get(table, 1), arguments.splits))
        for rows in arguments.rows
        for method in ["ours"] + ["release"] * bool(arguments.release and split == 0)
    ]
    file = harness.out_folder(arguments) / "large.csv"
    found = harness.run_cases(file, cases, partial(run, arguments))
    print(found.to_string(index=False, float_format="{:.4g}".format, na_rep=""))


if __name__ == "__main__":
    main()
