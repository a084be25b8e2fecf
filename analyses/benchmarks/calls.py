"""Time each public call in turn, in this one process. `benchmarks.waits` runs it.

Its arguments are a table with the inputs x1 to x3 and the target y, and a folder for the results.
"""

import resource
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import pp_stonet as ps

_PLOTS = "calibration checks diagnostics importance interactions network posterior_predictive"
_PLOTS += " predictions residuals"


def calls(file: Path, folder: Path) -> dict[str, Callable[[], Any]]:
    """By name. Those after `ps.fit` use its fit."""
    table, made = pd.read_csv(file), dict[str, Any]()
    inputs, quiet, saved = table.drop(columns="y"), {"progress": False}, folder / "fit.nc"
    grouped = table.assign(g=table.index % (len(table) // 20), event=table["x3"] < 1)
    of_fit: dict[str, tuple[Any, ...]] = {
        **dict.fromkeys(["summary", "importance", "interactions", "edges", "to_arviz"], ()),
        **dict.fromkeys(["curves", "effect", "slope"], ("x1",)),
        "contrast": ("x1", 0, 1),
        "predict": (inputs,),
        "predict_draws": (inputs[:1000],),
        "log_likelihood": (table[:1000],),
        "quantiles": (inputs[:100], [0.05, 0.5, 0.95]),
        "save": (saved,),
        "report": (folder / "report.html",),
        "conformalize": (table.assign(x1=-table["x1"]),),
    }
    of_plots: dict[str, tuple[Any, ...]] = dict.fromkeys(_PLOTS.split(), ())
    of_plots |= {"curves": ("x1",), "effect": ("x1",), "contrast": ("x1", 0, 1)}

    def fitting(name: str, data: pd.DataFrame, formula: str) -> Callable[[], None]:
        return lambda: made.update({name: ps.fit(data, formula=formula, **quiet)})

    def method(name: str) -> Callable[[], Any]:
        return lambda: getattr(made["net"], name)(*of_fit[name])

    def plot(name: str) -> Callable[[], Any]:
        picture = folder / "plot.png"
        return lambda: getattr(ps.plots, name)(made["net"], *of_plots[name]).savefig(picture)

    return {
        "ps.read_table": lambda: ps.read_table(file),
        "ps.fit": fitting("net", table, "y ~ net(.)"),
        **{f"fit.{name}": method(name) for name in of_fit},
        "fit.predict, Eve's law": lambda: made["net"].predict(inputs, method="eve"),
        "fit.extend": lambda: made["net"].extend(50, **quiet),
        **{f"ps.plots.{name}": plot(name) for name in of_plots},
        "ps.load": lambda: ps.load(saved),
        "ps.fit, mixed": fitting("mixed", grouped, "y ~ x1 + x2 + (1 + x1 | g)"),
        "fit.coefficients": lambda: made["mixed"].coefficients(),
        "model.prior_predictive": lambda: made["mixed"].model.prior_predictive(),
        "ps.fit, survival": fitting("survival", grouped, "Surv(exp(y), event) ~ x1 + x2"),
        "fit.survival": lambda: made["survival"].survival(inputs[:100], [0.5, 1, 2]),
        "ps.kfold": lambda: ps.kfold(table, formula="y ~ x1 + x2", k=5, **quiet),
        "ps.select": lambda: ps.select(table, "y", **quiet),
        "ps.path": lambda: ps.path(table, "y", **quiet),
        "ps.post_stonet": lambda: ps.post_stonet(inputs, table["y"], **quiet),
    }


def main(file: str, folder: str, most: str) -> None:
    warnings.simplefilter("ignore")
    lines = []
    for name, call in list(calls(Path(file), Path(folder)).items())[: int(most)]:
        start = time.perf_counter()
        call()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        lines.append((name, time.perf_counter() - start, peak))
    pd.DataFrame(lines, columns=["call", "seconds", "peak"]).to_csv(Path(folder, "calls.csv"))


if __name__ == "__main__":
    main(*sys.argv[1:])
