"""The further uncertainty of a new row that is far from the training rows, or lacks an input.

A network's own spread outside its data depends on its units, and bounded ones level off. So a new
row's output gets a further normal term. Beyond the training range along some axis, the slope is
taken to be as uncertain as it is large inside. An unknown input adds its own term's variance.
Along a monotone input, the further slope can only have that input's sign.
"""

from typing import NamedTuple

import numpy as np

from pp_stonet.runtime.rows import evenly

_CHUNK_ROWS = 8192
_MOST_ROTATED = 200
_ROWS_FOR_AXES = 20_000
# A row is far when it passes the range by this share of its length. Few rows leave
# some ranges short by chance, and the more so among many columns.
_MARGIN, _FEW_ROWS = 0.25, 5
# In standard deviations. An exact relation between inputs leaves a range of rounding errors.
_LEAST_RANGE = 0.5


class Outside(NamedTuple):
    size: np.ndarray  # (row,): a standard deviation, in the units of the block's output
    onward: np.ndarray  # (row,): the same for the monotone inputs, with its sign
    far: np.ndarray  # (row,)
    column: np.ndarray  # (row,): the column that most makes a far row so; -1 for a combination


class TrainingRange:
    """The range of the training rows along each numeric column, and along their principal axes."""

    def __init__(
        self,
        X: np.ndarray,
        owner: np.ndarray,
        numeric: np.ndarray,
        importance: np.ndarray,
        linear: bool = False,
        signs: np.ndarray | None = None,
    ) -> None:
        """`numeric` masks the columns, `signs` are theirs, and `importance` is by input.

        A `linear` model states how it goes on beyond the data, and widens there by itself.
        """
        self.columns, self.importance = np.flatnonzero(numeric), importance
        self.owner = owner[self.columns]
        values = X[:, self.columns]
        count, width = values.shape
        self.signs = np.zeros(width) if signs is None else signs[self.columns]
        self.axes, free = np.zeros((width, 0), X.dtype), self.signs == 0
        if 1 < free.sum() <= min(_MOST_ROTATED, count / _FEW_ROWS):
            covariance = np.cov(values[evenly(count, _ROWS_FOR_AXES)][:, free], rowvar=False)
            self.axes = (np.eye(width)[:, free] @ np.linalg.eigh(covariance)[1]).astype(X.dtype)
        along = values, values @ self.axes
        self.low = np.concatenate([x.min(axis=0) for x in along])
        self.high = np.concatenate([x.max(axis=0) for x in along])
        length = np.maximum(self.high - self.low, _LEAST_RANGE)
        self.margin = (_MARGIN + _FEW_ROWS * np.log(width + 2) / count) * length
        # An input that seemed not to matter may begin to where it was never seen.
        squares = np.maximum(importance[self.owner], 0.5 / len(importance)) ** 2
        self.slopes = np.sqrt(np.concatenate([squares, squares @ self.axes**2])) * (not linear)

    def extrapolation(self, X: np.ndarray, unseen: np.ndarray) -> Outside:
        """`unseen` (row, input) masks the cells that training gives no way to read."""
        starts = range(0, max(len(X), 1), _CHUNK_ROWS)
        parts = [self._chunk(X[i : i + _CHUNK_ROWS], unseen[i : i + _CHUNK_ROWS]) for i in starts]
        return Outside(*map(np.concatenate, zip(*parts, strict=True)))

    def _chunk(self, X: np.ndarray, unseen: np.ndarray) -> Outside:
        values, width = X[:, self.columns], len(self.columns)
        along = np.hstack([values, values @ self.axes])
        beyond = np.maximum(np.maximum(self.low - along, along - self.high), 0)
        # A cell that was filled with its mean breaks relations between inputs, but is not far.
        beyond[unseen[:, self.owner].any(axis=1), width:] = 0
        excess = beyond / self.margin
        # Ordinary rows often pass the range a little, so the term fades in from the margin.
        by_column, by_axis = np.hsplit(
            beyond * self.slopes * np.clip(2 * excess - 2, 0, 1), [width]
        )
        onward = (by_column * np.sign(values - self.low[:width])) @ self.signs
        outside = np.maximum(by_column**2 @ (self.signs == 0), (by_axis**2).sum(axis=1))
        size = np.sqrt(outside + unseen @ self.importance**2)
        # The first candidate wins unless a single column is past its margin.
        single = np.column_stack([np.ones(len(X)), excess[:, :width]]).argmax(axis=1)
        column = np.append(-1, self.columns)[single]
        return Outside(
            size.astype(np.float32), onward.astype(np.float32), (excess > 1).any(axis=1), column
        )
