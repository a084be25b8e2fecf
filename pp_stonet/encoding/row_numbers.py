"""Columns of numbers that only name the rows, and so say nothing of new ones.

Where a table was sorted by its response before its rows were numbered, they also give that away.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.io.cells import Column, quoted

_KEY_WORDS = {"id", "pid", "uid", "uuid", "identifier", "unnamed"}
_ROW_WORDS = {"index", "idx", "order", "row", "rownames", "rownum", "rowid", "serial"}
# These can name a quantity too, so a column's values must also count the rows.
_NUMBER_WORDS = {"obs", "observation", "case", "record", "no", "nr", "num", "number", "sr"}
_AXIS_WORDS = {"t", "x", "time", "hour", "day", "week", "month", "year", "age", "step", "dose"}
_FEW_TURNS = 0.1  # of the steps against a trend that rows in random order would take


def names_the_rows(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column has whole numbers that hardly repeat, under a name such as `patient_id`.

    A counter's name has no other words, since `Row No.` names the rows and `trial_no` may not.
    """
    words = _words(name)
    is_key = bool(_KEY_WORDS.intersection(words)) or words[-1:] == ["key"]
    is_counter = set() < set(words) <= _ROW_WORDS | _NUMBER_WORDS
    if not (is_key or (is_counter and not re.search(r"\d", name))):
        return False
    column = Column(name, frame[name])
    if column.is_categorical or column.values.dtype.kind in "bmM":
        return False
    values = pd.to_numeric(column.values, errors="coerce").dropna().to_numpy(float)
    if (distinct := len(np.unique(values))) < 2 or (values != np.floor(values)).any():
        return False
    if is_key:
        return distinct > len(values) / 2
    return distinct == len(values) if _ROW_WORDS.intersection(words) else _is_a_count(values)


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


def check_counters(columns: Columns, names: Iterable[str], responses: np.ndarray) -> list[str]:
    """Notes on those of a dot's columns that count the rows. `responses` are (row, output).

    A real input leaves noise in the response. So if that lies in order along such a column, and the
    column's name is not that of an axis, only the user can tell which of the two came first.
    """
    notes = []
    for name in (name for name in names if _counts_the_rows(columns, name)):
        if any(map(_is_sorted, responses[np.argsort(columns.values(name))].T)):
            raise ValueError(
                f"{name!r} counts the rows, and the response is sorted along it. If it only "
                f"numbers a sorted table, pass drop={name!r} (--drop). If it is a real input, name "
                f"it in the formula, as in net(., {quoted(name)}) or . + {quoted(name)}."
            )
        notes.append(f"{name!r} counts the rows. If it only names them, drop it.")
    return notes


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _counts_the_rows(columns: Columns, name: str) -> bool:
    if _AXIS_WORDS.intersection(word.removesuffix("s") for word in _words(name)):
        return False
    is_number = not columns.is_factor(Expression(name)) and columns.quantity(name).kind == "number"
    return is_number and _is_a_count(columns.values(name))


def _is_a_count(values: np.ndarray) -> bool:
    """Distinct whole numbers, and most of those in their range, as after a shuffle or a split."""
    dense = (values == np.floor(values)).all() and values.max() < values.min() + 2 * len(values)
    return bool(dense and len(np.unique(values)) == len(values))


def _is_sorted(y: np.ndarray) -> bool:
    """Upwards or downwards, or in blocks: by class, or within large groups."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    steps, by_chance = np.diff(codes), (len(y) - (counts**2).sum() / len(y)) / 2
    return bool(min((steps > 0).sum(), (steps < 0).sum()) < _FEW_TURNS * by_chance)
