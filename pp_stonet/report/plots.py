"""Plots of a fit's results. Each returns a matplotlib figure and leaves pyplot's state alone."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pp_stonet.report.style import BLUE, GREY, RED
from pp_stonet.results.storage import replacing

_MOST_INPUTS = 20
_MOST_NAMED = 10
_FORMATS = ("png", "svg", "pdf", "jpg")


def overview(intervals: pd.DataFrame, observed: pd.Series, importance: pd.DataFrame) -> Figure:
    """Held-out responses against their intervals, beside the inputs' importances."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))

    order = np.argsort(intervals["mean"].to_numpy())
    ranked, y = intervals.iloc[order], observed.to_numpy()[order]
    position = np.arange(len(order))
    inside = (y >= ranked["lower"].to_numpy()) & (y <= ranked["upper"].to_numpy())
    left.vlines(position, ranked["lower"], ranked["upper"], color=BLUE, alpha=0.3, lw=2.5)
    left.plot(position, ranked["mean"], color=BLUE, label="mean, with its interval")
    left.plot(position[inside], y[inside], "k.", label="observed, inside")
    left.plot(position[~inside], y[~inside], "x", color=RED, label="observed, outside")
    left.set(xlabel="held-out rows, by prediction", title=f"{inside.mean():.0%} covered")
    left.set_ylabel(str(observed.name), parse_math=False)
    left.legend(frameon=False)

    top = importance.head(_MOST_INPUTS).iloc[::-1]
    place = np.arange(len(top))
    colours = np.where(top["selected"], BLUE, GREY).tolist()
    right.hlines(place, top["lower"], top["upper"], colors=colours)
    right.scatter(top["importance"], place, c=colours)
    right.set_yticks(place, list(top.index), parse_math=False)
    right.set(xlabel="importance, in the target's units", title="Inputs (blue: selected)")
    return figure


def path_figure(
    values: pd.DataFrame, label: str, importance: pd.DataFrame, held_out: pd.DataFrame
) -> Figure:
    """A regularisation path above its held-out loss. Tables have one row for each lambda."""
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    best = held_out["loss"].idxmin()
    strongest = importance.loc[best].nlargest(_MOST_NAMED)
    draw_path(top, values, list(strongest.index[strongest > 0]))
    top.set_ylabel(label)
    bottom.errorbar(-np.log(held_out.index), held_out["loss"], held_out["loss_se"], color="k")
    bottom.set(xlabel="$-\\log\\lambda$", ylabel="held-out loss")
    # An overfitted end of the path would flatten the rest.
    least, first = held_out["loss"].min(), held_out["loss"].iloc[0]
    if held_out["loss"].max() > least + 3 * (first - least) > least:
        bottom.set_ylim(least - 0.3 * (first - least), least + 2 * (first - least))
    for axes in (top, bottom):
        axes.axvline(-np.log(best), color=GREY, ls=":")
    return figure


def draw_path(axes: Axes, values: pd.DataFrame, named: Sequence[str]) -> None:
    """One line for each column against -log lambda: the `named` in colour, the others grey."""
    x = -np.log(values.index.to_numpy(float))
    others = values.drop(columns=list(named))
    if len(others.columns):
        axes.plot(x, others.to_numpy(), color=GREY, alpha=0.5, lw=0.8)
    lines = [axes.plot(x, values[name], marker=".")[0] for name in named]
    if lines:
        legend = axes.legend(lines, named, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        for text in legend.get_texts():
            text.set_parse_math(False)


def check_format(path: str | os.PathLike[str]) -> str:
    """The picture format that a file's ending names."""
    ending = Path(path).suffix[1:].lower()
    if ending not in _FORMATS:
        raise ValueError(f"End the picture's name {str(path)!r} with .{', .'.join(_FORMATS)}.")
    return ending


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=check_format(path), dpi=110)
