"""Whether neighbouring rows' residuals are alike, as they are in a time series."""

import numpy as np
import scipy

from pp_stonet.model import evaluate
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import Rows, count_rows, evenly, take

# A caution needs a correlation of this size, and one that chance would not give (p < 0.001).
_LEAST, _Z = 0.2, 3.1
_MOST_ROWS, _MOST_DRAWS = 2048, 50


def in_a_run(program: Program, draws: Rows, rows: Rows) -> float | None:
    """`serial_correlation` in the middle rows of a table that is too large to leave each out."""
    start = max(count_rows(rows) - _MOST_ROWS, 0) // 2
    run = take(rows, slice(start, start + _MOST_ROWS))
    some = take(draws, evenly(count_rows(draws), _MOST_DRAWS))
    means = evaluate.evaluate(evaluate.rough_mean, program, some, run)
    return serial_correlation(means, run[program.target], np.full(means.shape[:2], 1 / len(means)))


def serial_correlation(means: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float | None:
    """Spearman's, at lag 1, of the residuals from `means` (draw, row) under `weights`.

    Of several targets it is the largest. Rows that are sorted by the response have none.
    """
    if means.shape[1:] != y.shape:
        return None
    found, y = [], y.reshape(len(y), -1).astype(float)
    expected = np.einsum("dr,dr...->r...", weights, means).reshape(y.shape)
    for own, residual in zip(y.T, (y - expected).T, strict=True):
        steps, ranks = np.diff(own), scipy.stats.rankdata(residual) - (len(y) + 1) / 2
        if (steps > 0).any() and (steps < 0).any() and np.isfinite(ranks).all() and ranks.any():
            found.append(float(ranks[1:] @ ranks[:-1] / (ranks @ ranks)))
    return max(found, default=None)


def order_caution(correlation: float | None, rows: int, if_grouped: str) -> list[str]:
    if correlation is None or correlation < max(_LEAST, _Z / np.sqrt(rows)):
        return []
    return [
        f"Neighbouring rows' residuals are correlated ({correlation:.2f}), so the rows are not "
        "independent, unless they were sorted. Intervals are then too narrow, and false inputs are "
        "selected. For rows in time order, fit differences or add lags, and test on later rows; "
        f"for rows in groups, {if_grouped}."
    ]
