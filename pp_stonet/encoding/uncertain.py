"""The inputs whose true values are unknown, as the entries that `model/true_inputs.py` reads.

A pilot estimate of their joint normal distribution also fills the missing cells. The table can then
be encoded as a complete one, and the model puts its own draws in those cells' place.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.encodings import Levels, Number
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.scores import Score
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.frames import find_columns
from pp_stonet.io.levels import UNSEEN, match_levels
from pp_stonet.io.numerals import read_numbers
from pp_stonet.runtime.rows import ABSENT, CENTRE, DRAWN, KNOWN, SHIFT, SPREAD, Values, evenly
from pp_stonet.saved import saved

MOST_AXES, _ROWS_AN_AXIS = 100, 5
_PILOT_ROWS, _PILOT_STEPS, _CHUNK_ROWS = 2000, 40, 2048


@saved
@dataclass(frozen=True, eq=False)
class UncertainInputs:
    scores: tuple[Score, ...]
    known: InputEncoder  # the other inputs
    # From a constant and their encoded columns to a constant and whitened principal components.
    axes: np.ndarray
    means: np.ndarray  # (axis, input): the scores' regression on those
    whitening: np.ndarray  # upper triangular: a root of their residuals' precision

    @classmethod
    def learn(cls, scores: tuple[Score, ...], known: InputEncoder, frame: pd.DataFrame) -> Self:
        """By the EM algorithm, with a ridge of one row for each input."""
        count, some = len(scores), evenly(len(frame), _PILOT_ROWS)
        axes = _principal_axes(encoded_quietly(known, frame)[evenly(len(frame), 10 * _PILOT_ROWS)])
        own = cls(scores, known, axes, np.zeros((axes.shape[1], count)), np.eye(count))
        rows = {name: x[some] for name, x in own._entries(frame)[0].items()}
        K, spread = rows[KNOWN], rows[SPREAD]
        for _ in range(_PILOT_STEPS):
            expected, covariance = own._given_seen(rows)
            means = np.linalg.solve(K.T @ K + np.eye(K.shape[1]), K.T @ expected)
            residuals = expected - K @ means
            squares = residuals.T @ residuals + np.einsum(
                "ri,rij,rj->ij", spread, covariance, spread
            )
            root = np.linalg.cholesky((squares + np.eye(count)) / (len(K) + 1))
            own = replace(own, means=means, whitening=np.triu(np.linalg.inv(root).T))
        return own

    @property
    def names(self) -> list[str]:
        return [score.name for score in self.scores]

    @property
    def incomplete(self) -> list[str]:
        """Those that lacked cells in training."""
        return [score.name for score in self.scores if score.encoding.missing]

    @property
    def units(self) -> dict[str, str]:
        """By column that it reads: the unit that training wrote its numbers with."""
        own = {x.name: getattr(x.encoding, "unit", "") for x in self.scores}
        return own | {x.error: own[x.name] for x in self.scores if isinstance(x.error, str)}

    def completed(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Values]:
        """The frame with its missing cells filled, and the rows' entries."""
        rows, cells = self._entries(frame)
        absent = rows[ABSENT] > 0
        lacking = np.flatnonzero(absent.any(axis=1))
        for start in range(0, len(lacking), _CHUNK_ROWS):
            at = lacking[start : start + _CHUNK_ROWS]
            expected, covariance = self._given_seen({name: x[at] for name, x in rows.items()})
            for entry, x in ((CENTRE, expected), (SPREAD, np.einsum("rii->ri", covariance) ** 0.5)):
                rows[entry][at] = np.where(absent[at], x, rows[entry][at])
        frame = frame.copy(deep=False)
        for k, (score, name) in enumerate(zip(self.scores, self._sources(frame), strict=True)):
            # Within the range that was seen, where whatever a formula computes is finite.
            guess = score.at(rows[CENTRE][:, k]).clip(score.values.min(), score.values.max())
            filled = np.where(absent[:, k], guess, cells[:, k])
            frame[name] = score.written(filled).set_axis(frame.index)
        rows |= {DRAWN: rows[SPREAD] > 0, SHIFT: np.zeros(absent.shape)}
        return frame, {name: x.astype(np.float32) for name, x in rows.items()}

    def warn_of_new_levels(self, frame: pd.DataFrame) -> None:
        for score, name in zip(self.scores, self._sources(frame), strict=True):
            column = Column(score.name, frame[name])
            if isinstance(score.encoding, Levels):
                unseen = match_levels(column, score.encoding.levels) == UNSEEN
                if levels := [column.texts[i] for i in np.unique(column.distinct[0][unseen])]:
                    text = f"{score.name!r} has levels not seen in training ({listing(levels, 5)})."
                    warnings.warn(f"{text} Those cells count as missing.", stacklevel=2)

    def _sources(self, frame: pd.DataFrame) -> list[str]:
        return find_columns(frame, self.names, "input")

    def _entries(self, frame: pd.DataFrame) -> tuple[Values, np.ndarray]:
        """With missing cells at 0 and a spread of 1. Also the cells (row, input) as read."""
        pairs = zip(self.scores, self._sources(frame), strict=True)
        cells = np.column_stack([x.read(Column(x.name, frame[name])) for x, name in pairs])
        absent, centre, spread = np.isnan(cells), *np.zeros((2, *cells.shape))
        for k, score in enumerate(self.scores):
            centre[:, k] = np.where(absent[:, k], 0, score.of(cells[:, k]))
            if score.error is not None:
                assert isinstance(score.encoding, Number)
                errors = standard_errors(score.encoding, score.error, frame, absent[:, k])
                spread[:, k] = errors / score.encoding.scale
        X = encoded_quietly(self.known, frame)
        known = X @ self.axes[1:] + self.axes[:1]
        spread = np.where(absent, 1, spread)
        return {KNOWN: known, CENTRE: centre, SPREAD: spread, ABSENT: 1.0 * absent}, cells

    def _given_seen(self, rows: Values) -> tuple[np.ndarray, np.ndarray]:
        """The scores' means given the cells that were seen, and the covariances of z."""
        spread, precision = rows[SPREAD], self.whitening @ self.whitening.T
        own = np.eye(len(precision)) * (1 - rows[ABSENT])[:, None]
        covariance = np.linalg.inv(spread[:, :, None] * precision * spread[:, None] + own)
        pull = spread * ((rows[KNOWN] @ self.means - rows[CENTRE]) @ precision)
        return rows[CENTRE] + spread * np.einsum("rij,rj->ri", covariance, pull), covariance


