"""Table 1 and Figure A2 of the StoNet paper: the coverage of Eve's 95% intervals."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pp_stonet as ps
from analyses import harness
from analyses.papers.appendix_g import EPOCHS, PENALTY, SETTINGS, paper_options
from analyses.simulated import simulate

PUBLISHED = {8: (0.94766, 0.94496, 0.94310), 9: (0.94642, 0.94396, 0.94300)}
SHOWN_ROWS = 20


def intervals(
    model: int, setting: str, epochs: int, seed: int, quick: bool, starts: int = 1
) -> pd.DataFrame:
    """Eve's intervals for 500 test rows, from each run's last iterate on 500 others."""
    table, truth = simulate(model, seed, rows=1000)
    options = paper_options(model, setting, epochs, quick)
    fit = ps.fit(table[:500], "y", penalty=PENALTY[model], chains=starts, draws=0, **options)
    result = fit.predict(table[500:], 0.95, method="eve")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Eve's law under-covers")
        mean = fit.predict(table[500:], 0.95, of="mean", method="eve")
    return result.assign(
        y=table["y"][500:], truth=truth[500:], mean_lower=mean["lower"], mean_upper=mean["upper"]
    )


def scores(
    model: int, setting: str, epochs: int, starts: int, seed: int, quick: bool
) -> dict[str, float]:
    found = intervals(model, setting, epochs, seed, quick, starts)
    return {
        "coverage": harness.coverage(found, found["y"]),
        "width": harness.width(found),
        "mean_coverage": found["truth"].between(found["mean_lower"], found["mean_upper"]).mean(),
        "rmse": harness.rmse(found, found["y"]),
    }


def figure_a2(shown: pd.DataFrame, file: Path) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, shown["model"].nunique(), squeeze=False)[0]
    for axes, (model, rows) in zip(panels, shown.groupby("model"), strict=True):
        x = np.arange(1, len(rows) + 1)
        half = (rows["upper"] - rows["lower"]) / 2
        axes.errorbar(x, rows["mean"], half, fmt="_", capsize=3, label="95% interval")
        axes.plot(x, rows["y"], "k.", label="observed")
        axes.plot(x, rows["truth"], "rx", label="true mean")
        axes.set(title=f"Model ({model})", xlabel="test row", ylabel="y", xticks=x[4::5])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(file, dpi=100)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data-sets", type=int, default=20, help="the paper has 100")
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    models, settings = ([9], ["single"]) if quick else ([8, 9], list(SETTINGS))
    epochs = 10 if quick else EPOCHS

    cells = [(model, setting, 1) for model in models for setting in settings]
    cells += [] if quick else [(9, "half", 2)]  # where a single run overfits most
    cases = [
        {"model": model, "setting": setting, "epochs": epochs, "starts": starts, "seed": seed}
        for seed in range(2 if quick else arguments.data_sets)
        for model, setting, starts in cells
    ]
    table = harness.run_cases(folder / "table1.csv", cases, partial(scores, quick=quick))
    table["published"] = [
        PUBLISHED[model][list(SETTINGS).index(setting)]
        for model, setting in zip(table["model"], table["setting"], strict=True)
    ]
    columns = ["coverage", "width", "mean_coverage", "rmse"]
    print(harness.mean_and_se(table, ["model", "setting", "starts", "published"], columns))

    shown = harness.run_cases(
        folder / "figure_a2.csv",
        [{"model": model, "epochs": epochs} for model in models],
        lambda model, epochs: intervals(model, "single", epochs, 0, quick).head(SHOWN_ROWS),
    )
    figure_a2(shown, folder / "figure_a2.png")


if __name__ == "__main__":
    main()
