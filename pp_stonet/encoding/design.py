"""A formula's terms as the standardised columns of a design matrix."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulae.contrasts import pick_contrasts

from pp_stonet.encoding.formula_syntax import Product, Syntax, columns_in
from pp_stonet.encoding.formula_values import Reader
from pp_stonet.io import limits
from pp_stonet.io.cells import listing

INTERCEPT = "Intercept"
_NUMBER = -1
# Of a column's spread. Single precision cannot tell less from nothing.
_LEAST_UNEXPLAINED = 1e-5


class Regressor(NamedTuple):
    """One column: the product of some parts, less `centre`, over `scale`."""

    term: str
    label: str  # the levels of its factors, if it has any
    parts: tuple[tuple[str, int], ...]  # each one's text, and its level or -1
    centre: float = 0.0
    scale: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.term}[{self.label}]" if self.label else self.term


def learn_design(
    syntax: Syntax,
    reader: Reader,
    frame: pd.DataFrame,
    terms: Sequence[Product],
    weights: np.ndarray | None,
    centred: bool,
) -> tuple[Regressor, ...]:
    """The regressors of some terms, with factors in treatment coding.

    Without `centred`, a column's scale is its root mean square.
    """
    if not terms:
        return ()
    levels = {}
    for part in {part for term in terms for part in term}:
        if reader.is_factor(frame, syntax.node(part)):
            reader.codes(frame, syntax.node(part))
            levels[part] = reader.levels[part]
    regressors = list(itertools.islice(_coded(terms, levels), limits.MAX_COEFFICIENTS + 1))
    if len(regressors) > limits.MAX_COEFFICIENTS:
        raise ValueError(
            f"The formula has over {limits.MAX_COEFFICIENTS} coefficients. Put columns in "
            "net(...), or give a large factor a term (1 | column)."
        )
    values = design_matrix(syntax, reader, frame, regressors)
    varies = np.array([bool(regressor.parts) for regressor in regressors], bool)
    centres = np.average(values, 0, weights) * varies * centred
    scales = np.sqrt(np.average((values - centres) ** 2, 0, weights))
    _require_identified(regressors, values - centres, scales, np.abs(values).max(axis=0))
    found = zip(regressors, centres.tolist(), scales.tolist(), strict=True)
    return tuple(own._replace(centre=centre, scale=scale) for own, centre, scale in found)


def design_matrix(
    syntax: Syntax, reader: Reader, frame: pd.DataFrame, regressors: Sequence[Regressor]
) -> np.ndarray:
    """(row, regressor), in double precision."""
    limits.check_size(len(frame), len(regressors), "The design matrix")
    values = {}
    for part, level in dict(pair for regressor in regressors for pair in regressor.parts).items():
        node = syntax.node(part)
        values[part] = (reader.numbers if level == _NUMBER else reader.codes)(frame, node)
        if (np.isnan(values[part]) if level == _NUMBER else values[part] < 0).any():
            name = max(columns_in(node), key=lambda name: reader.absent(frame, name).sum())
            where = reader.column(frame, name).locate(reader.absent(frame, name))
            raise ValueError(f"{where}, and a coefficient needs one. Fill it in, or drop the row.")
    matrix = np.ones((len(frame), len(regressors)))
    for column, regressor in zip(matrix.T, regressors, strict=True):
        for part, level in regressor.parts:
            column *= values[part] if level == _NUMBER else values[part] == level
        column[:] = (column - regressor.centre) / regressor.scale
    return matrix


def _coded(terms: Sequence[Product], levels: Mapping[str, list[str]]) -> Iterator[Regressor]:
    """A factor keeps its baseline's column only where no simpler term stands for it."""
    alike: dict[frozenset[str], dict[Product, list[str]]] = {}
    for term in terms:
        numeric = frozenset(part for part in term if part not in levels)
        alike.setdefault(numeric, {})[term] = [part for part in term if part in levels]
    codings = {term: x for group in alike.values() for term, x in pick_contrasts(group).items()}
    for term in terms:
        for coding in codings[term]:
            used = [part for part in term if part in coding or part not in levels]
            choices = [
                range(not coding[part], len(levels[part])) if part in levels else [_NUMBER]
                for part in used
            ]
            for chosen in itertools.product(*choices):
                parts = tuple(zip(used, chosen, strict=True))
                label = ", ".join(levels[part][k] for part, k in parts if k != _NUMBER)
                yield Regressor(":".join(term) or INTERCEPT, label, parts)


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
