"""A column of the table, as the checks test and draw it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.polynomial.legendre import legvander

from pp_stonet.io.cells import quoted
from pp_stonet.results.checks.finding import plain
from pp_stonet.spec.outline import Outline

_MOST_LEVELS = 10  # the commonest; the rest count as one
_MOST_BINS, _ROWS_A_BIN = 12, 15


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    values: np.ndarray  # numbers, or the codes of `levels`; NaN where a cell is missing
    levels: tuple[str, ...] = ()

    @cached_property
    def seen(self) -> np.ndarray:
        return np.isfinite(self.values)

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.unique(self.values[self.seen])

    @property
    def can_curve(self) -> bool:
        return not self.levels and len(self.distinct) > 2

    @cached_property
    def ranks(self) -> np.ndarray:
        """Between -1 and 1, with 0 for a missing cell."""
        found = np.zeros(len(self.values))
        found[self.seen] = (
            2 * scipy.stats.rankdata(self.values[self.seen]) - 1
        ) / self.seen.sum() - 1
        return found

    def as_term(self, outline: Outline) -> str:
        """Its term of coefficients in a formula, as the mean has it if it does."""
        by_levels = self.levels and self.name not in outline.coefficients()
        return f"C({quoted(self.name)})" if by_levels else outline.written(self.name)

    def features(self, degree: int) -> np.ndarray:
        """(row, feature): indicators of levels, or Legendre's polynomials in the ranks.

        They are bounded, so no row's leverage decides a test, and the same for x as for log(x).
        """
        if self.levels:
            return (self.values[:, None] == self._commonest[1:]).astype(float)
        degree = min(degree, len(self.distinct) - 1)
        return legvander(self.ranks, degree)[:, 1:] * self.seen[:, None]

    def bins(self, most: int = _MOST_BINS) -> tuple[np.ndarray, list[Any]]:
        """Each row's bin, or -1; and each bin's level, or its median."""
        if self.levels:
            shown = np.sort(self._commonest)
            member = self.values[:, None] == shown
            return np.where(member.any(axis=1), member.argmax(axis=1), -1), [
                self.levels[int(code)] for code in shown
            ]
        count = min(most, max(self.seen.sum() // _ROWS_A_BIN, 2))
        keys = self.values if len(self.distinct) <= most else (self.ranks + 1) * count // 2
        codes = np.full(len(keys), -1)
        codes[self.seen] = np.unique(keys[self.seen], return_inverse=True)[1]
        return codes, plain([np.median(self.values[codes == k]) for k in range(codes.max() + 1)])

    @cached_property
    def _commonest(self) -> np.ndarray:
        codes, counts = np.unique(self.values[self.seen], return_counts=True)
        return codes[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
