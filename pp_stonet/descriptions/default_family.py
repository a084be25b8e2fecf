"""The family that a target gets if the user names none."""

import numpy as np

from pp_stonet.encoding.preparation import Prepared
from pp_stonet.io import limits
from pp_stonet.io.cells import Column
from pp_stonet.io.numerals import read_numbers
from pp_stonet.runtime.rows import LARGE_TABLE, WEIGHT, observations

_TIED_SHARE, _TIED_SHARE_IF_COARSE, _LEAST_REPEATS = 0.15, 0.05, 4
_MANY_ZEROS = _FEW_ONES = 0.05
_NEAR_ZERO = 2.5  # standard deviations, within which normal noise would often pass it
_LEAST_DISPERSION = 0.7  # a variance over a mean; ratings have much less than counts
_MOST_ROWS = 5000
REASONS = {
    "negbinomial": "holds counts near 0",
    "zero_inflated_negbinomial": "holds counts, with many zeros that stand apart from the rest",
    "hurdle_gamma": "holds amounts, of which many are 0",
}


def family_for_support(table: Prepared) -> str | None:
    """One of `REASONS`, for a target that was read as numbers and is bounded by 0."""
    target, weights = table.target, table.weights
    if target.classes or target.parts or target.support != "real":
        return None
    y = read_numbers(Column(target.name, table.given["target"]), target.unit)
    if y.min() != 0 or len(np.unique(y)) < 3:
        return None
    zeros, ones, mean = (np.average(x, weights=weights) for x in (y == 0, y == 1, y))
    if (y % 1 > 0).any() or y.max() > limits.MAX_COUNT:
        return "hurdle_gamma" if zeros >= _MANY_ZEROS else None
    if zeros >= _MANY_ZEROS and ones < _FEW_ONES * (1 - zeros) and zeros > 3 * ones:
        return "zero_inflated_negbinomial"
    near = mean**2 < _NEAR_ZERO**2 * np.average((y - mean) ** 2, weights=weights)
    rows = observations({"y": y} if weights is None else {WEIGHT: weights}, _MOST_ROWS)
    dispersed = near and _unexplained(table.X, y, rows) >= _LEAST_DISPERSION * mean
    return "negbinomial" if dispersed else None


def holds_counts(table: Prepared) -> bool:
    target = table.target
    if target.classes or target.parts or target.support != "real":
        return False
    y = read_numbers(Column(target.name, table.given["target"]), target.unit)
    return bool(((y >= 0) & (y <= limits.MAX_COUNT) & (y % 1 == 0)).all())


def default_family(table: Prepared) -> str:
    """For classes, or for numbers on the whole line."""
    if table.target.classes:
        return "bernoulli" if len(table.target.classes) == 2 else "categorical"
    columns = table.y.reshape(len(table.y), -1).T
    wide = len(table.inputs.names) > len(table.y)
    plain = wide or any(is_tied(y, table.weights) for y in columns)
    return "gaussian" if plain else "mixture" if len(table.y) > LARGE_TABLE else "adaptive"


def is_tied(y: np.ndarray, weights: np.ndarray | None = None) -> bool:
    """Whether noise that adapts would collapse onto a value that many rows share, such as 0."""
    counts = np.bincount(np.unique(y, return_inverse=True)[1], weights)
    coarse = len(counts) <= counts.sum() / _LEAST_REPEATS
    return counts.max() > max((_TIED_SHARE_IF_COARSE if coarse else _TIED_SHARE) * counts.sum(), 4)


def _unexplained(X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> float:
    """The residual variance of least squares, on as many columns as the rows can bear."""
    design = np.column_stack([np.ones(len(rows)), X[rows, : len(rows) // 4]])
    solved, _, rank, _ = np.linalg.lstsq(design, y[rows])
    return float(((y[rows] - design @ solved) ** 2).sum() / (len(rows) - rank))
