"""Stopping at numbers, such as -999, that may stand for a missing cell."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import pandas as pd

from pp_stonet.encoding.encodings import Encoding, Number
from pp_stonet.io.cells import Column, fold
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.dates import read_days
from pp_stonet.io.files import LABELLED_VALUES
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.missing_codes import apparent_codes
from pp_stonet.io.numerals import read_numbers

_MOST_NAMED = 8


def require_no_codes_in_new_rows(frame: pd.DataFrame, encodings: Iterable[Encoding]) -> None:
    """Raise at a code among the new rows and the values that the `encodings` were learnt from."""
    spans = {fold(x.name): x.span for x in encodings if isinstance(x, Number) and x.span}
    require_no_codes(frame, (Column(x, frame[x]) for x in frame if fold(x) in spans), spans)


def require_no_codes(
    frame: pd.DataFrame, columns: Iterable[Column], spans: Mapping[str, Sequence[float]] = {}
) -> None:
    """Raise if any of the columns seems to hold a code, and the user has not called it real."""
    conventions, labelled = Conventions.of(frame), frame.attrs.get(LABELLED_VALUES, {})
    unsettled = ((x, fold(x.name)) for x in columns if not conventions.is_real(x.name))
    each = ((x.name, _codes(x, labelled.get(k, ()), spans.get(k, ()))) for x, k in unsettled)
    found = {name: text for name, text in each if text}
    if found:
        clauses, first = list(found.values()), next(iter(found))
        more = f"; and {len(found) - _MOST_NAMED:,} more" * (len(found) > _MOST_NAMED)
        raise ValueError(
            f"{'; '.join(clauses[:_MOST_NAMED])}{more}. If such a value stands for a missing cell, "
            "name it in na_values (--na-values). If all values are real, pass na_values=[] "
            f"(--na-values with no value), or for one column na_values={{{first!r}: []}} (--real)."
        )


def _codes(column: Column, labelled: Collection[float], span: Sequence[float]) -> str:
    kind, unit = kind_of(column)
    if kind == "levels" or (kind == "date" and not labelled):
        return ""
    try:
        numbers = read_days(column, None) if kind == "date" else read_numbers(column, unit)
    except ValueError:  # the encoder names the cell, with the remedy for the column's role
        return ""
    return apparent_codes(column, numbers, labelled, span)
