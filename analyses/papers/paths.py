"""Figures 2 and A1 of the StoNet paper: paths of the StoNet and of the Lasso network."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pp_stonet as ps
from analyses import harness
from analyses.papers.appendix_g import EPOCHS, paper_options
from analyses.simulated import TRUE_INPUTS, simulate
from pp_stonet.report.path import draw_path

PENALTIES = np.geomspace(0.128, 0.001, 8)
TITLES = {"sghmc": "StoNet (Algorithm 2)", "lasso": "Lasso network"}


def run(model: int, trainer: str, epochs: int, quick: bool) -> pd.DataFrame:
    table = simulate(model, 0, rows=1000)[0]
    options = paper_options(model, "single", epochs, quick)
    if trainer == "lasso":
        options["trainer"] = ps.trainers.Lasso(steps=10 * epochs, batch=50, rate=0.001)
    penalties = PENALTIES[3:5] if quick else PENALTIES
    path = ps.path(table[:500], "y", test=table[500:], penalties=penalties, **options)
    return path.gradient.assign(rmse=path.held_out["rmse"]).reset_index()


def gradients(part: pd.DataFrame) -> pd.DataFrame:
    return part.set_index("penalty").filter(regex=r"^x\d+$")


def plot(table: pd.DataFrame, file: Path) -> None:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for (model, trainer), part in table.groupby(["model", "trainer"]):
        axes = panels[model - 8, list(TITLES).index(trainer)]
        draw_path(axes, gradients(part), TRUE_INPUTS)
        axes.set_title(f"Model ({model}): {TITLES[trainer]}")
    figure.supxlabel("$-\\log\\lambda$ (the 15 false inputs are grey)")
    figure.supylabel("average output gradient")
    figure.savefig(file, dpi=100)


def main(argv: list[str] | None = None) -> None:
    arguments = harness.parser_for(__doc__).parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    cases = [
        {"model": model, "trainer": trainer, "epochs": 10 if quick else EPOCHS}
        for model in ([9] if quick else [8, 9])
        for trainer in TITLES
    ]
    table = harness.run_cases(folder / "paths.csv", cases, partial(run, quick=quick))
    for (model, trainer), part in table.groupby(["model", "trainer"]):
        size = gradients(part).abs()
        weakest, strongest = (
            size[TRUE_INPUTS].min(axis=1),
            size.drop(columns=TRUE_INPUTS).max(axis=1),
        )
        at = (weakest - strongest).idxmax()
        print(
            f"Model ({model}), {trainer}: the true inputs lead at {(weakest > strongest).sum()} of "
            f"{len(size)} lambdas; at {at:.3g}, the weakest has {weakest[at]:.3f} and the "
            f"strongest false one {strongest[at]:.3f}. Best test RMSE {part['rmse'].min():.2f}."
        )
    plot(table, folder / "paths.png")


if __name__ == "__main__":
    main()
