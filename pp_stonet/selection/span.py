"""Least squares on a growing set of columns, with forward selection."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

# A direction with less than this share of its squared length left is rounding error.
_NEGLIGIBLE = 1e-9
# Forward selection stops where this many candidates would pass by chance.
_CHANCE_PICKS = 0.5


class Span:
    """The span of a constant and of the columns added so far, as an orthonormal `basis`."""

    def __init__(self, rows: int) -> None:
        self.basis = np.full((rows, 1), rows**-0.5)

    def residual(self, values: np.ndarray) -> np.ndarray:
        """What least squares leaves of `values` (row, column)."""
        return values - self.basis @ (self.basis.T @ values)

    def directions(self, columns: np.ndarray) -> np.ndarray:
        """An orthonormal basis of what `columns` would add, the largest direction first."""
        lengths = np.linalg.norm(columns, axis=0)
        left = self.residual(columns[:, lengths > 0] / lengths[lengths > 0])
        squares, rotation = np.linalg.eigh(left.T @ left)
        kept = np.flatnonzero(squares > _NEGLIGIBLE)[::-1]
        return left @ (rotation[:, kept] / np.sqrt(squares[kept]))

    def add(self, columns: np.ndarray) -> None:
        self.basis = np.hstack([self.basis, self.directions(columns)])

    def grow(
        self,
        pool: np.ndarray,
        targets: Sequence[np.ndarray],
        rows: float,
        most: int,
        barred: np.ndarray | None = None,
    ) -> list[int]:
        """Add, one by one, up to `most` columns of `pool` that predict any of the `targets`.

        A column must explain more of a target (row, column) than the best of the pool would by
        chance in `rows` independent rows. Returns the columns' positions, in the order taken.
        """
        whole = np.einsum("ij,ij->j", pool, pool)
        free = whole - ((self.basis.T @ pool) ** 2).sum(axis=0)
        if barred is not None:
            free[barred] = 0
        floors = [_NEGLIGIBLE * (target**2).sum() for target in targets]
        left = [self.residual(target) for target in targets]
        products = [target.T @ pool for target in left]
        taken: list[int] = []
        while len(taken) < most and (usable := free > _NEGLIGIBLE * whole).any():
            merit = np.zeros(len(free))
            for target, product, floor in zip(left, products, floors, strict=True):
                squares = (target**2).sum(axis=0)
                if squares.sum() > floor:
                    # Satterthwaite's degrees of freedom, for columns of unequal variance.
                    df = squares.sum() ** 2 / (squares**2).sum()
                    needed = chdtri(df, _CHANCE_PICKS / len(free)) / df / rows * squares.sum()
                    merit = np.maximum(merit, (product**2).sum(axis=0) / needed)
            merit = np.where(usable, merit / np.where(usable, free, 1), 0)
            best = int(np.argmax(merit))
            if merit[best] <= 1:
                break
            step = self.residual(pool[:, best])
            step /= np.linalg.norm(step)
            self.basis = np.column_stack([self.basis, step])
            overlap = step @ pool
            free -= overlap**2
            for target, product in zip(left, products, strict=True):
                slope = step @ target
                target -= np.outer(step, slope)
                product -= np.outer(slope, overlap)
            taken.append(best)
        return taken
