"""How strongly two inputs interact."""

from collections.abc import Sequence

import numpy as np

from pp_stonet.selection.effects import Axis, Predict, accumulated, interpolation

# A ranking visits many pairs, so each gets a coarse grid and few rows.
POINTS = 8
_MOST_ROWS = 256


def strength(predict: Predict, X: np.ndarray, pair: Sequence[Axis], jitter: bool) -> np.ndarray:
    """The root mean square, over the rows and outputs, of a pair's accumulated effect: (draw,).

    It is 0 if the prediction is a sum of a term without one input and a term without the other.
    For `c a b` with independent inputs it is `|c| sd(a) sd(b)`.
    """
    effect = accumulated(predict, X, pair, _MOST_ROWS, jitter)
    weights = interpolation(pair)
    moments = weights.T @ weights / weights.shape[0]
    by_point = effect.reshape(len(effect), weights.shape[1], -1).swapaxes(0, 1)
    flat = by_point.reshape(len(by_point), -1)
    squares = (flat * (moments @ flat)).sum(axis=0).reshape(by_point.shape[1:])
    return np.sqrt(np.maximum(squares.mean(axis=1), 0))
