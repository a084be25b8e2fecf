"""Rows that belong together: folds that keep them whole, and how much they tell apart."""

import numpy as np

from pp_stonet.model.rows import WEIGHT, Rows, count_rows

_LEAST_CELLS = 10


def make_folds(units: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The row numbers of up to `count` folds. `units` numbers each row's group from 0."""
    order = rng.permutation(units.max() + 1)
    rows = np.argsort(np.argsort(order)[units], kind="stable")
    ends = np.cumsum(np.bincount(units)[order])
    last_groups = [part[-1] for part in np.array_split(np.arange(len(order)), count) if len(part)]
    return np.split(rows, ends[last_groups[:-1]])


def cells(rows: Rows, target: str) -> np.ndarray:
    """The unit of each row where there are no groups: itself, or under weights its inputs.

    A frequency table has a row for each response at the same inputs. A fit that saw only some of
    them would be misled on the others.
    """
    if WEIGHT not in rows:
        return np.arange(count_rows(rows))
    inputs = [x.reshape(len(x), -1) for name, x in rows.items() if name not in (target, WEIGHT)]
    units = np.unique(np.hstack(inputs), axis=0, return_inverse=True)[1].ravel()
    return units if units.max() >= _LEAST_CELLS - 1 else np.arange(len(units))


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
