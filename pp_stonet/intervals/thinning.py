"""A few of the draws that give many rows nearly the intervals for observations that all do.

To first order, a draw moves an end q of a row's interval by (F(q) - its own F(q)) / f(q), where F
and f are the pooled distribution function and density. Herding (Chen, Welling and Smola, 2010) adds
the draw that brings the sum of those moves nearest to 0, on some rows. Others say when to stop.
"""

from typing import Any

import numpy as np

from pp_stonet.model.program import Program
from pp_stonet.posterior.pointwise import pointwise
from pp_stonet.runtime.rows import EXTRAPOLATION, Rows, count_rows, evenly, take

_MANY_ROWS, _PROBED_ROWS = 20_000, 1024
_UNIT = 16  # draws, so that similar calls share compiled code
_MOST_MOVED = 0.009  # the mean change of an end, over the width


def enough_draws(
    program: Program, draws: Rows, rows: Rows, like: np.ndarray, level: float, seed: int
) -> Rows:
    """`like` holds responses of the training rows. A discrete response keeps every draw."""
    if count_rows(rows) < _MANY_ROWS or like.dtype.kind != "f":
        return draws
    probe = take(rows, evenly(count_rows(rows), _PROBED_ROWS))
    probe.pop(EXTRAPOLATION, None)

    def at(y: np.ndarray, turn: int) -> Any:
        return pointwise(
            program, draws, probe | {program.target: y.astype(like.dtype)}, seed + turn
        )

    first, tail = at(like[np.arange(_PROBED_ROWS) % len(like)], 0), (1 - level) / 2
    if first.cdf is None:
        return draws
    ends = np.quantile(first.replicate, [tail, 1 - tail], axis=0)
    at_ends = [at(end, turn) for turn, end in enumerate(ends, 1)]
    # Between narrow components the density means nothing, so 1 / f is a secant of the quantiles.
    sample = np.concatenate([x.replicate for x in (first, *at_ends)])
    around = np.add.outer([tail, 1 - tail], [-tail / 2, tail / 2])
    with np.errstate(all="ignore"):
        slopes = np.ptp(np.quantile(sample, around, axis=0), axis=1) / tail / (ends[1] - ends[0])
    moves = np.stack([(x.cdf - x.cdf.mean(0)) * s for x, s in zip(at_ends, slopes, strict=True)], 2)
    if not np.isfinite(moves).all():
        return draws
    checked = np.arange(_PROBED_ROWS) % 4 == 0
    order = _herded(moves[:, ~checked].reshape(len(moves), -1))
    for size in range(2 * _UNIT, len(order), _UNIT):
        if np.abs(moves[order[:size]][:, checked].mean(axis=0)).mean() < _MOST_MOVED:
            return take(draws, np.sort(order[:size]))
    return draws


def _herded(points: np.ndarray) -> np.ndarray:
    """An order of centred points (point, axis) whose running sums stay small."""
    products = points @ points.T
    growth, order = np.diag(products).copy(), []
    for _ in points:
        order.append(best := int(np.argmin(growth)))
        growth += 2 * products[best]
        growth[best] = np.inf
    return np.array(order)
