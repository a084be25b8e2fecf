"""A formula's terms as the standardised columns of a design matrix."""

import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pp_stonet.encoding.bases import Polynomial, Spline
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.io import limits
from pp_stonet.io.cells import listing, quoted
from pp_stonet.io.levels import MISSING, UNSEEN
from pp_stonet.saved import saved

INTERCEPT = "Intercept"
# An expression, with its level if it is a factor, or with the function of it that a basis takes.
Part = tuple[Expression, str | Polynomial | Spline | None]


@saved
class Regressor(NamedTuple):
    """One column: the product of some parts, less `centre`, over `scale`."""

    term: str
    label: str  # the levels of its factors, and the numbers of its bases' columns
    parts: tuple[Part, ...]
    centre: float = 0.0
    scale: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.term}[{self.label}]" if self.label else self.term

    @property
    def columns(self) -> set[str]:
        """The user's columns that it reads."""
        return {name for part, _ in self.parts for name in part.columns}


def parts_of(regressors: Sequence[Regressor]) -> tuple[Expression, ...]:
    """What some regressors are products of, each once."""
    return tuple(dict.fromkeys(part for regressor in regressors for part, _ in regressor.parts))


def design_matrix(columns: Columns, regressors: Sequence[Regressor]) -> np.ndarray:
    """(row, regressor), in double precision."""
    limits.check_size(len(columns), len(regressors), "The design matrix")
    values = {part: _values(columns, part) for part in parts_of(regressors)}
    matrix = np.ones((len(columns), len(regressors)))
    for column, regressor in zip(matrix.T, regressors, strict=True):
        for part, level in regressor.parts:
            if level is None:
                column *= values[part]
            elif isinstance(level, Polynomial | Spline):
                column *= level.at(values[part])
            else:
                column *= values[part] == columns.factor(part.name).levels.index(level)
        column[:] = (column - regressor.centre) / regressor.scale
    return matrix


def warn_if_beyond_knots(columns: Columns, regressors: Iterable[Regressor]) -> None:
    parts = (part for regressor in regressors for part in regressor.parts)
    spans = {(x, own.knots[0], own.knots[-1]) for x, own in parts if isinstance(own, Spline)}
    for part, low, high in sorted(spans):
        x = columns.numbers(part)
        if (beyond := (x < low) | (x > high)).any():
            warnings.warn(
                f"{part.text} is {x[beyond][0]:g} in some row, outside its spline's boundary "
                f"knots, {low:g} and {high:g}. The curve goes on as a polynomial, unchecked.",
                stacklevel=2,
            )


def _values(columns: Columns, part: Expression) -> np.ndarray:
    """Its numbers, or the codes of its levels."""
    if not part.as_levels:
        numbers = columns.numbers(part)
        columns.require(part, np.isnan(numbers), "a coefficient")
        return numbers
    codes = columns.codes(part.name)
    if (codes == UNSEEN).any():
        raise ValueError(
            f"{columns.column(part.name).locate(codes == UNSEEN)}, a level that has no "
            f"coefficient. Use the training levels, {listing(columns.encoder.levels(part))}, or "
            f"fit (1 | {quoted(part.name)})."
        )
    columns.require(part, codes == MISSING, "a coefficient")
    return codes
