"""Split rows into folds that keep related rows together."""

from typing import Any

import numpy as np

from pp_stonet.runtime.rows import WEIGHT, Rows, weights_of, without_weights

_LEAST_CELLS = 10


def make_folds(
    units: np.ndarray, count: int, rng: np.random.Generator, deal: bool = False, classes: Any = None
) -> list[np.ndarray]:
    """The row numbers of up to `count` random folds. `units` numbers each row's group from 0.

    The shuffled groups are cut into runs, or with `deal` handed out in turn. Each row's `classes`
    sort them by the class of their first row, so that dealt folds are stratified.
    """
    if classes is not None:
        first = classes[np.unique(units, return_index=True)[1]]
        order = np.lexsort((rng.random(len(first)), first))
    else:
        order = rng.permutation(units.max() + 1)
        order = np.argsort(order) if deal else order
    parts = [order[k::count] for k in range(count)] if deal else np.array_split(order, count)
    rows = np.argsort(np.argsort(order)[units], kind="stable")
    return [rows[np.isin(units[rows], part)] for part in parts if len(part)]


def training_pools(folds: list[np.ndarray], count: int) -> list[np.ndarray]:
    """For each fold, the numbers of the other rows."""
    return [np.setdiff1d(np.arange(count), fold) for fold in folds]


def independent_units(rows: Rows, target: str) -> np.ndarray:
    """The unit of each row where there are no groups: with its copies, or else with its inputs.

    A frequency table has a row for each response at the same inputs, and a fit that saw only some
    of them would be misled on the others. A table that is mostly repeats is one written out. If it
    is replicated, no fit can pass through its rows, and each is its own unit.
    """
    if WEIGHT not in rows:
        units = equal_rows(rows)
        if 2 * (units.max() + 1) >= len(units):
            return units
        if is_replicated(rows, target):
            return np.arange(len(units))
    inputs = [x.reshape(len(x), -1) for name, x in rows.items() if name not in (target, WEIGHT)]
    units = np.unique(np.hstack(inputs), axis=0, return_inverse=True)[1].ravel()
    return units if units.max() >= _LEAST_CELLS - 1 else np.arange(len(units))


def is_replicated(rows: Rows, target: str) -> bool:
    """Whether most observations share their inputs with one that has another response."""
    plain = without_weights(rows)
    cells = equal_rows({name: x for name, x in plain.items() if name != target})
    first = np.unique(equal_rows(plain), return_index=True)[1]
    return bool(np.average(np.bincount(cells[first])[cells] > 1, weights=weights_of(rows)) > 0.5)


def equal_rows(rows: Rows) -> np.ndarray:
    """A number that each row shares with its copies, in the order of their first appearance."""
    whole = np.hstack([np.reshape(x, (len(x), -1)) for x in rows.values()])
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in whole])
