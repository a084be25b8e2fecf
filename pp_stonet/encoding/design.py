"""A formula's terms as the standardised columns of a design matrix."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from formulae.contrasts import pick_contrasts

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression, Product
from pp_stonet.io import limits
from pp_stonet.io.cells import listing, quoted
from pp_stonet.io.levels import MISSING, UNSEEN
from pp_stonet.saved import saved

INTERCEPT = "Intercept"
# Of a column's spread. Single precision cannot tell less from nothing.
_LEAST_UNEXPLAINED = 1e-5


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


def learn_design(
    columns: Columns, terms: Sequence[Product], *, centred: bool
) -> tuple[Regressor, ...]:
    """The regressors of some terms, with factors in treatment coding.

    Without `centred`, a column's scale is its root mean square.
    """
    if not terms:
        return ()
    terms = [tuple(x._replace(as_levels=columns.is_factor(x)) for x in term) for term in terms]
    factors = dict.fromkeys(part for term in terms for part in term if part.as_levels)
    levels = {part: _levels(columns, part) for part in factors}
    weights = columns.weights
    regressors = list(itertools.islice(_coded(terms, levels), limits.MAX_COEFFICIENTS + 1))
    if len(regressors) > limits.MAX_COEFFICIENTS:
        raise ValueError(
            f"The formula has over {limits.MAX_COEFFICIENTS} coefficients. Put columns in "
            "net(...), or give a large factor a term (1 | column)."
        )
    values = design_matrix(columns, regressors)
    varies = np.array([bool(regressor.parts) for regressor in regressors], bool)
    centres = np.average(values, 0, weights) * varies * centred
    scales = np.sqrt(np.average((values - centres) ** 2, 0, weights))
    _require_identified(regressors, values - centres, scales, np.abs(values).max(axis=0))
    found = zip(regressors, centres.tolist(), scales.tolist(), strict=True)
    return tuple(own._replace(centre=centre, scale=scale) for own, centre, scale in found)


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


def _levels(columns: Columns, factor: Expression) -> list[str]:
    count = len(columns.factor(factor.name).levels)
    if not 2 <= count <= limits.MAX_COEFFICIENTS:
        raise ValueError(
            f"{factor.text} has {count:,} level(s), and a factor needs from 2 to "
            f"{limits.MAX_COEFFICIENTS:,}. Leave it out, or give many levels a term (1 | column)."
        )
    return columns.encoder.levels(factor)


def _coded(terms: Sequence[Product], levels: Mapping[Expression, list[str]]) -> Iterator[Regressor]:
    """A factor keeps its baseline's column only where no simpler term stands for it."""
    alike: dict[frozenset[Expression], dict[Product, list[str]]] = {}
    for term in terms:
        numeric = frozenset(part for part in term if not part.as_levels)
        alike.setdefault(numeric, {})[term] = [part.text for part in term if part.as_levels]
    codings = {term: x for group in alike.values() for term, x in pick_contrasts(group).items()}
    for term in terms:
        title = ":".join(part.text for part in term) or INTERCEPT
        for keeps_baseline in codings[term]:
            used = [part for part in term if part.text in keeps_baseline or not part.as_levels]
            choices: list[Sequence[str | None]] = [
                levels[part][not keeps_baseline[part.text] :] if part.as_levels else [None]
                for part in used
            ]
            for chosen in itertools.product(*choices):
                label = ", ".join(level for level in chosen if level is not None)
                yield Regressor(title, label, tuple(zip(used, chosen, strict=True)))


def _require_identified(
    regressors: Sequence[Regressor], values: np.ndarray, scales: np.ndarray, sizes: np.ndarray
) -> None:
    names = [regressor.name for regressor in regressors]
    if constant := [x for x, flat in zip(names, scales <= 1e-12 * sizes, strict=True) if flat]:
        raise ValueError(
            f"The data cannot identify the coefficient of {listing(constant)}, which is the same "
            "in every row. Take its term out of the formula, or pool rare levels."
        )
    root: Any = np.linalg.qr(values / scales / np.sqrt(len(values)), mode="r")
    unexplained = np.pad(np.abs(np.diagonal(root)), (0, len(names) - len(root)))
    if (unexplained < _LEAST_UNEXPLAINED).any():
        k = int(np.argmax(unexplained < _LEAST_UNEXPLAINED))
        weights = np.linalg.solve(root[:k, :k], root[:k, k])
        others = [names[j] for j in np.flatnonzero(np.abs(weights) > 1e-3)]
        raise ValueError(
            f"The data cannot identify the coefficient of {names[k]!r}, whose column follows from "
            f"{listing(others)}. Take one of these terms out of the formula."
        )
