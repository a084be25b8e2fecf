"""What each censored row says of its response, however its ends are written."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_ndtr

from pp_stonet.encoding.arithmetic import Computation
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.scaling import moments
from pp_stonet.encoding.target import check_support, require
from pp_stonet.io.cells import Column
from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT, UNBOUNDED

_EDGES = {"positive": (0.0, np.inf), "unit": (0.0, 1.0)}
# How far the log of a response's spread may be from that of its limits, as a standard deviation.
# It decides only where the likelihood has no maximum.
_LOG_SPREAD_SD = 3.0
_CENTRE_SD = 10.0  # likewise for its centre, in their standard deviations, under delayed entry


class Bounds(NamedTuple):
    """By row. An interval with an open end is censored on that side."""

    values: np.ndarray  # the response, its limit, or its interval's start; NaN if it is missing
    sides: np.ndarray
    upper: np.ndarray  # an interval's end, and in other rows the value
    entry: np.ndarray | None = None  # above which the response is known to lie

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(x if x is None else x[rows] for x in self))  # type: ignore[arg-type]


def as_bounds(lower: Column, upper: Column, sides: np.ndarray, support: str) -> Bounds:
    """The columns hold floats. An end is open if it is missing, infinite or the support's edge."""
    low, high = lower.values.to_numpy(), upper.values.to_numpy()
    least, most = _EDGES.get(support, (-np.inf, np.inf))
    no_start = np.isnan(low) | np.isin(low, (-np.inf, least))
    left, within = sides == LEFT, sides == INTERVAL
    require(
        upper,
        left & ~no_start & (high > low) & np.isfinite(high),
        f"The row is left-censored and has a value of {lower.name!r} too, so its limit is not "
        "clear. Leave one of the two cells empty, or make its status 'interval'.",
    )
    require(
        upper,
        np.isin(sides, (EXACT, RIGHT)) & np.isnan(low) & np.isfinite(high),
        f"The value of a row that is exact or right-censored belongs in {lower.name!r}. Move it "
        "there, or change the status.",
    )
    require(upper, within & (high < low), "An interval must not end below its start.")

    in_upper = within | (left & no_start & ~np.isnan(high))
    end = np.where(in_upper, high, np.where(sides == RIGHT, np.inf, low))
    no_start, no_end = no_start | left, np.isnan(end) | np.isin(end, (np.inf, most))
    censored = (left | within | (sides == RIGHT)) & ~(np.isnan(low) & np.isnan(high))
    kinds = [~censored, no_start & no_end, no_start, no_end, low == end]
    sides = np.select(kinds, [sides, UNBOUNDED, LEFT, RIGHT, EXACT], INTERVAL).astype(np.int32)
    check_support(upper, np.where(in_upper & ~no_end, end, np.nan), support)
    values = np.select([sides == UNBOUNDED, sides == LEFT], [np.nan, end], low)
    return Bounds(values, sides, np.where(sides == INTERVAL, end, values))


def entered(bounds: Bounds, entry: Column, exit_: Column, support: str) -> Bounds:
    """With delayed entry. A row that is censored as it enters allows any value."""
    start, end = entry.values.to_numpy(), exit_.values.to_numpy()
    remedy = "Times count from 0, so an entry must be 0 or more. Move the origin of both times."
    require(entry, (start < 0) & (support == "positive"), remedy)
    require(
        exit_,
        (end < start) | ((end == start) & (bounds.sides == EXACT)),
        f"The exit must come after the entry, {entry.name!r}. Correct such rows or leave them out, "
        "and check the order in Surv(entry, exit, event).",
    )
    sides = np.where((end == start) & (bounds.sides == RIGHT), UNBOUNDED, bounds.sides)
    return bounds._replace(sides=sides.astype(np.int32), entry=start)


def read_ends(columns: Columns, expression: Expression, read: np.ndarray) -> Column:
    """An expression's values, which may be infinite. They are NaN except in the rows `read`."""
    positions = np.arange(len(columns)) if columns.positions is None else columns.positions
    source = _WithInfinities(columns.encoder, columns.frame[read], positions[read])
    computation, values = Computation(source, len(source)), np.full(len(columns), np.nan)
    with np.errstate(all="ignore"):
        values[read] = computation.value(expression.node)
    if expression.columns:
        undefined = np.isnan(values[read]) & ~computation.absent
        remedy = f"There {expression.text} is not a number. Change the formula or the cell."
        require(source.column(expression.columns[0]), undefined, remedy)
    values[np.flatnonzero(read)[computation.absent]] = np.nan
    return Column(expression.text, pd.Series(values, columns.frame.index), columns.positions)


class _WithInfinities(Columns):
    def values(self, name: str) -> np.ndarray:
        cells = self.column(name).values
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        infinite = np.isinf(numbers)
        finite = Columns(self.encoder, cells.mask(infinite).to_frame(name), self.positions)
        return np.where(infinite, numbers, finite.values(name))


def censored_moments(bounds: Bounds, weights: np.ndarray | None) -> tuple[float, float]:
    """The mean and the standard deviation of the normal distribution that fits the rows best.

    Those of the limits would describe the censoring, and not the response.
    """
    if set(np.unique(bounds.sides)) in ({LEFT}, {RIGHT}):
        raise ValueError(
            "Every row is censored on the same side, so the data cannot place the response. "
            "Check that the column marks events with 1."
        )
    centre, scale = moments(bounds.values / 2 + bounds.upper / 2, weights)
    if ((bounds.sides == EXACT).all() and bounds.entry is None) or scale == 0:
        return centre, scale
    counts = np.ones(len(bounds.sides)) if weights is None else weights
    low, high = ((ends - centre) / scale for ends in (bounds.values, bounds.upper))
    exact = (bounds.sides == EXACT) | ((bounds.sides == INTERVAL) & np.isclose(low, high))
    starts = np.where(bounds.sides == LEFT, -np.inf, low)[~exact]
    ends = np.where(bounds.sides == RIGHT, np.inf, high)[~exact]

    def loss(point: np.ndarray) -> float:
        mean, log_sd = point
        z, start, end = ((x - mean) / np.exp(log_sd) for x in (low[exact], starts, ends))
        # Of an interval and its mirror image, the lower has the smaller tails.
        outer, inner = log_ndtr(np.minimum(end, -start)), log_ndtr(np.minimum(start, -end))
        between = outer + np.log(-np.expm1(inner - outer))
        fit = counts[~exact] @ between - counts[exact] @ (z**2 / 2 + log_sd)
        if bounds.entry is not None:
            fit -= counts @ log_ndtr((mean - (bounds.entry - centre) / scale) / np.exp(log_sd))
            fit -= (mean / _CENTRE_SD) ** 2 / 2
        return (log_sd / _LOG_SPREAD_SD) ** 2 / 2 - fit

    options = {"initial_simplex": [[0, 0], [1, 0], [0, 1]], "xatol": 0.01, "fatol": np.inf}
    mean, log_sd = minimize(loss, [0, 0], method="Nelder-Mead", options=options).x
    return float(centre + scale * mean), float(scale * np.exp(log_sd))
