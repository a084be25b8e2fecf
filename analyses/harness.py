"""What every analysis shares: its flags, and a results file that makes it resumable."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"
# In place of the default fit, for --quick.
QUICK_FIT: dict[str, Any] = {
    "hidden": (4,),
    "family": "gaussian",
    "penalty": 0.01,
    "chains": 2,
    "draws": 50,
}


def parser_for(description: str | None, *, data: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a tiny run, to check the script")
    parser.add_argument("--out", type=Path, help="the folder for results; a run resumes from it")
    if data:
        parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    return parser


def out_folder(arguments: argparse.Namespace) -> Path:
    """`--out`; by default the committed results, or a scratch folder for a quick run."""
    folder = arguments.out or (Path(tempfile.mkdtemp()) if arguments.quick else RESULTS)
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Results go to {folder}", file=sys.stderr)
    return folder


def run_cases(
    file: Path, cases: Iterable[Mapping[str, Any]], run: Callable[..., Any]
) -> pd.DataFrame:
    """The rows that `run(**case)` gives for each case: a dict, or a frame.

    The file is rewritten after each case, and a case that it already holds is not run again.
    """
    known = _read(file)
    found = []
    for case in cases:
        rows = _matching(known, case)
        if rows.empty:
            result = run(**case)
            rows = pd.DataFrame([result]) if isinstance(result, dict) else result
            rows = rows.assign(**case)[[*case, *rows.columns]]
            known = _read(file)  # another process may have added cases meanwhile
            known = rows if known.empty else pd.concat([known, rows], ignore_index=True)
            partial = file.with_suffix(".partial")
            known.to_csv(partial, index=False, float_format="%.6g")
            partial.replace(file)
            print(f"Done: {dict(case)}", file=sys.stderr)
        found.append(rows)
    return pd.concat(found, ignore_index=True)


@contextmanager
def timed(record: dict[str, Any], name: str) -> Iterator[None]:
    """Put the block's wall seconds, and its CPU seconds over all threads, in `record`."""
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    record[f"{name}_wall"] = time.perf_counter() - wall
    record[f"{name}_cpu"] = time.process_time() - cpu


def compiler_seconds() -> list[float]:
    """A list that gets the duration of each compilation from now on."""
    found: list[float] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: found.extend([seconds] * ("backend_compile" in event))
    )
    return found


def mean_and_se(table: pd.DataFrame, by: list[str], columns: list[str]) -> str:
    """Each column's mean over the rows of a group, with its standard error."""
    groups = table.groupby(by, sort=False)[columns]
    text = groups.mean().map("{:.4g}".format) + groups.sem().map(" ({:.2g})".format)
    return text.assign(runs=groups.size()).to_string()


def coverage(intervals: pd.DataFrame, truth: Any) -> float:
    values = np.asarray(truth)
    return float(((intervals["lower"] <= values) & (values <= intervals["upper"])).mean())


def width(intervals: pd.DataFrame) -> float:
    return float((intervals["upper"] - intervals["lower"]).mean())


def rmse(intervals: pd.DataFrame, truth: Any) -> float:
    return float(np.sqrt(((intervals["mean"] - np.asarray(truth)) ** 2).mean()))


def interval_score(intervals: pd.DataFrame, truth: Any, level: float) -> float:
    """Winkler's score: the width, plus 2 / (1 - level) times any distance outside."""
    values = np.asarray(truth)
    outside = np.maximum(intervals["lower"] - values, values - intervals["upper"]).clip(lower=0)
    return width(intervals) + 2 / (1 - level) * float(outside.mean())


def split(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows: the first fifth of a random order is the test."""
    order = np.random.default_rng(seed).permutation(len(table))
    return table.iloc[order[len(table) // 5 :]], table.iloc[order[: len(table) // 5]]


def _read(file: Path) -> pd.DataFrame:
    return pd.read_csv(file) if file.exists() else pd.DataFrame()


def _matching(known: pd.DataFrame, case: Mapping[str, Any]) -> pd.DataFrame:
    if known.empty:
        return known
    same = [
        np.isclose(known[name], value, rtol=1e-5, atol=0)
        if isinstance(value, float)
        else known[name] == value
        for name, value in case.items()
    ]
    return known[np.all(same, axis=0)]
