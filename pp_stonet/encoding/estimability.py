"""Which rows' predictors the data determine, where a design has lost some of its columns.

A row's predictor is estimable if its full design lies in the span of the training rows' (Searle,
1971): if it obeys every linear relation that the training rows' columns obey.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pp_stonet.encoding.design import Regressor, design_matrix
from pp_stonet.encoding.encoder import Columns
from pp_stonet.saved import saved

# Of a standardised column. Single precision cannot tell less from nothing.
_LEAST_UNEXPLAINED = 1e-5
_LEAST_TOLERANCE = 1e-4


@saved
class Relations(NamedTuple):
    """Sums of columns that are 0 in every training row."""

    term: str  # which lost columns by them
    regressors: tuple[Regressor, ...]
    weights: np.ndarray  # (regressor, relation)
    tolerance: float = _LEAST_TOLERANCE

    @classmethod
    def among(
        cls, term: str, regressors: Sequence[Regressor], weights: np.ndarray, values: np.ndarray
    ) -> "Relations":
        """Without the regressors that take no part. `values` are their training columns."""
        used = np.flatnonzero((np.abs(weights) > 1e-10).any(axis=1))
        rounding = float(np.abs(values[:, used] @ weights[used]).max())
        tolerance = max(_LEAST_TOLERANCE, 2 * rounding)
        return cls(term, tuple(regressors[k] for k in used.tolist()), weights[used], tolerance)

    def broken(self, columns: Columns) -> np.ndarray:
        """The mask of the rows that do not obey them."""
        gaps = design_matrix(columns, self.regressors) @ self.weights
        return (np.abs(gaps) > self.tolerance).any(axis=1)


def aliased(values: np.ndarray) -> dict[int, np.ndarray]:
    """By standardised column that follows from earlier ones: weights by which they sum to 0.

    As in R's `lm`, the earlier columns stay.
    """
    root: Any = np.linalg.qr(values / np.sqrt(len(values)), mode="r")
    basis, kept, lost = np.zeros((len(root), 0)), [], []
    for k, column in enumerate(root.T):
        for _ in range(2):  # Gram-Schmidt needs the second pass to stay orthogonal
            column = column - basis @ (column @ basis)
        if (unexplained := np.linalg.norm(column)) < _LEAST_UNEXPLAINED:
            lost.append(k)
        else:
            basis = np.column_stack([basis, column / unexplained])
            kept.append(k)
    weights = np.eye(values.shape[1])[:, lost]
    if lost:
        weights[kept] = -np.linalg.solve(basis.T @ root[:, kept], basis.T @ root[:, lost])
    return dict(zip(lost, weights.T, strict=True))


def require_estimable(relations: Sequence[Relations], columns: Columns) -> None:
    for own in relations:
        if (broken := own.broken(columns)).any():
            name = next(part.columns[0] for x in own.regressors[::-1] for part, _ in x.parts)
            raise ValueError(
                f"{columns.column(name).locate(broken)}, in a combination that no training row "
                f"has, so the data say nothing of {own.term} there. Leave such rows out, or fit "
                "without that term, or with group effects such as (1 | a:b) in its place."
            )
