"""The regressors that a formula's terms stand for: as in R, without those that are aliased."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulae.contrasts import pick_contrasts

from pp_stonet.encoding.bases import argument_of, is_basis, learn_basis
from pp_stonet.encoding.design import INTERCEPT, Part, Regressor, design_matrix, parts_of
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.estimability import Relations, aliased
from pp_stonet.encoding.expressions import Expression, Product
from pp_stonet.io import limits
from pp_stonet.io.cells import listing

_MOST_COLUMNS = 4 * limits.MAX_COEFFICIENTS  # some may yet be aliased
_Levels = Mapping[Expression, list[str]]  # by factor, with the baseline first


class Design(NamedTuple):
    regressors: tuple[Regressor, ...]
    relations: tuple[Relations, ...]  # which a row must obey, if columns were left out

    @property
    def parts(self) -> tuple[Expression, ...]:
        return parts_of([*self.regressors, *(x for own in self.relations for x in own.regressors)])


def learn_design(columns: Columns, terms: Sequence[Product], *, centred: bool) -> Design:
    """The regressors of some terms, with factors in treatment coding.

    Without `centred`, a column's scale is its root mean square.
    """
    terms = [tuple(x._replace(as_levels=columns.is_factor(x)) for x in term) for term in terms]
    factors = dict.fromkeys(part for term in terms for part in term if part.as_levels)
    levels = {part: _levels(columns, part) for part in factors}
    plain = list(itertools.islice(_coded(columns, terms, levels), _MOST_COLUMNS + 1))
    _require_few(plain, _MOST_COLUMNS)
    regressors, values = _standardised(columns, plain, centred=centred)

    lost = aliased(values)
    kept = tuple(x for k, x in enumerate(regressors) if k not in lost)
    _require_few(kept, limits.MAX_COEFFICIENTS)
    by_term: dict[str, list[np.ndarray]] = {}
    for k, weights in lost.items():
        others = [regressors[j] for j in np.flatnonzero(np.abs(weights) > 1e-3) if j != k]
        _require_due_to_cells(regressors[k], others, values[:, k])
        by_term.setdefault(regressors[k].term, []).append(weights)
    relations = [x for term in terms for x in _of_empty_cells(columns, term, levels)]
    for title, each in by_term.items():
        relations.append(Relations.among(title, regressors, np.transpose(each), values))
    if relations and (note := _note(relations)) not in columns.notes:
        columns.notes.append(note)
    return Design(kept, tuple(relations))


def _title(term: Product) -> str:
    return ":".join(part.text for part in term) or INTERCEPT


def _is_discrete(part: Expression) -> bool:
    return part.as_levels or part.is_condition


def _levels(columns: Columns, factor: Expression) -> list[str]:
    count = len(columns.factor(factor.name).levels)
    if not 2 <= count <= limits.MAX_COEFFICIENTS:
        raise ValueError(
            f"{factor.text} has {count:,} level(s), and a factor needs from 2 to "
            f"{limits.MAX_COEFFICIENTS:,}. Leave it out, or give many levels a term (1 | column)."
        )
    return columns.encoder.levels(factor)


def _require_few(regressors: Sequence[Regressor], most: int) -> None:
    if len(regressors) > most:
        raise ValueError(
            f"The formula has over {limits.MAX_COEFFICIENTS} coefficients. Put columns in "
            "net(...), or give a large factor a term (1 | column)."
        )


def _cells(columns: Columns, factors: Sequence[Expression], levels: _Levels) -> list[Any]:
    """The combinations of the factors' levels that some row has, in the levels' order."""
    if len(factors) < 2:
        return list(itertools.product(*(levels[part] for part in factors)))
    found = {}
    for part in factors:
        coded = pd.Categorical.from_codes(
            columns.codes(part.name), columns.factor(part.name).levels
        )
        found[part.text] = coded.reorder_categories(levels[part])
    cells = pd.DataFrame(found).drop_duplicates().sort_values(list(found))
    return list(cells.itertuples(index=False, name=None))


def _coded(columns: Columns, terms: Sequence[Product], levels: _Levels) -> Iterator[Regressor]:
    """A factor or a condition keeps its baseline only where no simpler term stands for it."""
    alike: dict[frozenset[Expression], dict[Product, list[str]]] = {}
    for term in terms:
        numeric = frozenset(part for part in term if not _is_discrete(part))
        alike.setdefault(numeric, {})[term] = [part.text for part in term if _is_discrete(part)]
    codings = {term: x for group in alike.values() for term, x in pick_contrasts(group).items()}
    for term in terms:
        taken = set()
        for keeps_baseline in codings[term]:
            for chosen in _choices(columns, term, levels, keeps_baseline, len(codings[term]) > 1):
                label = ", ".join(label for label, _ in chosen.values() if label)
                if label in taken:  # the same levels of other factors: show those left out
                    label = ", ".join(filter(None, (chosen.get(x, ["."])[0] for x in term)))
                taken.add(label)
                yield Regressor(_title(term), label, tuple(part for _, part in chosen.values()))


def _choices(
    columns: Columns,
    term: Product,
    levels: _Levels,
    keeps_baseline: Mapping[str, bool],
    has_siblings: bool,
) -> Iterator[dict[Expression, tuple[str, Part]]]:
    """For each column of one of a term's codings: what each part gives to it, with a label."""
    used = [x for x in term if x.text in keeps_baseline or not _is_discrete(x)]
    options: dict[Expression, list[tuple[str, Part]]] = {}
    for part in (part for part in used if not part.as_levels):
        if is_basis(part):
            x = argument_of(part)
            functions = learn_basis(part, columns.numbers(x), columns.weights)
            options[part] = [(str(k), (x, own)) for k, own in enumerate(functions, 1)]
        elif keeps_baseline.get(part.text):
            opposite = Expression(f"I({part.text} == 0)", computed=True)
            options[part] = [("True", (part, None)), ("False", (opposite, None))]
        else:
            options[part] = [("True" * (has_siblings and part.is_condition), (part, None))]

    factors = [part for part in used if part.as_levels]
    baselines = {(x, levels[x][0]) for x in factors if not keeps_baseline[x.text]}
    for cell in _cells(columns, factors, levels):
        if baselines.isdisjoint(pairs := list(zip(factors, cell, strict=True))):
            options |= {part: [(level, (part, level))] for part, level in pairs}
            for each in itertools.product(*(options[part] for part in used)):
                yield dict(zip(used, each, strict=True))


