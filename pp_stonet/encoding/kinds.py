"""Deciding from its training cells what a column is, and so how it is encoded."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.encodings import Date, Encoding, Levels, Number
from pp_stonet.encoding.scaling import LINEAR_RANGE, among, find_outliers, is_constant, moments
from pp_stonet.io import limits
from pp_stonet.io.cells import PLACEHOLDERS, Column, counted, tidy
from pp_stonet.io.dates import is_day_first, read_days
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.levels import find_levels, match_levels
from pp_stonet.io.numerals import read_numbers

_IDENTIFIER_WORDS = {"id", "pid", "uid", "uuid", "identifier", "unnamed"}
_IDENTIFIER_NAMES = {"index", "idx", "order", "row", "rownames", "no", "nr", "number", "serial"}
_AXIS_WORDS = {"t", "x", "time", "hour", "day", "week", "month", "year", "age", "step", "dose"}


class SetAside(Exception):
    """A column tells a model nothing. The message is the reason, as in 'set aside as ...'."""


def choose_encoding(
    column: Column, *, as_levels: bool, missing_words: Collection[str], may_be_counter: bool
) -> tuple[Encoding, list[str]]:
    """A column's encoding and the notes on it. Raises SetAside if it should have none."""
    kind, unit = ("levels", "") if as_levels else kind_of(column)
    if kind == "levels":
        return _levels(column, missing_words, as_levels or column.is_categorical)
    name, notes = column.name, []
    extra: dict[str, Any]
    remedy = "; if the column holds levels, name it in categorical"
    if kind == "date":
        extra = {"day_first": is_day_first(column)}
        values = read_days(column, extra["day_first"], remedy)
        notes.append(f"Read {name!r} as dates, counted in days.")
    else:
        extra = {"unit": unit}
        values = read_numbers(column, unit, remedy)
        if unit:
            notes.append(f"Read {name!r} as numbers in {unit!r}.")
    present = ~np.isnan(values)
    seen, weights = values[present], among(column.weights, present)
    if not seen.size:
        raise SetAside("empty")
    if is_constant(seen):
        if len(seen) == len(values):
            raise SetAside("constant")
        return _levels(column, PLACEHOLDERS, exact=False)  # only its presence can matter
    if kind == "number" and _is_identifier(name, seen):
        raise SetAside("identifier-like")
    if may_be_counter and column.values.dtype.kind in "iu" and _is_counter(name, seen):
        raise SetAside("a row counter (write its values as 1.0, 2.0, ... to keep it)")
    outliers = find_outliers(seen, weights)
    centre, scale = moments(seen[~outliers], among(weights, ~outliers))
    if outliers.any():
        notes.append(f"Scaled {name!r} without {counted(int(outliers.sum()), 'extreme outlier')}.")
    far = int((np.abs(seen / 2 - centre / 2) > LINEAR_RANGE / 2 * scale).sum())
    if far:
        notes.append(
            f"In {name!r}, compressed {counted(far, 'value')} more than {LINEAR_RANGE:g} "
            "standard deviations from the centre logarithmically."
        )
    absent = len(values) - len(seen)
    build = Date if kind == "date" else Number
    missing = float(np.average(~present, weights=column.weights))
    encoding = build(name=name, missing=missing, centre=centre, scale=scale, **extra)
    return encoding, notes + _filled(name, absent)


def _levels(
    column: Column, missing_words: Collection[str], exact: bool
) -> tuple[Encoding, list[str]]:
    filled = int(column.counts.sum())
    count = len(column.counts)
    if not exact and (count > max(20, filled / 2) or count == filled >= limits.MIN_ROWS):
        raise SetAside("identifier-like")
    levels, notes = find_levels(column, missing_words, exact)
    if len(levels) > limits.MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} has {len(levels):,} levels, and the limit is "
            f"{limits.MAX_LEVELS:,}. Pool its rare levels, or leave it out with drop."
        )
    if not levels:
        raise SetAside("empty")
    codes = match_levels(column, levels)
    seen = codes[codes >= 0]
    absent = len(codes) - len(seen)
    if len(levels) == 1 and not absent:
        raise SetAside("constant")
    totals = np.bincount(seen, among(column.weights, codes >= 0), len(levels))
    encoding = Levels(
        name=column.name,
        missing=float(np.average(codes < 0, weights=column.weights)),
        levels=tuple(tidy(level) for level in levels),
        shares=tuple((totals / totals.sum()).tolist()),
    )
    return encoding, notes + _filled(column.name, absent)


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
    """Whether a column is R's row names: whole, distinct, and under the name that R makes up."""
    lone_x = re.fullmatch(r"X(\.\d+)?", name) and not {"Y", "Y.1"} & set(frame.columns)
    if not (re.fullmatch(r"\.\.\.\d+", name) or (lone_x and name in frame.columns[:2])):
        return False
    values = frame[name]
    whole = Column(name, values).is_numeric and bool(((values % 1 == 0) & (values > 0)).all())
    # X is also the name of real inputs, so it must hold nearly every number from 1.
    return whole and values.is_unique and (not lone_x or values.max() <= 1.1 * len(values))


def _is_counter(name: str, values: np.ndarray) -> bool:
    """1, 2, 3, ... down the rows, with few gaps, unless the name says that it is an axis."""
    if _AXIS_WORDS.intersection(word.removesuffix("s") for word in _words(name)):
        return False
    steps = np.diff(values)
    return bool(values[0] in (0, 1) and (steps > 0).all() and (steps == 1).mean() > 0.9)
