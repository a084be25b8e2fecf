"""Add a treatment to a table's model: fit its propensity, and measure the overlap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pp_stonet.checks import diverged
from pp_stonet.descriptions.changes import Cases
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.descriptions.table_changes import TableChanges
from pp_stonet.descriptions.table_defaults import table_rows
from pp_stonet.descriptions.treatment import Propensity, Treatment
from pp_stonet.encoding.encodings import Encoding
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.encoding.scaling import among, moments
from pp_stonet.io.cells import Column, listing, tidy
from pp_stonet.io.frames import find_columns, has_columns
from pp_stonet.io.levels import match_levels
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.model.terms.base import PSI_TERMS
from pp_stonet.runtime.rows import (
    TREATMENT,
    WEIGHT,
    Rows,
    observations,
    take,
    weights_of,
    without_weights,
)
from pp_stonet.train.estimate import estimate
from pp_stonet.train.options import Options
from pp_stonet.train.search import Rule

_HIDDEN, _STARTS = (16,), 2
_MOST_LEVELS, _FEW_MISSING = 20, 0.05
_MOST_WRITTEN_OUT = 20_000
# A level is all but absent where its probability is below this share of its overall one. For two
# levels of equal size that is the usual bound of 0.05.
_ABSENT = 0.1


def with_treatment(
    table: Prepared,
    description: TableDescription,
    name: Any,
    options: Options,
    filled: Sequence[Encoding] = (),
) -> tuple[Prepared, TableDescription]:
    """The propensity reads no input with many `filled` cells, which tell of the treatment."""
    incomplete = [own.name for own in filled if own.missing > _FEW_MISSING]
    if incomplete:
        text = (
            f"The propensity leaves out {listing(incomplete)}, as over {_FEW_MISSING:.0%} of the "
            'cells are missing, so overlap may be worse than stated. missing="indicator" checks it.'
        )
        table = replace(table, cautions=(*table.cautions, text))
    changes, rows = description.changes(), table_rows(table)
    name = _found(table, changes.names, name)
    column, weights = Column(name, table.frame[name], table.positions), weights_of(rows)
    levels, t = _read(changes, column, weights)
    if not levels:  # fail now if the effect, a slope, cannot be taken after the chains have run
        changes.direction(Cases(rows, table.frame), name)
    shares = np.eye(len(levels))[t] if levels else t[:, None]
    mean = np.average(shares, 0, weights)
    sd = np.sqrt(np.average((shares - mean) ** 2, 0, weights))

    reading, alone, regressors, has_coefficient = changes.readers(name)
    own = () if has_coefficient else tuple(np.flatnonzero(alone).tolist())
    for other in map(changes.readers, incomplete):
        reading, regressors = reading | other.columns, regressors | other.regressors
    columns, design = (tuple(np.flatnonzero(~mask).tolist()) for mask in (reading, regressors))
    propensity = _fitted(table, description, columns, design, rows, t, len(levels), options)
    expected = propensity.at(rows) if propensity else np.tile(mean[bool(levels) :], (len(t), 1))
    standard = [moments(rows["X"][:, j].astype(float), weights) for j in own]
    if propensity:
        standard += zip(mean[bool(levels) :], sd[bool(levels) :], strict=True)
    centres, scales = np.reshape(standard, (-1, 2)).T
    overlap = _overlap(expected, shares, mean, weights)
    treatment = Treatment(name, levels, own, propensity, centres, scales, *overlap)

    description = replace(description, treatment=treatment)
    if not (standard and table.inputs.names):  # a model with no net shrinks nothing
        return table, description
    term: dict[str, Any] = {"treatment": (len(own), len(standard) - len(own))}
    if description.family.gated:
        term[PSI_TERMS] = {**description.arguments.get(PSI_TERMS, {}), **term}
    description = description.with_arguments(**term, arms=len(own) * bool(levels))
    return replace(table, entries={**table.entries, TREATMENT: treatment.entry(rows)}), description


def _found(table: Prepared, names: list[str], name: Any) -> str:
    inputs = table.frame[names]
    if not isinstance(name, str):
        raise TypeError(f"treatment must be the name of one column, not {type(name).__name__}.")
    if not has_columns(inputs, [name]):
        aside = [note for note in table.notes if note.startswith("Set aside")]
        text = f"treatment={name!r} is not an input. Use one of: {listing(list(inputs), 30)}."
        raise ValueError(" ".join([text, *aside]))
    return find_columns(inputs, [name], "treatment")[0]


def _read(
    changes: TableChanges, column: Column, weights: np.ndarray
) -> tuple[tuple[Any, ...], np.ndarray]:
    """The levels and each row's code; or no levels, and the standardised dose."""
    labels = changes.levels_of(column.name)
    values = match_levels(column, labels) if labels else changes.numbers(column)
    if (absent := values < 0 if labels else np.isnan(values)).any():
        raise ValueError(f"{column.locate(absent)}. Leave out the rows without a treatment.")
    if len(labels) > _MOST_LEVELS:
        raise ValueError(
            f"The treatment {column.name!r} has {len(labels):,} levels, and the limit is "
            f"{_MOST_LEVELS}. Pool them, or give a dose as numbers."
        )
    if labels:
        return tuple(labels), values.astype(np.int32)
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) == 2:
        given = column.values.iloc[[codes.argmin(), codes.argmax()]]
        return tuple(given.tolist() if column.is_numeric else map(tidy, given)), codes
    centre, scale = moments(values, weights)
    return (), ((values - centre) / scale).astype(np.float32)


