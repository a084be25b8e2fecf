"""Whether a sheet's last row holds the totals of the others."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from pp_stonet.io.cells import Column, fold, tidy
from pp_stonet.io.column_types import typed
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.io.numerals import read_numbers

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


def has_totals(
    frame: pd.DataFrame, decimal: str | None, levels: Mapping[str, Sequence[str]]
) -> bool:
    """It must start with a word such as 'Total' that is no known level, and its numbers add up.

    The row is data if it is like any other with a rare level. In between, that is an error.
    `levels` are those of training, by the column's folded name.
    """
    if len(frame) < 3 or (last := frame.iloc[-1].dropna()).empty:
        return False
    name, word, above = last.index[0], tidy(last.iloc[0]), frame.iloc[:-1]
    if not _TOTAL.fullmatch(word):
        return False
    first = Column(name, above[name])
    if fold(word) in map(fold, [*first.texts, *levels.get(fold(name), ())]):
        return False
    sums = [x for own in last.index[1:] if (x := _adds_up(Column(own, frame[own]), decimal))]
    if "sum" in sums and "neither" not in sums:
        return True
    has_gaps = (frame.iloc[-1].isna() & above.notna().all()).any()
    names_rows = len(first.texts) == len(above) >= MIN_ROWS
    if "sum" in sums or has_gaps or names_rows or kind_of(first)[0] != "levels":
        raise ValueError(
            f"its last row starts with {word!r}, but its numbers are not all the sums of those "
            "above. If the row is a summary, remove it. If it is data, move it above another row."
        )
    return False


def _adds_up(column: Column, decimal: str | None) -> str | None:
    """Whether the last cell is the 'sum' or the 'mean' of the others, or 'neither'.

    It is None if the column cannot tell, as one of words or of zeros cannot.
    """
    with suppress(ValueError):
        column = Column(column.name, typed(column, decimal))
        numbers = read_numbers(column, kind_of(column)[1])
        last, others = numbers[-1], numbers[:-1][~np.isnan(numbers[:-1])]
        if np.isnan(last) or not others.any() or column.storage == "boolean":
            return None
        rounding = 0.01 * np.linalg.norm(others)  # of cells that show only two or three digits
        if abs(last - others.sum()) <= rounding:
            return "sum"
        return "mean" if abs(last * len(others) - others.sum()) <= rounding else "neither"
    return None
