"""`ps.select` beside LassoCV, knockpy and LassoNet: false discoveries, power and time.

knockpy and lassonet must be installed, unless --methods leaves them out.
"""

import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pp_stonet as ps
from analyses import harness
from analyses.peers.selection import PEERS
from analyses.studies import selection_mice
from analyses.studies.selection_designs import SIMULATED, make

OURS = "pp-stonet"
RATES = 0.1, 0.2
# The data sets of each design: for LassoNet, which is slow, and for the other methods.
DATA_SETS = {
    "linear": (1, 30),
    "model8": (1, 8),
    "product": (1, 8),
    "friedman": (0, 8),
    "classes": (0, 8),
    "blocks": (0, 20),
    "nothing": (2, 30),
    "nothing_classes": (0, 20),
    "protein": (1, 30),
    "protein_nothing": (0, 20),
    "ames": (0, 6),
    "ames_nothing": (0, 3),
    "wide": (0, 1),
}
MICE = "mice_shuffled", "mice_accuracy"
# The first data sets of these designs are run again from another seed.
RERUN = {"linear": 5, "protein": 5}
SHUFFLES = 10
_COLUMNS = ["fdr", "fdr_by_input", "power", "exact", "overlap", "cpu_seconds"]
Found = dict[float, list[list[str]]]  # at each rate, the inputs of each discovery


def discover(method: str, table: pd.DataFrame, seed: int, quick: bool) -> Found:
    if method != OURS:
        chosen = PEERS[method](table, RATES, seed)
        return {rate: [[name] for name in names] for rate, names in chosen.items()}
    options = {"hidden": (4,), "penalty": 0.01} if quick else {}
    result = ps.select(table, "y", seed=seed, progress=False, **options)
    return {rate: result.at(rate).discoveries for rate in RATES}


def score(discoveries: list[list[str]], true: list[str]) -> dict[str, float]:
    """A group is a false discovery if none of its inputs is true; `fdr_by_input` counts each."""
    selected = _flat(discoveries)
    false = sum(set(group).isdisjoint(true) for group in discoveries)
    return {
        "fdr": false / max(len(discoveries), 1),
        "fdr_by_input": len(selected - set(true)) / max(len(selected), 1),
        "power": len(selected & set(true)) / len(true) if true else np.nan,
        "exact": float(selected == set(true)),
    }


def run(design: str, method: str, seed: int, data: Path | None, quick: bool) -> pd.DataFrame:
    table, true = make(design, seed, data)
    start = time.process_time()
    found = discover(method, table, seed, quick)
    seconds = time.process_time() - start
    rows = [{"rate": rate, **score(found[rate], true), "overlap": np.nan} for rate in RATES]
    if method in (OURS, "knockpy") and seed < RERUN.get(design, 0):
        again = discover(method, table, seed + 1000, quick)
        for row, rate in zip(rows, RATES, strict=True):
            first, second = _flat(found[rate]), _flat(again[rate])
            row["overlap"] = len(first & second) / len(first | second) if first | second else np.nan
    return pd.DataFrame(rows).assign(cpu_seconds=seconds)


def cases(designs: list[str], methods: list[str], times: float) -> Iterator[dict[str, Any]]:
    for design in (design for design in designs if design in DATA_SETS):
        for method in methods:
            # Knockoffs for 1,000 inputs are slow to make.
            if (design, method) != ("wide", "knockpy"):
                count = DATA_SETS[design][method != "LassoNet"]
                for seed in range(int(np.ceil(times * count))):
                    yield {"design": design, "method": method, "seed": seed}


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    every_design, every_method = [*DATA_SETS, *MICE], [OURS, *PEERS]
    parser.add_argument("--data", type=Path, help="the folder of protein, ames and mice_protein")
    parser.add_argument("--designs", nargs="+", choices=every_design, default=every_design)
    parser.add_argument("--methods", nargs="+", choices=every_method, default=every_method)
    parser.add_argument("--times", type=float, default=1, help="multiplies the numbers of runs")
    arguments = parser.parse_args(argv)
    designs, methods, times = arguments.designs, arguments.methods, arguments.times
    data, quick = arguments.data, arguments.quick
    if quick:
        designs, methods, times = ["model8"], [OURS, "LassoCV"], 1e-9
    if data is None and not SIMULATED.keys() >= set(designs):
        parser.error(f"give --data, or only these --designs: {' '.join(SIMULATED)}")
    if absent := [m for m in ("knockpy", "LassoNet") if m in methods and not find_spec(m.lower())]:
        parser.error(f"install {' and '.join(absent).lower()}, or choose other --methods")
    folder = harness.out_folder(arguments)

    if todo := list(cases(designs, methods, times)):
        one = partial(run, data=data, quick=quick)
        table = harness.run_cases(folder / "selection.csv", todo, one)
        print(harness.mean_and_se(table, ["design", "rate", "method"], _COLUMNS))
    if "mice_shuffled" in designs and OURS in methods:
        todo = [{"grouped": True, "seed": seed} for seed in range(int(np.ceil(times * SHUFFLES)))]
        todo.append({"grouped": False, "seed": 0})
        one = partial(selection_mice.shuffled, data)
        table = harness.run_cases(folder / "selection_mice_shuffled.csv", todo, one)
        print(harness.mean_and_se(table, ["grouped"], ["found_nothing", "discoveries"]))
    if "mice_accuracy" in designs and (rivals := [m for m in methods if m in (OURS, "LassoNet")]):
        todo = [{"method": m, "fold": fold} for m in rivals for fold in range(selection_mice.FOLDS)]
        one = partial(selection_mice.accuracy, data)
        table = harness.run_cases(folder / "selection_mice_accuracy.csv", todo, one)
        print(harness.mean_and_se(table, ["method", "model"], ["accuracy"]))


def _flat(discoveries: list[list[str]]) -> set[str]:
    return {name for group in discoveries for name in group}


if __name__ == "__main__":
    main()
