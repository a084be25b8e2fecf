"""Which of a table's columns a net takes as inputs, and the notes on how it takes them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.encodings import Encoding, Levels, Scaled
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.scaling import LINEAR_RANGE, among, find_outliers, is_constant
from pp_stonet.io import limits
from pp_stonet.io.cells import Column, counted, listing
from pp_stonet.io.frames import is_bare

_IDENTIFIER_WORDS = {"id", "pid", "uid", "uuid", "identifier", "unnamed"}
_IDENTIFIER_NAMES = {"index", "idx", "order", "row", "rownames", "no", "nr", "number", "serial"}
_AXIS_WORDS = {"t", "x", "time", "hour", "day", "week", "month", "year", "age", "step", "dose"}


class SetAside(Exception):
    """A column tells a model nothing. The message is the reason, as in 'set aside as ...'."""


def learn_inputs(
    columns: Columns, candidates: Sequence[Expression], layout: Sequence[str] = ()
) -> tuple[InputEncoder, list[str]]:
    """The inputs that are of use, and the reasons for setting the others aside.

    A computed candidate must be among the `columns`, under its text. They get the other notes.
    """
    may_be_counter = len(candidates) > 1 and not is_bare(columns.frame)
    encodings: list[Encoding] = []
    aside: dict[str, list[str]] = {}
    for candidate in candidates:
        name, noted = candidate.name, len(columns.notes)
        try:
            encodings.append(_encoding(columns, candidate, may_be_counter))
        except SetAside as reason:
            aside.setdefault(str(reason), []).append(name)
            del columns.notes[noted:]
    reasons = [f"Set aside as {reason}: {listing(names, 30)}." for reason, names in aside.items()]
    inputs = InputEncoder(tuple(encodings), tuple(layout))
    computed = (x for x in candidates if x.computed and not x.as_levels and x.text in inputs.names)
    return replace(inputs, computed=tuple(computed)), reasons


def _encoding(columns: Columns, candidate: Expression, may_be_counter: bool) -> Encoding:
    """Raises SetAside if the input should have none."""
    name = candidate.name
    declared = candidate.as_levels or name in columns.encoder.categorical
    if may_be_counter and not declared and is_row_names(columns.frame, name):
        raise SetAside("the rows' names (rename it to keep it)")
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
    if encoding.kind == "number" and _is_identifier(name, seen):
        raise SetAside("identifier-like")
    if may_be_counter and column.values.dtype.kind in "iu" and _is_counter(name, seen):
        raise SetAside("a row counter (write its values as 1.0, 2.0, ... to keep it)")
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
    counts = columns.column(name).counts
    count, filled = len(counts), int(counts.sum())
    distinct = count > max(20, filled / 2) or count == filled >= limits.MIN_ROWS
    if distinct and not columns.is_exact(name):
        raise SetAside("identifier-like")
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


def _is_identifier(name: str, values: np.ndarray) -> bool:
    """Whole numbers, hardly repeated, under a name such as `patient_id` or `Order`."""
    words = _words(name)
    if not words or (values != np.floor(values)).any():
        return False
    if _IDENTIFIER_WORDS.intersection(words) or words[-1] == "key":
        return len(np.unique(values)) > len(values) / 2
    return len(words) == 1 and words[0] in _IDENTIFIER_NAMES and len(set(values)) == len(values)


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


def _is_counter(name: str, values: np.ndarray) -> bool:
    """1, 2, 3, ... down the rows, with few gaps, unless the name says that it is an axis."""
    if _AXIS_WORDS.intersection(word.removesuffix("s") for word in _words(name)):
        return False
    steps = np.diff(values)
    return bool(values[0] in (0, 1) and (steps > 0).all() and (steps == 1).mean() > 0.9)
