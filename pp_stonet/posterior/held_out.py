"""Rows that mini-batch chains do not see until their warm-up ends.

Importance sampling cannot leave a row out of a large network, and a short chain may still have
the overfit of its start. So the last draws of warm-up are checked on rows that they never saw.
The chains then go on with the whole table.
"""

from typing import NamedTuple

import numpy as np

from pp_stonet.runtime.folds import independent_units
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.rows import LARGE_TABLE, Rows, count_rows

CHECKED_SHARE = 0.2  # of the warm-up's draws
_LEAST_FOLDS, _ENOUGH_ROWS = 8, 2500
_MANY_CELLS, _STREAM = 500, 9


class HeldOut(NamedTuple):
    rows: np.ndarray  # their numbers
    draws: dict[str, np.ndarray]  # (chain, draw, ...)


def rows_to_hold_out(rows: Rows, target: str, seed: int) -> np.ndarray | None:
    if (count := count_rows(rows)) <= LARGE_TABLE:
        return None
    rng = np.random.default_rng(raw_key(seed, _STREAM))
    units = independent_units(rows, target)
    if units.max() < _MANY_CELLS:  # without a whole cell, the check would be of extrapolation
        units = np.arange(count)
    folds = max(count // _ENOUGH_ROWS, _LEAST_FOLDS)
    return np.flatnonzero(rng.permutation(units.max() + 1)[units] % folds == 0)