def _standardised(
    columns: Columns, plain: Sequence[Regressor], *, centred: bool
) -> tuple[list[Regressor], np.ndarray]:
    """Also their columns. One that does not vary keeps its size."""
    values = design_matrix(columns, plain)
    sizes = np.abs(values).max(axis=0)
    varies = np.array([bool(regressor.parts) for regressor in plain], bool)
    centres = np.average(values, 0, columns.weights) * varies * centred
    values -= centres
    scales = np.sqrt(np.average(values**2, 0, columns.weights))
    scales = np.where(scales > 1e-12 * sizes, scales, np.where(sizes > 0, sizes, 1.0))
    values /= scales
    each = zip(plain, centres.tolist(), scales.tolist(), strict=True)
    return [own._replace(centre=centre, scale=scale) for own, centre, scale in each], values


def _of_empty_cells(columns: Columns, term: Product, levels: _Levels) -> Iterator[Relations]:
    """If a term has any: the indicators of its other cells sum to 1."""
    factors = [part for part in term if part.as_levels]
    cells = _cells(columns, factors, levels)
    if len(cells) < np.prod([len(levels[part]) for part in factors], dtype=float):
        each = (Regressor("", "", tuple(zip(factors, cell, strict=True))) for cell in cells)
        weights = np.append(-1.0, np.ones(len(cells)))[:, None]
        yield Relations(_title(term), (Regressor(INTERCEPT, "", ()), *each), weights)


def _require_due_to_cells(lost: Regressor, others: Sequence[Regressor], values: np.ndarray) -> None:
    """Refuse collinear quantities: the one that stayed would silently take the other's effect."""
    interacts = len(lost.parts) > 1 and (
        any(_is_discrete(part) for part, _ in lost.parts) or len(np.unique(values)) <= 2
    )
    if interacts or all(part.as_levels for x in (lost, *others) for part, _ in x.parts):
        return
    if not any(other.parts for other in others):
        raise ValueError(
            f"The data cannot identify the coefficient of {lost.name!r}, which is the same in "
            "every row. Take its term out of the formula."
        )
    raise ValueError(
        f"The data cannot identify the coefficient of {lost.name!r}, whose column follows from "
        f"{listing([x.name for x in others])}. Take one of these terms out of the formula."
    )


def _note(relations: Sequence[Relations]) -> str:
    return (
        f"Left out the columns of {listing(list(dict.fromkeys(x.term for x in relations)))} that "
        "are empty or follow from earlier ones, for which R shows NA. The remaining coefficients "
        "take up their part, so compare levels with contrast or predict."
    )
