"""A formula's terms as the standardised columns of a design matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.io import limits
from pp_stonet.io.cells import listing, quoted
from pp_stonet.io.levels import MISSING, UNSEEN
from pp_stonet.saved import saved

INTERCEPT = "Intercept"


@saved
class Regressor(NamedTuple):
    """One column: the product of some parts, less `centre`, over `scale`."""

    term: str
    label: str  # the levels of its factors, if it has any
    parts: tuple[tuple[Expression, str | None], ...]  # each with its level, if it is a factor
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
            else:
                column *= values[part] == columns.factor(part.name).levels.index(level)
        column[:] = (column - regressor.centre) / regressor.scale
    return matrix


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
