"""Each row's group, for a factor of one column or of several, as in (1 | a:b)."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pp_stonet.encoding.encoder import Columns
from pp_stonet.io.cells import listing
from pp_stonet.io.frames import has_columns
from pp_stonet.io.levels import MISSING


def with_factor(columns: Columns, factor: Sequence[str]) -> Columns:
    """With a column, named as in a:b, whose levels are the combinations of the factor's."""
    if len(factor) == 1:
        return columns
    first, *others = (_labels(columns, name) for name in factor)
    return columns.with_values({":".join(factor): first.str.cat(others, sep=":")})


def known_groups(columns: Columns, factor: Sequence[str]) -> np.ndarray:
    """Each row's position among the training groups, or -1."""
    if not has_columns(columns.frame, factor):
        return np.full(len(columns), -1)
    for name in factor:
        _require_no_lost_label(columns, name)
    return np.maximum(with_factor(columns, factor).codes(":".join(factor)), -1)


def new_groups(columns: Columns, factor: Sequence[str]) -> np.ndarray:
    """A number for each row's label. Missing cells, and an absent column, count as one label."""
    first, *others = (_labels(columns, name, spelt_as_known=len(factor) > 1) for name in factor)
    codes, labels = pd.factorize(first.str.cat(others, sep=":", na_rep="") if others else first)
    return np.array([*(zlib.crc32(label.encode()) >> 8 for label in labels), 0])[codes]


def _require_no_lost_label(columns: Columns, name: str) -> None:
    lost = columns.factor(name).lost_to_pandas
    if lost and (absent := columns.codes(name) == MISSING).any():
        raise ValueError(
            f"{columns.column(name).locate(absent)}, which could be the group {listing(lost)}, as "
            "pandas reads it, or a new one. Pass the file's path, or fill in a label."
        )


def _labels(columns: Columns, name: str, *, spelt_as_known: bool = True) -> pd.Series:
    if not has_columns(columns.frame, [name]):
        return pd.Series([None] * len(columns), dtype="string")
    column = columns.column(name)
    labels = column.spread(np.array(column.texts, object), None)
    if spelt_as_known:
        codes, levels = columns.codes(name), np.array([*columns.factor(name).levels, None], object)
        labels = np.where(codes >= MISSING, levels[codes.clip(MISSING)], labels)
    return pd.Series(labels, dtype="string")