def standard_errors(
    encoding: Number, error: float | str, frame: pd.DataFrame, absent: np.ndarray
) -> np.ndarray:
    if not isinstance(error, str):
        return np.full(len(frame), error)
    column = Column(error, frame[find_columns(frame, [error], "standard error")[0]])
    errors = read_numbers(column, encoding.unit)
    if (bad := ~(errors >= 0) & ~absent).any():
        raise ValueError(
            f"{column.locate(bad)}. Give every value of {encoding.name!r} a standard error of 0 or "
            "more, where 0 means exact."
        )
    return errors


def encoded_quietly(inputs: InputEncoder, frame: pd.DataFrame) -> np.ndarray:
    """The table's own encoder gives the warnings on these columns."""
    X, owner = np.empty((len(frame), len(inputs.columns)), np.float32), np.array(inputs.owner)
    sources = find_columns(frame, inputs.names, "input")
    for i, (encoding, name) in enumerate(zip(inputs.encodings, sources, strict=True)):
        encoding.write(
            Column(encoding.name, frame[name]), X[:, slice(*owner.searchsorted([i, i + 1]))]
        )
    return X


def _principal_axes(X: np.ndarray) -> np.ndarray:
    centre, scale = X.mean(axis=0, dtype=float), np.maximum(X.std(axis=0, dtype=float), 1e-6)
    _, sizes, turn = np.linalg.svd((X - centre) / scale / np.sqrt(len(X)), full_matrices=False)
    count = min(int((sizes > 1e-3).sum()), MOST_AXES, len(X) // _ROWS_AN_AXIS)
    axes = turn[:count].T / sizes[:count] / scale[:, None]
    return np.block([[np.ones((1, 1)), -centre[None] @ axes], [np.zeros((len(axes), 1)), axes]])
