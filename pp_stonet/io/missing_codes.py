"""Values that stand for a missing cell: those that the user names, and those that look so."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product, takewhile
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.cells import Column, counted, tidy
from pp_stonet.io.dates import looks_like_date
from pp_stonet.io.levels import holds_any

# By column, or under None for every column. An empty list says that the values are all real.
Codes = dict[str | None, list[str]]

# Such as -1, -1000, -66, -998, -9.99, 99, 9998, 999.9 and 888.
_CODE = re.compile(r"-\d|-10{3,4}|-(\d)\1+|(-9|-?9+[6-9])(\.9+)?|([78])\4+")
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
        if own is not None:
            found[None if name is None else str(name)] = [tidy(value) for value in values]
    return found


def without_codes(values: pd.Series, codes: list[str]) -> pd.Series:
    column = Column(str(values.name), values)
    if column.is_numeric:
        numbers = pd.to_numeric(pd.Series(codes).str.replace(",", "."), errors="coerce").dropna()
        single = str(values.dtype).lower() == "float32"
        coded = values.isin(numbers.astype("float32") if single else numbers).to_numpy()
    elif values.dtype.kind == "M":
        # One at a time, since pandas 2 parses no list that holds a year such as 9999.
        dates = [str(pd.Timestamp(x).tz_localize(None)) for x in codes if looks_like_date(x)]
        coded = holds_any(Column(column.name, values.dt.tz_localize(None)), dates)
    else:
        coded = holds_any(column, codes)
    if column.is_categorical:
        levels = Column("", pd.Series(values.cat.categories))
        unwanted = holds_any(levels, codes)
        return values.cat.remove_categories(values.cat.categories[unwanted])
    return values.mask(coded) if coded.any() else values


def apparent_codes(
    column: Column,
    numbers: np.ndarray,
    labelled: Collection[float] = (),
    span: Sequence[float] = (),
) -> str:
    """A clause on the values, such as -999, that look like codes; empty if there are none.

    They are the column's lowest or highest, and far from all the others. `labelled` are those of
    the `numbers` that have a label in their file, for which less is enough. For new rows, `span`
    has the ends of the training values, which count among the others.
    """
    values = np.union1d(numbers[~np.isnan(numbers)], span)

    def as_written(value: float) -> str:
        cells = column.values[numbers == value]
        return tidy(cells.iloc[0]) if len(cells) else f"{value:.4g}"

    def suspects(end: np.ndarray) -> int:
        unknown = takewhile(lambda x: x not in span, end[:_MOST_CODES])
        like = (x in labelled or _CODE.fullmatch(tidy(x)) for x in unknown)
        return len(list(takewhile(bool, like)))

    sizes = product(range(suspects(values) + 1), range(suspects(values[::-1]) + 1))
    for below, above in sorted(sizes, key=sum, reverse=True)[:-1]:
        rest = values[below : len(values) - above]
        ends = [*values[:below], *values[len(values) - above :]]
        if len(rest) > 1 and all(_is_code(x, rest, labelled=x in labelled) for x in ends):
            written = map(as_written, ends)
            low, high = (f"{x:.4g}" if column.is_numeric else as_written(x) for x in rest[[0, -1]])
            rows = counted(int(np.isin(numbers, ends).sum()), "row")
            return (
                f"{column.name!r} is {' or '.join(written)} in {rows}, and otherwise from {low} "
                f"to {high}"
            )
    return ""


def _is_code(value: float, rest: np.ndarray, *, labelled: bool) -> bool:
    """Distances are halved, so that none overflows."""
    gap, width = np.abs(value / 2 - rest[[0, -1]] / 2).min(), rest[-1] / 2 - rest[0] / 2
    text, alone_below_0 = tidy(value), value < 0 <= rest[0]
    if labelled:  # as the ends of a scale can be too
        return gap > width or alone_below_0 or bool(value > 0 and _CODE.fullmatch(text))
    if _NINES.fullmatch(text) and (alone_below_0 or (value < -100 and gap > width)):
        return True
    return gap / _GAP > width
