"""Rows in groups: their intraclass correlation, and weights that allow for it."""

import numpy as np


def correlation(residuals: np.ndarray, units: np.ndarray) -> float:
    """The mean product of two residuals (row, output) of one group, over their mean square."""
    sizes = np.bincount(units)
    pairs, squares = sizes @ (sizes - 1), (residuals**2).sum()
    if not pairs or not squares:
        return 0.0
    products = sum((np.bincount(units, column) ** 2).sum() for column in residuals.T) - squares
    return float(np.clip(products / pairs / (squares / len(units)), 0, 1))


def discount(weights: np.ndarray, units: np.ndarray, within: float) -> np.ndarray:
    """The rows' weights over their group's design effect, `1 + (size - 1) correlation`.

    A group's mean then has its true variance: identical repeats count once, and unrelated ones
    count in full.
    """
    sizes = np.bincount(units, weights)[units]
    return weights / (1 + np.maximum(sizes - 1, 0) * within)
