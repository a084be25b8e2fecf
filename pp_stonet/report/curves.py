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
from pp_stonet.report.style import BLUE, GREY, MOST_POINTS, PANEL, blank, finished, opacity
from pp_stonet.results.curves import is_time
from pp_stonet.results.plans import Request, make_plan
from pp_stonet.runtime.rows import CENSORING, LINK, TRIALS, evenly, weights_of
from pp_stonet.spec.fitted_model import FittedModel

_MOST_COLOURS, _MOST_PANELS, _PANELS_ACROSS, _MOST_STACKED = 10, 6, 3, 3
_MOST_POINTS, _LEAST_BINS, _MOST_BINS, _ROWS_A_BIN = 3000, 4, 12, 25


class _Line(NamedTuple):
    table: pd.DataFrame  # indexed by the input
    name: str
    colour: str
    rows: np.ndarray  # the numbers of the training rows that belong to it
    dodge: float  # along an axis of levels
    output: int = 0  # the class or the target that it shows


def curves_figure(
    fitted: FittedModel, table: pd.DataFrame, by: Any, training: bool, *, compact: bool = False
) -> Figure:
    """The data are shown if the curves are averages over the `training` rows.

    A `compact` figure is one panel wide, and has all classes in that panel.
    """
    name, outputs = table.index.names[-1], suffixes(table)[:_MOST_PANELS]
    along = table.index.get_level_values(-1).unique()
    in_time = is_time(fitted, name)
    as_levels = not in_time and (bool(fitted.changes.levels_of(name)) or along.dtype.kind == "b")
    lines = _lines(fitted, table, by, training)
    x = None if in_time else _positions(fitted, name, along if as_levels else None)

    title = ", ".join(short_name(x) for x in table.index.names[:-1])
    panels = {
        suffix: [line._replace(output=k) for line in lines] for k, suffix in enumerate(outputs)
    }
    if compact and fitted.target.classes and len(outputs) > 1 and len(lines) == 1:
        title, lines = short_name(fitted.target.name), _by_class(lines[0], outputs)
        panels = {"": lines}
    has_legend = 1 < len(lines) <= _MOST_COLOURS
    if compact:
        panels = dict(list(panels.items())[:_MOST_STACKED])
        across, down = 1, len(panels)
        figure = blank(PANEL[0], PANEL[1] * (0.2 + 0.8 * down) + 0.5 * has_legend)
    else:
        across = min(len(panels), _PANELS_ACROSS)
        down = -(-len(panels) // across)
        figure = blank(3.2 + 3.4 * across, 0.8 + 3.2 * down)

    for k, (suffix, own) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, k + 1)
        for line in own:
            _draw_line(axes, line, as_levels, band=len(lines) <= _MOST_COLOURS or as_levels)
        limits = axes.get_xlim()
        if training:
            most = (MOST_POINTS if compact else _MOST_POINTS) * (table.attrs["of"] == MEAN)
            _draw_data(axes, fitted, own, x, most, as_levels)
        ylabel = measure_title(fitted, table.attrs) + short_name(suffix)
        axes.set(xlabel=short_name(name), ylabel=ylabel, xlim=limits)
        if as_levels:
            tick_levels(axes, along)
        elif isinstance(along, pd.DatetimeIndex):
            tick_dates(axes)
    if has_legend:
        handles = [x for x in figure.axes[0].lines if x.get_gid() == "estimate"]
        names = [line.name for line in lines]
        place: dict[str, Any] = {"loc": "outside right upper"}
        if compact:
            columns = max(50 // (max(map(len, names)) + 6), 1)
            place = {"loc": "outside upper center", "ncols": columns, "fontsize": "small"}
            place |= {"columnspacing": 1, "handlelength": 1.2}
        figure.legend(handles, names, title=title, frameon=False, **place)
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
        own = table.iloc[k * step : (k + 1) * step]
        name = ", ".join(map(_text, own.index[0][:-1])) if names else ""
        colour = f"C{k}" if 1 < count <= _MOST_COLOURS else BLUE
        own = own.set_axis(own.index.get_level_values(-1))
        lines.append(_Line(own, name, colour, np.flatnonzero(owner == k), _dodge(k, count)))
    return lines


def _by_class(line: _Line, suffixes: list[str]) -> list[_Line]:
    return [
        _Line(line.table, short_name(x[1:-1]), f"C{k}", line.rows, _dodge(k, len(suffixes)), k)
        for k, x in enumerate(suffixes)
    ]


def _dodge(k: int, count: int) -> float:
    return 0.7 * ((k + 0.5) / count - 0.5)


def _run_length(index: pd.Index) -> int:
    """How many results each line has."""
    return len(index) // len(index.droplevel(-1).unique()) if index.nlevels > 1 else len(index)


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else short_name(value)


def training_column(fitted: FittedModel, name: str) -> pd.Series:
    return fitted.changes.as_seen(fitted.training_cases([name]))[name]


def _codes(fitted: FittedModel, name: str, values: pd.Index) -> np.ndarray:
    """Each training row's position among some of an input's values, or a negative number."""
    return match_levels(Column(name, training_column(fitted, name)), values.tolist())


def _positions(fitted: FittedModel, name: str, levels: pd.Index | None) -> pd.Series:
    """Where the training rows lie along the horizontal axis, or null."""
    if levels is None:
        return pd.Series(fitted.changes.on_axis(name, training_column(fitted, name)))
    codes = pd.Series(_codes(fitted, name, levels))
    return codes.where(codes >= 0)


def _draw_line(axes: Axes, line: _Line, as_levels: bool, *, band: bool) -> None:
    suffix = suffixes(line.table)[line.output]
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
    axes: Axes, fitted: FittedModel, lines: list[_Line], x: Any, most: int, as_levels: bool
) -> None:
    """At `most` so many responses, or with 0 the inputs alone."""
    owned = [line for line in lines if len(line.rows)]
    everyone = np.arange(len(weights_of(fitted.rows)))
    for line in owned or [lines[0]._replace(colour=GREY, rows=everyone, dodge=0.0)]:
        if x is None:
            times, survival = kaplan_meier(follow_up(fitted), line.rows)
            steps = np.append(min(times[0], follow_up(fitted).start), times), np.append(1, survival)
            axes.step(*steps, where="post", color=line.colour, lw=0.9, alpha=0.8)
            axes.set_title("steps: Kaplan-Meier", fontsize="small")
            continue
        rows = line.rows[x.notna().to_numpy()[line.rows]]
        at = x.to_numpy()[rows] + line.dodge if as_levels else x.to_numpy()[rows]
        if not len(rows) or (as_levels and not most):
            continue
        if not most:
            shown = at[evenly(len(at), MOST_POINTS // len(lines) + 1)]
            height, along = np.full(len(shown), 0.015), axes.get_xaxis_transform()
            axes.plot(shown, height, "|", ms=7, color=line.colour, alpha=0.3, transform=along)
        elif fitted.target.classes:
            _draw_shares(axes, fitted, line, rows, at)
        else:
            _draw_points(axes, fitted, line, rows, at, most, 0.2 * as_levels / len(lines))


def _draw_points(
    axes: Axes, fitted: FittedModel, line: _Line, rows: Any, at: Any, most: int, jitter: float
) -> None:
    """A censored row, whose value is only a bound, is hollow."""
    count, colour = len(weights_of(fitted.rows)), line.colour
    some = evenly(len(rows), max(most * len(rows) // count, 1))
    rows, at = rows[some], at[some]
    y = in_units(fitted.rows[fitted.program.target][rows], fitted.target).reshape(len(rows), -1)
    y = y[:, line.output] / (fitted.rows[TRIALS][rows] if TRIALS in fitted.rows else 1)
    if jitter:
        at = at + np.random.default_rng(0).uniform(-jitter, jitter, len(at))
    exact = fitted.rows.get(CENSORING, np.full(count, EXACT))[rows] == EXACT
    alpha = opacity(min(count, most))
    for own, face in ((exact, colour), (~exact, "none")):
        axes.plot(at[own], y[own], "o", ms=3, mew=0.5, color=colour, mfc=face, alpha=alpha)


def _draw_shares(axes: Axes, fitted: FittedModel, line: _Line, rows: Any, at: Any) -> None:
    """A class's share of the rows at each value, or in bins with equal numbers of rows."""
    code = 1 if len(fitted.target.labels) == 2 else line.output
    weights = weights_of(fitted.rows)[rows]
    hits = weights * (fitted.rows[fitted.program.target][rows] == code)
    frame = pd.DataFrame({"at": at, "hits": hits, "weight": weights})
    bins = frame["at"]
    if bins.nunique() > _MOST_BINS:
        count = np.clip(weights.sum() // _ROWS_A_BIN, _LEAST_BINS, _MOST_BINS)
        bins = np.ceil(bins.rank(pct=True) * count)
    sums = frame.groupby(bins.to_numpy()).agg({"at": "mean", "hits": "sum", "weight": "sum"})
    axes.plot(sums["at"], sums["hits"] / sums["weight"], "o", ms=5, color=line.colour, mfc="none")
    axes.set_title("circles: observed shares", fontsize="small")
