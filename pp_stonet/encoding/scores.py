"""The scale on which an input is taken to be normal, and the way back to its values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from scipy.special import ndtr, ndtri

from pp_stonet.encoding.encodings import Date, Encoding, Levels, Scaled
from pp_stonet.io.cells import Column
from pp_stonet.io.levels import MISSING
from pp_stonet.saved import saved

_KNOTS = 25
_FEW_VALUES = 16  # a number with no more takes only those
_COMMON = 0.05  # of the cells
_END = 3  # the intervals whose slope goes on beyond the last knot


@saved
@dataclass(frozen=True, eq=False)
class Score:
    """An input's `values` at rising `knots` of its score, with straight lines between them.

    With one more value than knots, they hold between the knots instead. Levels go by their codes.
    """

    encoding: Encoding
    knots: np.ndarray
    values: np.ndarray
    error: float | str | None = None  # if it is measured: the standard error, or its column
    stretch: float = 1.0  # which gives the scores of tied cells a variance of 1

    @classmethod
    def of_measured(cls, encoding: Scaled, seen: np.ndarray, error: float | str) -> Self:
        """Errors are normal in the input's own units, so its score is just standardised.

        The knots lie evenly in rank and in value, which suits a logarithm and a square.
        """
        z = (seen - encoding.centre) / encoding.scale
        by_rank = np.quantile(z, _even_shares(len(z), 2 * _KNOTS), method="weibull")
        knots = np.unique(np.append(by_rank, np.linspace(z.min(), z.max(), _KNOTS)[1:-1]).round(4))
        values = encoding.centre + encoding.scale * knots
        return cls(encoding, knots, values.clip(seen.min(), seen.max()), error)

    @classmethod
    def of_incomplete(cls, encoding: Encoding, seen: np.ndarray, order: Any = None) -> Self:
        """Normal scores. Levels lie along them in the `order` of their codes."""
        values, counts = np.unique(seen, return_counts=True)
        if order is not None:
            values, counts = values[order], counts[order]
        if order is not None or len(values) <= _FEW_VALUES:
            knots = ndtri(np.cumsum(counts)[:-1] / len(seen))
        else:
            # A knot at each end of a common value's ranks keeps its share.
            last, common = np.cumsum(counts), counts > max(_COMMON * len(seen), 1)
            even = _even_shares(len(seen), _KNOTS)
            wanted = even * (len(seen) + 1), last[common], (last - counts + 1)[common]
            ranks = np.unique(np.concatenate(wanted).round(6))
            knots = ndtri(ranks / (len(seen) + 1))
            values = np.interp(ranks, 1 + np.arange(len(seen)), np.sort(seen))
        plain = cls(encoding, knots, values)
        return cls(encoding, knots, values, stretch=1 / float(plain.of(seen).std()))

    @property
    def name(self) -> str:
        return self.encoding.name

    @property
    def stepped(self) -> bool:
        return len(self.values) > len(self.knots)

    def read(self, column: Column) -> np.ndarray:
        return read_cells(self.encoding, column)

    def of(self, cells: np.ndarray) -> np.ndarray:
        """The cells' scores. Tied ones get the mean of the normal over their interval."""
        if self.error is not None:
            assert isinstance(self.encoding, Scaled)
            return (cells - self.encoding.centre) / self.encoding.scale
        values, first, counts = np.unique(self.values, return_index=True, return_counts=True)
        edges = np.array([-np.inf, *self.knots, np.inf])
        low, high = edges[first], edges[first + 1]
        if not self.stepped:
            low, high = high, edges[first + counts]
            low[0] = -np.inf if counts[0] > 1 else low[0]
            high[-1] = np.inf if counts[-1] > 1 else high[-1]
        with np.errstate(invalid="ignore"):
            means = (scipy.stats.norm.pdf(low) - scipy.stats.norm.pdf(high)) / (
                ndtr(high) - ndtr(low)
            )
        return self.stretch * np.interp(cells, values, np.where(high > low, means, low))

    def segments(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The intercepts and slopes (column, segment) of columns, given (value, column) at ours."""
        if self.stepped:
            return table.T, np.zeros(table.T.shape)
        last = len(table) - 1
        start = np.array([0, *range(last), last])
        end = np.array([_END, *range(1, last + 1), last - _END])
        slopes = (table[end] - table[start]).T / (self.knots[end] - self.knots[start])
        return table[start].T - slopes * self.knots[start], slopes

    def at(self, scores: np.ndarray) -> np.ndarray:
        """The values of some scores."""
        (intercept,), (slope,) = self.segments(self.values[:, None].astype(float))
        segment = np.searchsorted(self.knots, scores, side="right")
        return intercept[segment] + slope[segment] * scores

    def written(self, cells: np.ndarray) -> pd.Series:
        """Values or codes as a column that the encodings read."""
        if isinstance(self.encoding, Levels):
            kind = pd.CategoricalDtype(self.encoding.levels, self.encoding.ordered)
            return pd.Series(pd.Categorical.from_codes(cells.astype(int), dtype=kind))
        if isinstance(self.encoding, Date):
            return pd.Series(np.round(cells * 86_400_000).astype("datetime64[ms]"))
        return pd.Series(cells)


def _even_shares(cells: int, count: int) -> np.ndarray:
    """From the least cell's to the greatest's, evenly in their normal scores."""
    return ndtr(np.linspace(-1, 1, count) * ndtri(cells / (cells + 1)))


def read_cells(encoding: Encoding, column: Column) -> np.ndarray:
    """Numbers, or the codes of levels, with NaN for a missing cell and for an unseen level."""
    if isinstance(encoding, Scaled):
        return encoding.read(column)
    assert isinstance(encoding, Levels)
    codes = encoding.codes(column)
    return np.where(codes > MISSING, codes, np.nan)
