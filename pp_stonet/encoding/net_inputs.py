"""Which of a table's columns a net takes as inputs, and the notes on how it takes them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pp_stonet.encoding.cyclic import CYCLIC, Cyclic, period_of
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.encodings import Encoding, Levels, Scaled
from pp_stonet.encoding.expressions import Expression, callee
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.row_numbers import is_row_names, names_the_rows
from pp_stonet.encoding.scaling import LINEAR_RANGE, among, find_outliers, is_constant
from pp_stonet.io import limits
from pp_stonet.io.cells import PLACEHOLDERS, Column, counted, listing


class SetAside(Exception):
    """A column tells a model nothing. The message is the reason, as in 'set aside as ...'."""


def learn_inputs(
    columns: Columns,
    candidates: Sequence[Expression],
    layout: Sequence[str] = (),
    named: Collection[str] = (),
) -> tuple[InputEncoder, list[str]]:
    """The inputs that are of use, and the reasons for setting the others aside.

    A computed candidate must be among the `columns`, under its text. They get the other notes.
    One that the user has `named` is never taken for an identifier.
    """
    encodings: list[Encoding] = []
    aside: dict[str, list[str]] = {}
    for candidate in candidates:
        name, noted = candidate.name, len(columns.notes)
        try:
            if not (candidate.computed or candidate.as_levels or name in named):
                _require_no_identifier(columns, candidate, alone=len(candidates) == 1)
            encodings.append(_encoding(columns, candidate))
        except SetAside as reason:
            aside.setdefault(str(reason), []).append(name)
            del columns.notes[noted:]
    reasons = [f"Set aside as {reason}: {listing(names, 30)}." for reason, names in aside.items()]
    inputs = InputEncoder(tuple(encodings), tuple(layout))
    computed = (x for x in candidates if x.computed and not x.as_levels and x.text in inputs.names)
    return replace(inputs, computed=tuple(computed)), reasons


def _require_no_identifier(columns: Columns, candidate: Expression, *, alone: bool) -> None:
    """Raises SetAside for a column that only names the rows, and so says nothing of new ones."""
    name, column = candidate.name, columns.column(candidate.name)
    if name in columns.encoder.categorical or column.is_categorical:
        return
    if not alone and is_row_names(columns.frame, name):
        raise SetAside("the rows' names (name it in a formula to keep it)")
    if columns.is_factor(candidate):
        distinct = _hardly_repeats(column) and not columns.is_exact(name)
    else:
        distinct = names_the_rows(columns.frame, name)
    if distinct:
        raise SetAside("identifier-like (name it in a formula to keep it)")


def _encoding(columns: Columns, candidate: Expression) -> Encoding:
    """Raises SetAside if the input is the same in every row."""
    name = candidate.name
    if columns.is_factor(candidate):
        return _levels(columns, name)

    encoding, column, values = columns.quantity(name), columns.column(name), columns.values(name)
    seen = values[~np.isnan(values)]
    if not seen.size:
        raise SetAside("empty")
    if is_constant(seen):
        if len(seen) == len(values):
            raise SetAside("constant")
        return _levels(columns, name)  # only its presence can matter
    filled = _filled(name, len(values) - len(seen))
    if callee(candidate.node) == CYCLIC:
        columns.notes.extend(filled)
        return Cyclic(name=name, missing=encoding.missing, period=period_of(candidate.node))
    columns.notes.extend(_on_extremes(encoding, seen, among(column.weights, ~np.isnan(values))))
    columns.notes.extend(filled)
    return encoding


def _on_extremes(encoding: Scaled, seen: np.ndarray, weights: np.ndarray | None) -> list[str]:
    name, notes = encoding.name, []
    if outliers := int(find_outliers(seen, weights).sum()):
        notes.append(f"Scaled {name!r} without {counted(outliers, 'extreme outlier')}.")
    distance = np.abs(seen / 2 - encoding.centre / 2)
    if far := int((distance > LINEAR_RANGE / 2 * encoding.scale).sum()):
        notes.append(
            f"In {name!r}, compressed {counted(far, 'value')} more than {LINEAR_RANGE:g} "
            "standard deviations from the centre logarithmically."
        )
    return notes


def _levels(columns: Columns, name: str) -> Levels:
    encoding = columns.factor(name)
    if len(encoding.levels) > limits.MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(encoding.levels):,} levels, and the limit is "
            f"{limits.MAX_LEVELS:,}. Pool its rare levels, or leave it out with drop."
        )
    if not encoding.levels:
        raise SetAside("empty")
    if len(encoding.levels) == 1 and not encoding.missing:
        raise SetAside("constant")
    columns.notes.extend(_filled(name, int((columns.codes(name) < 0).sum())))
    return encoding


def _filled(name: str, absent: int) -> list[str]:
    note = f"In {name!r}, filled {counted(absent, 'missing cell')} with the average"
    return [f"{note} and added an indicator."] if absent else []


def _hardly_repeats(column: Column) -> bool:
    """Whether nearly every row has a text of its own, and none is common enough to learn from."""
    filled = [text.casefold() not in PLACEHOLDERS for text in column.texts]
    counts = column.counts[filled]
    many = len(counts) > max(20, counts.sum() / 2) or len(counts) == counts.sum() >= limits.MIN_ROWS
    return bool(many and counts.max() < limits.MIN_ROWS)
