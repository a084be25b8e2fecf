"""Draws of what the mean response does when one input changes, in each row or on average."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro.distributions import Beta
from scipy import sparse

from pp_stonet.encoding.changes import Cases
from pp_stonet.encoding.outputs import in_units
from pp_stonet.explain.blocks import smoothed
from pp_stonet.model import evaluate
from pp_stonet.runtime.rows import TRIALS, Rows, Values, count_rows, take
from pp_stonet.spec.fitted_model import FittedModel

SCALES = ("difference", "ratio", "odds_ratio")
_BLOCK_ROWS = 4096
_MANY_ROWS = 50  # in an average, which then needs few draws of their latents
# Of the encoded columns: well above single precision's errors, and well below a network's bends.
_STEP = 0.01


class Comparison(NamedTuple):
    """Two versions of some rows. Their means are divided by `run`, if they are for a slope."""

    first: Values
    second: Values
    run: np.ndarray | None = None

    @property
    def usable(self) -> np.ndarray:
        return np.ones(count_rows(self.first), bool) if self.run is None else self.run > 0


def between(
    fitted: FittedModel, cases: Cases, name: str, values: Any, doubt: bool = False
) -> Comparison:
    """With `doubt`, rows that a value takes far from the training rows are less certain."""
    first, second = (fitted.changes.to(cases, name, value) for value in values)
    return Comparison(*(_changed(fitted, cases.rows, x, doubt) for x in (first, second)))  # type: ignore[arg-type]


def along(fitted: FittedModel, cases: Cases, name: str) -> Comparison:
    """A central difference, of the same small size in each row's encoded columns."""
    slopes, rows = fitted.changes.direction(cases, name), cases.rows
    flat = np.hstack([x.reshape(len(x), -1) for x in slopes.values()])
    size = np.abs(flat).max(axis=1)
    step = np.where(np.isnan(size), 0, _STEP / np.where(size > 0, size, 1))
    moves = {name: (np.nan_to_num(x).T * step).T for name, x in slopes.items()}
    ends = ({name: rows[name] + sign * x for name, x in moves.items()} for sign in (-1, 1))
    below, above = (_changed(fitted, rows, entries) for entries in ends)
    return Comparison(below, above, 2 * step)


def for_population(fitted: FittedModel, cases: Cases, fixed: Collection[str]) -> Cases:
    """The rows, with a mean over the population of the groups that `fixed` columns leave open."""
    return cases._replace(rows=cases.rows | fitted.changes.over_groups(cases.rows, fixed))


def lacks_expectation(fitted: FittedModel, pair: Comparison, scale: str) -> np.ndarray:
    """The rows whose contrast has no posterior mean, so that the median must stand for it."""
    lacks = partial(fitted.changes.lacks_expectation, ratio=scale != "difference")
    return lacks(pair.first) | lacks(pair.second)


def each_row(
    fitted: FittedModel, draws: Rows, pair: Comparison, scale: str
) -> Iterator[np.ndarray]:
    """The contrasts (draw, row, ...) of one block of rows after another."""
    compare = _comparing(fitted, scale)
    return (compare(*means) for _, means in _means(fitted, draws, pair, evaluate.mean))


def on_average(
    fitted: FittedModel, draws: Rows, pair: Comparison, scale: str, members: Any
) -> np.ndarray:
    """The contrasts (draw, group, ...) of the average means. `members` (group, row) weigh rows."""
    compare = _comparing(fitted, scale)
    members = sparse.csc_array(members * (pair.usable * pair.first.get(TRIALS, 1))[None])
    totals: Any = 0.0
    many = (members != 0).sum(axis=1).min() >= _MANY_ROWS
    mean = evaluate.rough_mean if many and fitted.program.live_sites else evaluate.mean
    for block, means in _means(fitted, draws, pair, mean):
        by_row = np.moveaxis(np.array(means), 2, 0)
        sums = members[:, block] @ by_row.reshape(len(by_row), -1)
        totals = totals + sums.reshape(-1, *by_row.shape[1:])
    with np.errstate(invalid="ignore"):
        return compare(*np.moveaxis((totals.T / members.sum(axis=1)).T, 0, 2))


def _changed(fitted: FittedModel, rows: Rows, entries: Values, doubt: bool = False) -> Values:
    typed = {name: x.astype(rows.get(name, x).dtype) for name, x in entries.items()}
    return fitted.description.completed({**rows, **typed}, fitted if doubt else None)


def _means(
    fitted: FittedModel, draws: Rows, pair: Comparison, mean: evaluate.OneRow
) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """Both versions' means (draw, row, ...) in the target's units, or as a trial's probability."""
    smooth = draws if pair.run is None else smoothed(fitted.description, draws)
    at_chunk = partial(evaluate.on_grid, mean, fitted.program, jax.device_put(smooth))
    count = count_rows(pair.first)
    # A row has one key in both versions, so that its latents cancel.
    keys = np.column_stack([np.arange(count), np.zeros(count)]).astype(np.uint32)
    for start in range(0, count, _BLOCK_ROWS):
        block, found = slice(start, start + _BLOCK_ROWS), []
        divisor = np.ones(len(keys[block])) if pair.run is None else pair.run[block]
        divisor = np.where(divisor > 0, divisor, np.inf)
        for rows in (take(pair.first, block), take(pair.second, block)):
            if TRIALS in rows:
                rows[TRIALS] = np.ones_like(rows[TRIALS])
            means = in_units(evaluate.over_chunks(at_chunk, rows, keys[block], 1), fitted.target)
            found.append(means / divisor.reshape(-1, *[1] * (means.ndim - 2)))
        yield block, found


def _comparing(fitted: FittedModel, scale: str) -> Callable[..., np.ndarray]:
    target, rows = fitted.target, fitted.rows
    if scale == "difference":
        return lambda first, second: second - first
    if scale == "odds_ratio":
        fn = evaluate.response_shape(fitted.program, take(fitted.best_values, 0), rows)
        if not (target.classes or TRIALS in rows or isinstance(fn, Beta)):
            raise ValueError(
                f"An odds ratio compares probabilities, and the mean of {target.name!r} is none. "
                "Use scale='difference' or 'ratio'."
            )
    signed = ValueError(
        f"The mean of {target.name!r} can be 0 or negative, so a ratio has no stable meaning. Use "
        "scale='difference', or a family with a log link, such as 'gamma'."
    )
    y = in_units(rows[fitted.program.target], target)
    if (y < -1e-6 * np.abs(y).max(axis=0)).any():
        raise signed

    def compare(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if (np.minimum(first, second) < 0).any():
            raise signed
        with np.errstate(all="ignore"):
            return second / first * (1 if scale == "ratio" else (1 - first) / (1 - second))

    return compare
