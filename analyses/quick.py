"""Run every analysis in its quick form, in one process, so that they share their compiled code.

Analyses that read tables get small made-up ones. `benchmarks.gpu` changes the route that JAX
takes for a whole process, so it needs one of its own.
"""

import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import pandas as pd

from analyses.simulated import simulate

WITHOUT_DATA = (
    "guides --pages arviz own-model",
    "papers.table1",
    "papers.table2",
    "papers.table3",
    "papers.paths",
    "papers.lemma1",
    "papers.theorem1",
    "papers.iro",
    "papers.sieve",
    "studies.recovery",
    "studies.sbc",
    "studies.stress",
    "studies.selection",
    "studies.sentiment",
    "studies.intercepts",
    "studies.against_exact",
    "studies.families",
    "studies.checks",
    "studies.shapes",
    "studies.latents",
    "studies.distributional",
    "studies.mixed --studies coverage",
    "benchmarks.speed",
    "benchmarks.waits",
    "benchmarks.post_speed",
    "benchmarks.causal",
)
WITH_DATA = (
    "benchmarks.regression",
    "benchmarks.classes",
    "benchmarks.convergence",
    "benchmarks.large",
    "papers.covertype",
)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table = simulate(8, 0, rows=625)[0]
        table.to_csv(Path(scratch, "wine_red.csv.gz"), index=False)
        classes = table.assign(y=pd.qcut(table["y"], 3, labels=False))
        classes.to_csv(Path(scratch, "covertype_50k.csv.gz"), index=False)
        for command in (*WITHOUT_DATA, *WITH_DATA):
            (name, *flags), start = command.split(), time.perf_counter()
            flags += ["--data", scratch] * (command in WITH_DATA)
            import_module(f"analyses.{name}").main([*flags, "--quick", "--out", f"{scratch}/out"])
            print(f"Ran {name} in {time.perf_counter() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
