"""The figure of a regularisation path."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pp_stonet.report.style import GREY, blank

_MOST_NAMED = 10


def path_figure(
    values: pd.DataFrame, label: str, importance: pd.DataFrame, held_out: pd.DataFrame
) -> Figure:
    """A regularisation path above its held-out loss. Tables have one row for each lambda."""
    figure = blank(8, 6.5)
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
