"""Plots of a fit's results. Each returns a matplotlib figure and leaves pyplot's state alone."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pp_stonet.results.storage import replacing

_MOST_INPUTS = 20
_BLUE, _RED, _GREY = "#1f6fb2", "#c8401f", "#8a8a8a"


def overview(intervals: pd.DataFrame, observed: pd.Series, importance: pd.DataFrame) -> Figure:
    """Held-out responses against their intervals, beside the inputs' importances."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))

    order = np.argsort(intervals["mean"].to_numpy())
    ranked, y = intervals.iloc[order], observed.to_numpy()[order]
    position = np.arange(len(order))
    inside = (y >= ranked["lower"].to_numpy()) & (y <= ranked["upper"].to_numpy())
    left.vlines(position, ranked["lower"], ranked["upper"], color=_BLUE, alpha=0.3, lw=2.5)
    left.plot(position, ranked["mean"], color=_BLUE, label="mean, with its interval")
    left.plot(position[inside], y[inside], "k.", label="observed, inside")
    left.plot(position[~inside], y[~inside], "x", color=_RED, label="observed, outside")
    left.set(xlabel="held-out rows, by prediction", title=f"{inside.mean():.0%} covered")
    left.set_ylabel(str(observed.name), parse_math=False)
    left.legend(frameon=False)

    top = importance.head(_MOST_INPUTS).iloc[::-1]
    place = np.arange(len(top))
    colours = np.where(top["selected"], _BLUE, _GREY).tolist()
    right.hlines(place, top["lower"], top["upper"], colors=colours)
    right.scatter(top["importance"], place, c=colours)
    right.set_yticks(place, list(top.index), parse_math=False)
    right.set(xlabel="importance, in the target's units", title="Inputs (blue: selected)")
    return figure


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure in the format that its file's ending names, PNG by default."""
    with replacing(path) as temporary:
        figure.savefig(temporary, format=Path(path).suffix[1:] or "png", dpi=130)
