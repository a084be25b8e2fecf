"""Values that stand for a missing cell: those that the user names, and those that look so."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.cells import Column, counted, tidy
from pp_stonet.io.dates import looks_like_date
from pp_stonet.io.levels import match_levels

# By column, or under None for every column.
Codes = dict[str | None, list[str]]

_CODE = re.compile(r"-\d+(\.9+)?|9+[6-9](\.9+)?|([78])\3+")
_NINES = re.compile(r"-9+[6-9]")
_MOST_CODES = 3
_GAP = 5  # times the range of the other values


def as_codes(na_values: Any) -> Codes:
    by_column = na_values if isinstance(na_values, Mapping) else {None: na_values}
    found: Codes = {}
    for name, own in by_column.items():
        listed = isinstance(own, Iterable) and not isinstance(own, str)
        values = list(own) if listed else [own] * (own is not None)
        if not all(map(pd.api.types.is_scalar, values)):
            raise TypeError(
                "na_values must list values, such as [-999, 'refused'], or map columns to such "
                f"lists, not {na_values!r}."
            )
        if values:
            found[None if name is None else str(name)] = [tidy(value) for value in values]
    return found


def without_codes(values: pd.Series, codes: list[str]) -> pd.Series:
    column = Column(str(values.name), values)
    if column.is_numeric:
        numbers = pd.to_numeric(pd.Series(codes).str.replace(",", "."), errors="coerce").dropna()
        single = str(values.dtype).lower() == "float32"
        coded = values.isin(numbers.astype("float32") if single else numbers).to_numpy()
    elif values.dtype.kind == "M":
        dates = pd.to_datetime([x for x in codes if looks_like_date(x)], format="mixed")
        coded = values.dt.tz_localize(None).isin(dates).to_numpy()
    else:
        coded = np.any([match_levels(column, [code]) == 0 for code in codes], axis=0)
    if column.is_categorical:
        levels = Column("", pd.Series(values.cat.categories))
        unwanted = np.any([match_levels(levels, [code]) == 0 for code in codes], axis=0)
        return values.cat.remove_categories(values.cat.categories[unwanted])
    return values.mask(coded) if coded.any() else values


def code_cautions(name: str, numbers: np.ndarray) -> list[str]:
    """A sentence on values such as -999 or 99 that lie far from all the others."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    for size in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        for own, rest in ((np.s_[:size], values[size:]), (np.s_[-size:], values[:-size])):
            texts = [tidy(value) for value in values[own]]
            gap = np.abs(np.subtract.outer(values[own] / 2, rest[[0, -1]] / 2)).min()
            far = gap / _GAP > rest[-1] / 2 - rest[0] / 2 and all(map(_CODE.fullmatch, texts))
            if far or (rest[0] >= 0 and all(map(_NINES.fullmatch, texts))):
                rows = counted(int(counts[own].sum()), "row")
                return [
                    f"{name!r} is {' or '.join(texts)} in {rows}, "
                    f"and otherwise from {rest[0]:.4g} to {rest[-1]:.4g}. If that stands for a "
                    "missing value, name it in na_values (--na-values); it now counts as a number."
                ]
    return []
