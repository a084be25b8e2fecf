"""Figures of a fit's predictions against what was observed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binom

from pp_stonet.encoding.outputs import suffixes
from pp_stonet.intervals.scores import class_scores, reliability
from pp_stonet.io.cells import short_name
from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT
from pp_stonet.report.calibration import LEVEL, Calibration, Predictions
from pp_stonet.report.style import BLUE, GREY, RED, blank, finished
from pp_stonet.runtime.rows import evenly

MOST_OUTPUTS = 6
_MOST_ROWS = 200
_BAND = 0.9


def calibration_figure(found: Calibration) -> Figure:
    """Coverage against the stated level; for classes, the reliability diagram."""
    title = f"{found.rows:,} {'held-out rows' if found.held_out else 'rows, each left out'}"
    if found.coverage is None:
        return reliability_figure(
            {title: found.probabilities}, found.codes, found.event, found.cells
        )
    figure = blank(4.3, 3.8)
    axes = figure.subplots()
    axes.plot([40, 100], [40, 100], color=GREY, lw=0.8, ls=":")
    groups = list(found.coverage.groupby("output", sort=False))[:MOST_OUTPUTS]
    for suffix, part in groups:
        level, covered, low, high = 100 * part[["level", "covered", "low", "high"]].to_numpy().T
        errors = np.abs([covered - low, high - covered])
        axes.errorbar(level, covered, errors, marker="o", ms=4, label=short_name(suffix))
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
            side = np.full(len(mean), EXACT) if found.censoring is None else found.censoring
            _draw_numbers(axes, np.array([mean, lower, upper, found.observed[:, k], side]))
            axes.set_ylabel(short_name(target + suffix))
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
    mean, lower, upper, y, side = _ranked(values)
    x, inside = np.arange(len(y)), (side == EXACT) & (y >= lower) & (y <= upper)
    outside = (side == EXACT) & ~inside
    axes.vlines(x, lower, upper, color=BLUE, alpha=0.3, lw=2)
    axes.plot(x, mean, color=BLUE, label=f"mean, with its {LEVEL:.0%} interval")
    axes.plot(x[inside], y[inside], "k.", ms=4, label="observed, inside")
    axes.plot(x[outside], y[outside], "x", color=RED, ms=5, label="observed, outside")
    for marker, words, sides in (("^", "above", (RIGHT, INTERVAL)), ("v", "below", (LEFT,))):
        if (own := np.isin(side, sides)).any():
            label = f"censored: it lies {words}"
            axes.plot(x[own], y[own], marker, color=GREY, mfc="none", ms=4, label=label)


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


def reliability_figure(
    named: Mapping[str, Any], codes: Any, event: str | None = None, cells: Any = None
) -> Figure:
    """One panel for each named set of probabilities, above the number of rows in each bin.

    Probabilities are (row, class), and `codes` number each
    row's true class from 0. A grey bar spans the accuracies that its bin would show nine times in
    ten if the probabilities were right, so that a thin bin's scatter is not read as a fault.
    With `event`, the second of two classes in words, bins are of its probability and not of the
    likeliest class's.
    """
    figure = blank(0.6 + 3.7 * len(named), 4.8)
    grid = figure.subplots(
        2, len(named), sharex=True, sharey="row", height_ratios=(4, 1), squeeze=False
    )
    for (name, probabilities), (top, bottom) in zip(named.items(), grid.T, strict=True):
        bins, scores = (
            x(probabilities, codes, not event, cells) for x in (reliability, class_scores)
        )
        rows, confidence = bins["rows"], bins["confidence"]
        low, high = binom.interval(_BAND, rows, np.minimum(confidence, 1 - 1e-12))
        top.axline((1, 1), slope=1, color=GREY, lw=0.8, ls=":")
        top.vlines(
            confidence, low / rows, high / rows, color=GREY, alpha=0.4, lw=6, label="by chance"
        )
        top.plot(confidence, bins["accuracy"], color=BLUE, marker="o", ms=4, label="observed")
        top.set_title(
            f"{name}\nECE {scores['ece']:.3f} (floor {scores['ece_floor']:.3f}), "
            f"log loss {scores['log_loss']:.3f}",
            fontsize="medium",
            parse_math=False,
        )
        bottom.vlines(confidence, 0.5, rows, color=BLUE, lw=6)
        bottom.set_yscale("log")
        bottom.set_xlabel(f"probability of {event or 'the likeliest class'}", parse_math=False)
    least = 0 if event else min(1 / probabilities.shape[1] for probabilities in named.values())
    grid[0, 0].set(
        xlim=(least - 0.02, 1.02),
        ylim=(-0.02, 1.02),
        ylabel="observed share" if event else "accuracy",
    )
    grid[0, 0].legend(frameon=False, loc="lower right")
    grid[1, 0].set_ylabel("rows")
    return figure
