"""The figure of `Fit.curves`: a line and a band for each group, over what was observed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pp_stonet.encoding.outputs import in_units, suffixes
from pp_stonet.explain.measures import RESTRICTED_MEAN, SURVIVAL
from pp_stonet.explain.survival import follow_up, kaplan_meier
from pp_stonet.io.cells import Column, short_name
from pp_stonet.io.levels import match_levels
from pp_stonet.model.censored import EXACT
from pp_stonet.model.summand import MEAN
from pp_stonet.report.effects import tick_dates, tick_levels
from pp_stonet.report.style import BLUE, GREY, blank, finished
from pp_stonet.results.plans import Request, make_plan
from pp_stonet.runtime.rows import CENSORING, LINK, TRIALS, evenly, weights_of
from pp_stonet.spec.fitted_model import FittedModel

_MOST_COLOURS, _MOST_PANELS, _PANELS_ACROSS = 10, 6, 3
_MOST_POINTS, _LEAST_BINS, _MOST_BINS, _ROWS_A_BIN = 3000, 4, 12, 25


class _Line(NamedTuple):
    table: pd.DataFrame  # indexed by the input
    name: str
    colour: str
    rows: np.ndarray  # the numbers of the training rows that belong to it
    dodge: float  # along an axis of levels


def curves_figure(fitted: FittedModel, table: pd.DataFrame, by: Any, training: bool) -> Figure:
    """The data are shown if the curves are averages over the `training` rows."""
    name, outputs = table.index.names[-1], suffixes(table)[:_MOST_PANELS]
    along = table.index.get_level_values(-1).unique()
    in_time = name not in (*fitted.changes.names, *fitted.changes.factors)
    as_levels = not in_time and (bool(fitted.changes.levels_of(name)) or along.dtype.kind == "b")
    lines = _lines(fitted, table, by, training)
    x = None if in_time else _positions(fitted, name, along if as_levels else None)

    across = min(len(outputs), _PANELS_ACROSS)
    down = -(-len(outputs) // across)
    figure = blank(3.2 + 3.4 * across, 0.8 + 3.2 * down)
    for k, suffix in enumerate(outputs):
        axes = figure.add_subplot(down, across, k + 1)
        for line in lines:
            _draw_line(axes, line, suffix, as_levels, band=len(lines) <= _MOST_COLOURS or as_levels)
        limits = axes.get_xlim()
        if training:
            _draw_data(axes, fitted, lines, x, k if table.attrs["of"] == MEAN else None, as_levels)
        ylabel = measure_title(fitted, table.attrs) + short_name(suffix)
        axes.set(xlabel=short_name(name), ylabel=ylabel, xlim=limits)
        if as_levels:
            tick_levels(axes, along)
        elif isinstance(along, pd.DatetimeIndex):
            tick_dates(axes)
    if 1 < len(lines) <= _MOST_COLOURS:
        title = ", ".join(short_name(x) for x in table.index.names[:-1])
        handles = [x for x in figure.axes[0].lines if x.get_gid() == "estimate"]
        names = [line.name for line in lines]
        figure.legend(handles, names, title=title, frameon=False, loc="outside right upper")
    return finished(figure)


def measure_title(fitted: FittedModel, attrs: Mapping[Any, Any]) -> str:
    """What a table of curves or contrasts is of."""
    of, target, name = attrs["of"], fitted.target, short_name(fitted.target.name)
    if of == RESTRICTED_MEAN:
        return f"mean {name} up to {attrs['time']:g}"
    if of == SURVIVAL:
        return f"survival at {attrs['time']:g}" if "time" in attrs else "survival"
    if of != MEAN:
        return "linear predictor" if of == LINK else short_name(of)
    if target.classes and len(target.classes) == 2:
        return f"P({name} = {short_name(target.classes[1])})"
    return (
        "probability"
        if target.classes or TRIALS in fitted.rows
        else "mean"
        if target.parts
        else name
    )


def _lines(fitted: FittedModel, table: pd.DataFrame, by: Any, training: bool) -> list[_Line]:
    """A row belongs to the line of its group. With a second input, it must have that value too."""
    names, step = table.index.names[:-1], _run_length(table.index)
    count, owner = len(table) // step, np.full(len(weights_of(fitted.rows)), -1)
    if training:
        plan = make_plan(fitted, Request(by=by), {}, MEAN)
        groups, rows = plan.members.nonzero()
        owner[rows] = groups * (each := count // len(plan.index))
        if len(names) > (0 if by is None else plan.index.nlevels):
            others = table.index.get_level_values(-2)[: each * step : step]
            codes = _codes(fitted, names[-1], others)
            owner = np.where((codes >= 0).all() & (owner >= 0), owner + codes, -1)
    lines = []
    for k in range(count):
        own = table[k * step : (k + 1) * step]
        name = ", ".join(map(_text, own.index[0][:-1])) if names else ""
        colour = f"C{k}" if 1 < count <= _MOST_COLOURS else BLUE
        own = own.set_axis(own.index.get_level_values(-1))
        dodge = 0.7 * ((k + 0.5) / count - 0.5)
        lines.append(_Line(own, name, colour, np.flatnonzero(owner == k), dodge))
    return lines


def _run_length(index: pd.Index) -> int:
    """How many results each line has."""
    return len(index) // len(index.droplevel(-1).unique()) if index.nlevels > 1 else len(index)


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else short_name(value)


def _seen(fitted: FittedModel, name: str) -> pd.Series:
    return fitted.changes.as_seen(fitted.training_cases([name]))[name]


def _codes(fitted: FittedModel, name: str, values: pd.Index) -> np.ndarray:
    """Each training row's position among some of an input's values, or a negative number."""
    return match_levels(Column(name, _seen(fitted, name)), values.tolist())


def _positions(fitted: FittedModel, name: str, levels: pd.Index | None) -> pd.Series:
    """Where the training rows lie along the horizontal axis, or null."""
    if levels is None:
        return pd.Series(fitted.changes.on_axis(name, _seen(fitted, name)))
    codes = pd.Series(_codes(fitted, name, levels))
    return codes.where(codes >= 0)


def _draw_line(axes: Axes, line: _Line, suffix: str, as_levels: bool, *, band: bool) -> None:
    table = line.table if as_levels else line.table.sort_index()
    mean, lower, upper = (table[x + suffix] for x in ("mean", "lower", "upper"))
    style: dict[str, Any] = {"color": line.colour, "zorder": 3}
    if as_levels or len(table) == 1:
        x = np.arange(len(table)) + line.dodge if as_levels else table.index
        axes.vlines(x, lower, upper, lw=1.5, color="black", zorder=3)
        axes.plot(x, mean, "o", ms=6, mec="black", gid="estimate", **style)
        return
    axes.plot(table.index, mean, lw=1.8 if band else 0.8, gid="estimate", **style)
    if band:
        axes.fill_between(table.index, lower, upper, color=line.colour, alpha=0.2, lw=0)


def _draw_data(
    axes: Axes, fitted: FittedModel, lines: list[_Line], x: Any, output: int | None, as_levels: bool
) -> None:
    """The responses, if the curves are of their mean at this `output`; or else the inputs alone."""
    owned = [line for line in lines if len(line.rows)]
    everyone = np.arange(len(weights_of(fitted.rows)))
    for line in owned or [_Line(lines[0].table, "", GREY, everyone, 0.0)]:
        if x is None:
            times, survival = kaplan_meier(follow_up(fitted), line.rows)
            steps = np.append(min(times[0], 0), times), np.append(1, survival)
            axes.step(*steps, where="post", color=line.colour, lw=0.9, alpha=0.8)
            axes.set_title("steps: Kaplan-Meier", fontsize="small")
            continue
        rows = line.rows[x.notna().to_numpy()[line.rows]]
        at = x.to_numpy()[rows] + line.dodge if as_levels else x.to_numpy()[rows]
        if not len(rows) or (output is None and as_levels):
            continue
        if output is None:
            shown = at[evenly(len(at), _MOST_POINTS // len(lines) + 1)]
            height, along = np.full(len(shown), 0.015), axes.get_xaxis_transform()
            axes.plot(shown, height, "|", ms=7, color=line.colour, alpha=0.3, transform=along)
        elif fitted.target.classes:
            _draw_shares(axes, fitted, line.colour, rows, at, output)
        else:
            _draw_points(axes, fitted, line.colour, rows, at, output, 0.2 * as_levels / len(lines))


def _draw_points(
    axes: Axes, fitted: FittedModel, colour: str, rows: Any, at: Any, output: int, jitter: float
) -> None:
    """A censored row, whose value is only a bound, is hollow."""
    count = len(weights_of(fitted.rows))
    some = evenly(len(rows), max(_MOST_POINTS * len(rows) // count, 1))
    rows, at = rows[some], at[some]
    y = in_units(fitted.rows[fitted.program.target][rows], fitted.target).reshape(len(rows), -1)
    y = y[:, output] / (fitted.rows[TRIALS][rows] if TRIALS in fitted.rows else 1)
    if jitter:
        at = at + np.random.default_rng(0).uniform(-jitter, jitter, len(at))
    exact = fitted.rows.get(CENSORING, np.full(count, EXACT))[rows] == EXACT
    alpha = float(np.clip(8 / np.sqrt(min(count, _MOST_POINTS)), 0.15, 0.5))
    for own, face in ((exact, colour), (~exact, "none")):
        axes.plot(at[own], y[own], "o", ms=3, mew=0.5, color=colour, mfc=face, alpha=alpha)


def _draw_shares(
    axes: Axes, fitted: FittedModel, colour: str, rows: Any, at: Any, output: int
) -> None:
    """A class's share of the rows at each value, or in bins with equal numbers of rows."""
    code = 1 if len(fitted.target.labels) == 2 else output
    weights = weights_of(fitted.rows)[rows]
    hits = weights * (fitted.rows[fitted.program.target][rows] == code)
    frame = pd.DataFrame({"at": at, "hits": hits, "weight": weights})
    bins = frame["at"]
    if bins.nunique() > _MOST_BINS:
        count = np.clip(weights.sum() // _ROWS_A_BIN, _LEAST_BINS, _MOST_BINS)
        bins = np.ceil(bins.rank(pct=True) * count)
    sums = frame.groupby(bins.to_numpy()).agg({"at": "mean", "hits": "sum", "weight": "sum"})
    axes.plot(sums["at"], sums["hits"] / sums["weight"], "o", ms=5, color=colour, mfc="none")
    axes.set_title("circles: observed shares", fontsize="small")
