"""Encodings that no new model has."""

from dataclasses import dataclass

import numpy as np

from pp_stonet.encoding.encodings import Levels
from pp_stonet.io.cells import Column
from pp_stonet.io.levels import MISSING
from pp_stonet.saved import saved


@saved
@dataclass(frozen=True, kw_only=True)
class LevelsWithNull(Levels):
    """A net's input that takes a missing cell for its one level such as `NA`."""

    def write_values(self, column: Column, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (level,), absent = self.lost_to_pandas, self.codes(column) == MISSING
        filled = column.values.astype(object).mask(absent, level)
        return super().write_values(Column(column.name, filled, column.rows), out)
