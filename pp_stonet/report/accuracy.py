"""Figures of a fit's predictions against what was observed."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pp_stonet.model.rows import evenly
from pp_stonet.report.evidence import LEVEL, Calibration, Predictions, suffixes
from pp_stonet.report.reliability import reliability_figure
from pp_stonet.report.style import BLUE, GREY, RED, blank, finished, label

MOST_OUTPUTS = 6
_MOST_ROWS = 200


def calibration_figure(found: Calibration) -> Figure:
    """Coverage against the stated level; for classes, the reliability diagram."""
    title = f"{found.rows:,} {'held-out rows' if found.held_out else 'rows, each left out'}"
    if found.coverage is None:
        return reliability_figure({title: found.probabilities}, found.codes)
    figure = blank(4.3, 3.8)
    axes = figure.subplots()
    axes.plot([40, 100], [40, 100], color=GREY, lw=0.8, ls=":")
    groups = list(found.coverage.groupby("output", sort=False))[:MOST_OUTPUTS]
    for suffix, part in groups:
        level, covered, low, high = 100 * part[["level", "covered", "low", "high"]].to_numpy().T
        errors = np.abs([covered - low, high - covered])
        axes.errorbar(level, covered, errors, marker="o", ms=4, label=label(suffix))
    if len(groups) > 1:
        axes.legend(frameon=False)
    axes.set(xlabel="stated level (%)", ylabel="rows covered (%)", title=title)
    return finished(figure)


def predictions_figure(found: Predictions, target: str) -> Figure:
    """Rows in the order of their predictions, each with its interval and what was observed."""
    outputs = suffixes(found.table)[:MOST_OUTPUTS] if found.observed.ndim > 1 else [""]
    figure = blank(8.6, 0.6 + 3 * len(outputs))
    panels = figure.subplots(len(outputs), squeeze=False)[:, 0]
    for k, (axes, suffix) in enumerate(zip(panels, outputs, strict=True)):
        if found.observed.ndim == 1:
            _draw_classes(axes, found.table, found.observed)
        else:
            mean, lower, upper = (found.table[n + suffix] for n in ("mean", "lower", "upper"))
            _draw_numbers(axes, np.array([mean, lower, upper, found.observed[:, k]]))
            axes.set_ylabel(label(target + suffix))
        axes.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    count = len(found.table)
    shown = f"{_MOST_ROWS} of {count:,}" if count > _MOST_ROWS else str(count)
    kind = "held-out" if found.held_out else "training"
    panels[-1].set_xlabel(f"{shown} {kind} rows, in the order of their predictions")
    return finished(figure)


def _ranked(values: np.ndarray) -> np.ndarray:
    """Evenly spaced columns of `values`, in the order of its first row."""
    order = np.argsort(values[0], kind="stable")
    return values[:, order[evenly(len(order), _MOST_ROWS)]]


def _draw_numbers(axes: Axes, values: np.ndarray) -> None:
    mean, lower, upper, y = _ranked(values)
    x, inside = np.arange(len(y)), (y >= lower) & (y <= upper)
    axes.vlines(x, lower, upper, color=BLUE, alpha=0.3, lw=2)
    axes.plot(x, mean, color=BLUE, label=f"mean, with its {LEVEL:.0%} interval")
    axes.plot(x[inside], y[inside], "k.", ms=4, label="observed, inside")
    axes.plot(x[~inside], y[~inside], "x", color=RED, ms=5, label="observed, outside")


def _draw_classes(axes: Axes, table: pd.DataFrame, codes: np.ndarray) -> None:
    ends = np.array(
        [table[[name + s for s in suffixes(table)]] for name in ("mean", "lower", "upper")]
    )
    likeliest = ends[0].argmax(axis=1)
    own = ends[:, np.arange(len(codes)), likeliest]
    mean, lower, upper, right = _ranked(np.vstack([own, likeliest == codes]))
    x, wrong = np.arange(len(mean)), right == 0
    axes.vlines(x, lower, upper, color=BLUE, alpha=0.3, lw=2, label=f"{LEVEL:.0%} interval")
    axes.plot(x[~wrong], mean[~wrong], "k.", ms=4, label="right")
    axes.plot(x[wrong], mean[wrong], "x", color=RED, ms=5, label="wrong")
    axes.set(ylabel="probability of the likeliest class", ylim=(0, 1.02))
