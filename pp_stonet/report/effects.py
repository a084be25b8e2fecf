"""Figures of what the inputs do: importances, effects and interactions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from pp_stonet.encoding.outputs import suffixes
from pp_stonet.io.cells import short_name
from pp_stonet.report.style import BLUE, GREY, blank, finished
from pp_stonet.runtime.rows import evenly

MOST_BARS = 20
_MOST_CURVES = 6
_MOST_TICKS = 20
# An end of the grid that lies this many times the rest's range away would flatten the curve.
_FAR = 10


def importance_figure(table: pd.DataFrame, units: str) -> Figure:
    top = table.head(MOST_BARS)
    names = [short_name(".".join(key) if isinstance(key, tuple) else key) for key in top.index]
    colours = np.where(top["selected"], BLUE, GREY).tolist()
    figure = _ranking(top, "importance", names, colours, units)
    of = f"The first {len(top)} of {len(table):,} inputs" if len(top) < len(table) else "Inputs"
    figure.axes[0].set_title(f"{of} (blue: selected)", fontsize="medium")
    return finished(figure)


def interaction_figure(table: pd.DataFrame, units: str) -> Figure:
    top = table.dropna().head(MOST_BARS // 2)
    names = [f"{short_name(key[-2])} × {short_name(key[-1])}" for key in top.index]
    return finished(_ranking(top, "strength", names, [BLUE] * len(top), units))


def effect_figure(table: pd.DataFrame, units: str) -> Figure:
    """A table from `Fit.effect`: curves with their bands, or for a pair a map."""
    spans = {suffix: np.ptp(table[f"mean{suffix}"].to_numpy()) for suffix in suffixes(table)}
    largest = sorted(spans, key=lambda suffix: -spans[suffix])
    if units == "probability" and len(spans) == 2:
        largest = list(spans)[1:]  # the other class mirrors it
    if isinstance(table.index, pd.MultiIndex):
        return finished(_pair(table, largest[0], units))
    shown = [suffix for suffix in spans if suffix in largest[:_MOST_CURVES]]
    figure = blank(4.3, 3.2 + 0.2 * len(shown) * (shown != [""]))
    axes = figure.subplots()
    axes.set(xlabel=short_name(table.index.name), ylabel=f"effect on {units}")
    ordered = table.index.dtype.kind in "fM" and len(table) > 2
    (_draw_curves if ordered else _draw_levels)(axes, table, shown)
    axes.axhline(0, color=GREY, lw=0.8, ls=":")
    if shown != [""]:
        figure.legend(frameon=False, loc="outside upper center", ncols=2, fontsize="small")
    return finished(figure)


def _ranking(
    table: pd.DataFrame, column: str, names: list[str], colours: list[str], units: str
) -> Figure:
    figure = blank(7, 1.1 + 0.24 * len(table))
    axes, place = figure.subplots(), np.arange(len(table))
    if "lower" in table:
        axes.hlines(place, table["lower"], table["upper"], colors=colours)
    axes.scatter(table[column], place, c=colours, s=22, clip_on=False)
    axes.set_yticks(place, names)
    axes.set(xlabel=f"{column}, in {units}", xlim=(0, None), ylim=(len(table) - 0.4, -0.6))
    return figure


def _draw_curves(axes: Axes, table: pd.DataFrame, shown: list[str]) -> None:
    at = table.index.to_numpy().astype(float)
    if len(at) > 5:
        near = np.abs(at - np.median(at)) <= _FAR * (at[-2] - at[1])
        if not near.all():
            axes.set_title("extreme outliers are not shown", fontsize="small")
        table = table[near]
    for k, suffix in enumerate(shown):
        x, colour = table.index.to_numpy(), f"C{k}"
        axes.plot(
            x, table[f"mean{suffix}"], ".-", ms=4, color=colour, label=short_name(suffix[1:-1])
        )
        if f"lower{suffix}" in table:
            band = table[f"lower{suffix}"], table[f"upper{suffix}"]
            axes.fill_between(x, *band, color=colour, alpha=0.2, lw=0)
    if isinstance(table.index, pd.DatetimeIndex):
        tick_dates(axes)


def tick_dates(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def tick_levels(axes: Axes, levels: pd.Index) -> None:
    """Names for the positions 0, 1 and so on."""
    axes.set_xlim(-0.5, len(levels) - 0.5)
    place = evenly(len(levels), _MOST_TICKS)
    names = _tick_names(levels[place])
    if max(map(len, names)) * len(names) > 36:
        axes.set_xticks(place, names, rotation=30 + 2 * len(names), ha="right", fontsize="x-small")
    else:
        axes.set_xticks(place, names)


def _draw_levels(axes: Axes, table: pd.DataFrame, shown: list[str]) -> None:
    if len(table) > _MOST_TICKS:
        size = table[[f"mean{suffix}" for suffix in shown]].abs().max(axis=1).to_numpy()
        axes.set_title(f"the {_MOST_TICKS} largest of {len(table):,} levels", fontsize="small")
        table = table.iloc[np.sort(np.argsort(-size)[:_MOST_TICKS])]
    place = np.arange(len(table))
    for k, suffix in enumerate(shown):
        x, colour = place + 0.1 * (k - (len(shown) - 1) / 2), f"C{k}"
        axes.plot(
            x, table[f"mean{suffix}"], "o", ms=4, color=colour, label=short_name(suffix[1:-1])
        )
        if f"lower{suffix}" in table:
            axes.vlines(x, table[f"lower{suffix}"], table[f"upper{suffix}"], color=colour)
    tick_levels(axes, table.index)


def _pair(table: pd.DataFrame, suffix: str, units: str) -> Figure:
    """One cell for each grid point, so that every part of the map holds about as many rows."""
    figure = blank(6.4, 4.6)
    axes = figure.subplots()
    levels, codes = table.index.levels, table.index.codes
    surface = np.full([len(level) for level in levels], np.nan)
    surface[*codes] = table[f"mean{suffix}"]
    most = np.nanmax(np.abs(surface)) or 1.0
    edges = (np.arange(len(level) + 1) - 0.5 for level in levels)
    mesh = axes.pcolormesh(*edges, surface.T, cmap="RdBu", vmin=-most, vmax=most, rasterized=True)
    axes.set_facecolor("#c8c8c8")
    figure.colorbar(mesh, label=f"joint effect on {units}{short_name(suffix)}")
    if f"lower{suffix}" in table:
        clear = ((table[f"lower{suffix}"] > 0) | (table[f"upper{suffix}"] < 0)).to_numpy()
        axes.plot(codes[0][clear], codes[1][clear], "k.", ms=2)
        axes.set_title("dots: the band excludes 0; grey: no rows near", fontsize="small")
    for axis, level in zip((axes.xaxis, axes.yaxis), levels, strict=True):
        ticks = evenly(len(level), 6 if level.dtype.kind in "fM" else _MOST_TICKS)
        axis.set_ticks(ticks, _tick_names(level[ticks]), fontsize="small")
        axis.set_label_text(short_name(level.name))
    if levels[0].dtype.kind != "f":
        for text in axes.get_xticklabels():
            text.set(rotation=30, horizontalalignment="right")
    return figure


def _tick_names(values: pd.Index) -> list[str]:
    if values.dtype.kind != "f":
        return [short_name(value) for value in values.astype(str)]
    for digits in range(3, 17):
        names = [f"{float(f'{value:.{digits}g}'):.12g}" for value in values]
        if len(set(names)) == len(names):
            break
    return names
