"""Which group each row is in, for effects that vary by group."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pp_stonet.io.cells import Column, tidy
from pp_stonet.io.levels import find_levels, match_levels
from pp_stonet.runtime.rows import GROUP, NEW_GROUP, Values


def joined(columns: Sequence[Column]) -> Column:
    """The factor whose levels are the combinations of some columns', as in a:b."""
    if len(columns) == 1:
        return columns[0]
    texts = [pd.Series(c.spread(np.array(c.texts, object), None), c.values.index) for c in columns]
    return Column(":".join(c.name for c in columns), texts[0].str.cat(texts[1:], sep=":"))


def group_labels(column: Column) -> list[str]:
    return [tidy(level) for level in find_levels(column, (), exact=True)[0]]


def group_entries(factors: Sequence[tuple[Column | None, Sequence[str]]], count: int) -> Values:
    """The rows' entries, from each factor's column, if it is given, and its known groups.

    A new group gets a number from its label. Rows that name no group share one.
    """
    known, new = np.full((2, count, len(factors)), [[[-1]], [[0]]], np.int32)
    for k, (column, labels) in enumerate(factors):
        if column is not None:
            known[:, k] = np.maximum(match_levels(column, labels), -1)
            new[:, k] = column.spread([zlib.crc32(text.encode()) >> 8 for text in column.texts], 0)
    return {GROUP: known, NEW_GROUP: new} if (known < 0).any() else {GROUP: known}
