"""The default fit where methods tend to fail: odd noise, many inputs, no signal, interactions."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from analyses import harness
from analyses.studies import stress_intervals as intervals
from analyses.studies import stress_selection as selection


class Study(NamedTuple):
    run: Callable[..., Any]
    cases: Callable[[int], list[dict[str, Any]]]  # of the number of repeats
    repeats: int
    by: list[str]
    reads_data: bool = False
    conclude: Callable[[pd.DataFrame], str] | None = None


def _grid(**axes: Any) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


STUDIES = {
    "mcycle": Study(intervals.mcycle, lambda n: _grid(seed=range(n)), 1, ["phase"], True),
    "tails": Study(
        intervals.tails,
        lambda n: _grid(seed=range(n), noise=intervals.NOISES),
        3,
        ["noise", "level"],
    ),
    "few_rows": Study(intervals.few_rows, lambda n: _grid(seed=range(n)), 50, ["study"]),
    "riboflavin": Study(
        intervals.riboflavin,
        lambda n: _grid(fold=range(min(n, intervals.FOLDS))),
        intervals.FOLDS,
        ["study"],
        True,
        intervals.pool_folds,
    ),
    "pure_noise": Study(
        intervals.pure_noise,
        lambda n: [{"seed": seed, "posterior": seed < 3} for seed in range(n)],
        20,
        ["study"],
    ),
    "wide": Study(selection.wide, lambda n: _grid(inputs=[1000], seed=range(n)), 20, ["inputs"]),
    "interactions": Study(
        selection.interactions,
        lambda n: _grid(seed=range(n), design=["friedman1", "product"]),
        3,
        ["design"],
    ),
    "shuffled": Study(
        selection.shuffled,
        lambda n: _grid(split=range(n), copies=[False, True]),
        1,
        ["copies"],
        True,
        selection.cost_of_copies,
    ),
}


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of mcycle, riboflavin and concrete")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, help="default: all of them")
    parser.add_argument("--repeats", type=int, help="data sets, splits or folds for each study")
    arguments = parser.parse_args(argv)
    quick = arguments.quick
    names = arguments.studies or (["pure_noise"] if quick else list(STUDIES))
    if not arguments.data and (reading := [name for name in names if STUDIES[name].reads_data]):
        parser.error(f"Real tables are needed for {', '.join(reading)}. Pass --data.")
    folder = harness.out_folder(arguments) / "stress"
    folder.mkdir(exist_ok=True)
    options = {"progress": False, **(harness.QUICK_FIT if quick else {})}
    for name in names:
        study = STUDIES[name]
        run = partial(study.run, *([arguments.data] if study.reads_data else []), options)
        cases = study.cases(arguments.repeats or (1 if quick else study.repeats))
        table = harness.run_cases(folder / f"{name}.csv", cases, run).assign(study=name)
        figures = [c for c in table.select_dtypes("number") if c not in (*cases[0], *study.by)]
        print(f"\n{name}\n{harness.mean_and_se(table, study.by, figures)}")
        if "verdict" in table:
            verdicts = table.drop_duplicates(list(cases[0]))["verdict"].value_counts()
            print(f"Verdicts of the fits with chains: {verdicts.to_dict()}")
        if study.conclude:
            print(study.conclude(table))


if __name__ == "__main__":
    main()
