"""Which of a table's columns a net takes as inputs, and the notes on how it takes them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.encodings import Encoding, Levels, Scaled
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.scaling import LINEAR_RANGE, among, find_outliers, is_constant
from pp_stonet.io import limits
from pp_stonet.io.cells import PLACEHOLDERS, Column, counted, listing

_IDENTIFIER_WORDS = {"id", "pid", "uid", "uuid", "identifier", "unnamed"}
_IDENTIFIER_NAMES = {"index", "idx", "rownames"}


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
        raise SetAside("the rows' names (rename it to keep it)")
    if columns.is_factor(candidate):
        distinct = _hardly_repeats(column) and not columns.is_exact(name)
    else:
        distinct = columns.quantity(name).kind == "number" and _is_identifier(columns, name)
    if distinct:
        raise SetAside("identifier-like")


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
    if column.values.dtype.kind in "iu" and seen[0] in (0, 1) and (np.diff(seen) == 1).all():
        columns.notes.append(f"{name!r} counts the rows. If it only names them, drop it.")
    columns.notes.extend(_on_extremes(encoding, seen, among(column.weights, ~np.isnan(values))))
    columns.notes.extend(_filled(name, len(values) - len(seen)))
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


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _hardly_repeats(column: Column) -> bool:
    """Whether nearly every row has a text of its own, and none is common enough to learn from."""
    filled = [text.casefold() not in PLACEHOLDERS for text in column.texts]
    counts = column.counts[filled]
    many = len(counts) > max(20, counts.sum() / 2) or len(counts) == counts.sum() >= limits.MIN_ROWS
    return bool(many and counts.max() < limits.MIN_ROWS)


def _is_identifier(columns: Columns, name: str) -> bool:
    """Whole numbers, hardly repeated, under a name such as `patient_id` or `index`."""
    words = _words(name)
    is_key = bool(_IDENTIFIER_WORDS.intersection(words)) or words[-1:] == ["key"]
    if not (is_key or (len(words) == 1 and words[0] in _IDENTIFIER_NAMES)):
        return False
    values = columns.values(name)
    values = values[~np.isnan(values)]
    distinct = len(np.unique(values))
    enough = distinct > len(values) / 2 if is_key else distinct == len(values)
    return bool(distinct > 1 and enough and (values == np.floor(values)).all())


def is_row_names(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column holds row names: whole, distinct, and under a name that R or pandas made."""
    lone_x = re.fullmatch(r"X(\.\d+)?", name) and not {"Y", "Y.1"} & set(frame.columns)
    if not (
        re.fullmatch(r"(\.\.\.|Unnamed: )[\d.]+", name) or (lone_x and name in frame.columns[:2])
    ):
        return False
    values = frame[name]
    whole = Column(name, values).is_numeric and bool(((values % 1 == 0) & (values >= 0)).all())
    # X is also the name of real inputs, so it must hold nearly every number from 1.
    return whole and values.is_unique and (not lone_x or values.between(1, 1.1 * len(values)).all())
