"""Split conformal prediction, with the posterior's intervals and probabilities as its scores.

With n exchangeable held-out rows, a new score is at most their ceil(level (n + 1))-th smallest
with probability at least `level`. For rows in groups, each of n groups has a mass of 1 / (n + 1),
shared among its rows, and the same holds for a row of a new group.
"""

import math

import numpy as np

from pp_stonet.intervals.posterior import Interval

_ROUNDING = 1e-6


def threshold(scores: np.ndarray, mass: np.ndarray, level: float, noun: str) -> np.ndarray:
    """The conformal quantile of scores (row, ...). `mass` is how many units each row counts for."""
    count = mass.sum()
    require_enough(math.floor(count + _ROUNDING), level, noun)
    order = np.argsort(scores, axis=0)
    below = np.cumsum(mass[order], axis=0) < level * (count + 1) - _ROUNDING
    first = np.minimum(below.sum(axis=0, keepdims=True), len(scores) - 1)
    return np.take_along_axis(np.take_along_axis(scores, order, axis=0), first, axis=0)[0]


def require_enough(count: int, level: float, noun: str) -> None:
    needed = math.ceil(level / (1 - level) - _ROUNDING)
    if count < needed:
        raise ValueError(
            f"Too few held-out {noun}: level {level:g} needs at least {needed:,}, and there are "
            f"{count:,}. Conformalize on more, or ask for a level of at most "
            f"{math.floor(1000 * count / (count + 1)) / 1000:g}."
        )


def stretch_needed(interval: Interval, y: np.ndarray, least: float) -> np.ndarray:
    """The factor by which each interval must grow about its median to reach `y`."""
    median, below, above = _half_widths(interval, least)
    return np.maximum((median - y) / below, (y - median) / above)


def stretched(interval: Interval, factor: np.ndarray, least: float) -> Interval:
    """The responses whose score is at most `factor`."""
    median, below, above = _half_widths(interval, least)
    return interval._replace(lower=median - factor * below, upper=median + factor * above)


def likeliest(probabilities: np.ndarray, level: float) -> np.ndarray:
    """The mask (row, class) of the fewest classes that hold `level` of the probability."""
    ranked = -np.sort(-probabilities, axis=1)
    last = (np.cumsum(ranked, axis=1)[:, :-1] < level).sum(axis=1, keepdims=True)
    return probabilities >= np.take_along_axis(ranked, last, axis=1)


def _half_widths(interval: Interval, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    median = np.asarray(interval.median, float)
    below, above = median - interval.lower, interval.upper - median
    return median, np.maximum(below, least), np.maximum(above, least)