def _fitted(
    table: Prepared,
    description: TableDescription,
    columns: tuple[int, ...],
    regressors: tuple[int, ...],
    rows: Rows,
    t: np.ndarray,
    levels: int,
    options: Options,
) -> Propensity | None:
    # Numbers for names let tables of one shape share compiled code.
    owners = [f"{description.inputs.owner[j]}" for j in columns] + [f"d{k}" for k in regressors]
    if not owners:
        return None
    arguments = {
        "inputs": tuple(owners),
        "hidden": _HIDDEN,
        "outputs": levels if levels > 2 else 1,
        "activation": "mixed",
        "noise": (DEFAULT_NOISE,),
        "prior": "hierarchical",
        "skip": True,
        "family": {0: "gaussian", 2: "bernoulli"}.get(levels, "categorical"),
        "temperature": 1.0,
    }
    empty = Propensity(columns, regressors, arguments, {})
    own = {"X": empty.covariates(rows), "y": t} | {k: rows[k] for k in rows.keys() & {WEIGHT}}
    groups = table.groups
    if WEIGHT in own and len(t) <= _MOST_WRITTEN_OUT:  # folds of a few cells cannot choose lambda
        each = observations(own, _MOST_WRITTEN_OUT)
        own, groups = take(without_weights(own), each), among(groups, each)
    plain = Options("auto", "hmc", _STARTS, 0, "auto", options.seed, options.progress)
    with diverged():
        found = estimate(empty.program, own, plain, Rule(tolerance=0), groups, False, False)
    return replace(empty, estimates=found.trained.values)


def _overlap(
    expected: np.ndarray, observed: np.ndarray, mean: np.ndarray, weights: np.ndarray
) -> tuple[float, tuple[tuple[float, float], ...]]:
    if len(mean) == 1:
        return max(1 - float(np.average((observed - expected)[:, 0] ** 2, 0, weights)), 0.0), ()
    chances = np.column_stack([1 - expected.sum(axis=1), expected])
    ends = np.quantile(chances, [0.05, 0.95], 0, weights=weights, method="inverted_cdf")
    lacking = np.average((chances < _ABSENT * mean).any(axis=1), 0, weights)
    return float(lacking), tuple(map(tuple, ends.T.tolist()))
