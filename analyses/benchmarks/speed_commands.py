"""What a user waits for: the command from a cold start and from its cache, and further fits."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

import pp_stonet as ps
from analyses import harness
from analyses.benchmarks import contestants
from analyses.simulated import simulate

_QUICK = ["--hidden", "4", "--penalty", "0.01", "--chains", "1", "--draws", "20"]
# A process starts with its parent's peak of memory, so a small one goes between.
_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def measured(arguments: list[Any], **settings: str) -> dict[str, float]:
    """Run Python in a new process, which inherits no compiled code."""
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("COMPILATION_CACHE_DIR")}
    command = [sys.executable, "-c", _BETWEEN, sys.executable, *map(str, arguments)]
    seconds, busy, peak = map(
        float, subprocess.check_output(command, env=inherited | settings).split()
    )
    unit = 1e9 if sys.platform == "darwin" else 1e9 / 1024
    return {"seconds": seconds, "busy_cores": busy / seconds, "peak_gb": peak / unit}


def commands(data: Path | None, quick: bool, table: str) -> pd.DataFrame:
    rows, found = _table(data, table), {}
    with tempfile.TemporaryDirectory() as name:
        small, large, fit, out = (Path(name, x) for x in ("a.csv", "b.csv", "fit.nc", "out.csv"))
        rows.to_csv(small, index=False)
        rows.sample(100 if quick else 100_000, replace=True, random_state=0).to_csv(
            large, index=False
        )
        fitting = ["fit", small, "--target", rows.columns[-1], "--out", fit, "--quiet"]
        fitting += _QUICK * quick
        predicting = ["predict", fit, large, "--out", out]
        for label, arguments in {
            "--help": ["--help"],
            "fit, cold": fitting,
            "fit, cached": fitting,
            "predict, cold": predicting,
            "predict, cached": predicting,
        }.items():
            if not (quick and "cached" in label):
                found[label] = measured(["-m", "pp_stonet", *arguments], XDG_CACHE_HOME=name)
    return pd.DataFrame(found).T.rename_axis("command").reset_index()


def refits(data: Path | None, quick: bool, table: str) -> pd.DataFrame:
    """Fits in one process: the first, one of the same shape, and one with a row fewer."""
    rows, compiled, found = _table(data, table), harness.compiler_seconds(), []
    options = harness.QUICK_FIT if quick else {}
    for label, part in {"first": rows, "again": rows[::-1], "a row fewer": rows[1:]}.items():
        compiled.clear()
        start, busy = time.perf_counter(), time.process_time()
        ps.fit(part, rows.columns[-1], progress=False, **options)
        seconds = time.perf_counter() - start
        found.append((label, seconds, (time.process_time() - busy) / seconds, len(compiled)))
    return pd.DataFrame(found, columns=["fit", "seconds", "busy_cores", "compilations"])


def _table(data: Path | None, name: str) -> pd.DataFrame:
    if name == "simulated":
        return simulate(9, 0, 1599, 11)[0]
    return contestants.read(data, name, contestants.US)
