"""Dates and times, as days since the start of 1970 in UTC."""

import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.cells import PLACEHOLDERS, Column

_TIME = r"(?:[T ,:]+\d{1,2}:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ISO = re.compile(r"\d{4}-(?:0[1-9]|1[0-2])(?:-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?)?")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/]|\.(?=\d\d?\.\d{{4}}))(\d\d?)\2(?:\d{{4}}|\d\d){_TIME}")
_UNAMBIGUOUS = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|\d\d{_MONTH}(?:\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)
# Of a date that ends in a year of two digits: what stands before the year, and the year.
_SHORT_YEAR = re.compile(
    rf"^(\d\d?[-/]\d\d?[-/]|\d\d?[- ]?{_MONTH}[- ,]*)(\d\d)(?!\d)", re.IGNORECASE
)
_MOST_YEARS_AHEAD = 10
DATE_ORDER_REMEDY = (
    "Say which with --dates day-first or month-first (dates= in read_table), or write the dates as "
    "year-month-day, such as 2024-01-31."
)
_FORMS: dict[str, dict[str, Any]] = {
    "iso": {"format": "ISO8601"},
    "day first": {"format": "mixed", "dayfirst": True},
    "month first": {"format": "mixed"},
}


def looks_like_date(text: str) -> bool:
    """Whether text has the shape of a date. A bare number or a month's name does not."""
    return any(pattern.fullmatch(text) for pattern in (_ISO, _YEAR_LAST, _UNAMBIGUOUS))


def is_day_first(column: Column) -> bool | None:
    """Whether dates such as 01/02/2024 put the day first; None if the column has none.

    Raises ValueError if no date in the column settles it.
    """
    if column.values.dtype.kind == "M":
        return None
    matches = [_YEAR_LAST.fullmatch(text) for text in column.texts]
    matches = [m if m and m[2] != "." else None for m in matches]  # 01.02.2024 is day first
    if any(m and int(m[1]) > 12 for m in matches):
        return True
    if any(m and int(m[3]) > 12 for m in matches):
        return False
    unclear = column.spread([bool(m and int(m[1]) != int(m[3])) for m in matches], False)
    if unclear.any():
        raise ValueError(
            f"{column.locate(unclear)}, which could have the day or the month first. "
            + DATE_ORDER_REMEDY
        )
    return None


def with_full_years(column: Column, last_year: int) -> pd.Series:
    """The column's text, with each year of two digits as the latest one up to `last_year`."""

    def full(date: re.Match[str]) -> str:
        return f"{date[1]}{last_year - (last_year - int(date[2])) % 100}"

    texts = [_SHORT_YEAR.sub(full, text) for text in column.texts]
    return pd.Series(np.array([*texts, None], object)[column.distinct[0]], column.values.index)


def read_days(column: Column, day_first: bool | None, remedy: str = "") -> np.ndarray:
    """A column of dates in days, NaN where missing. Any other cell is a ValueError."""
    if column.values.dtype.kind == "M":
        return _days(pd.to_datetime(column.values, utc=True))
    if day_first is None:
        day_first = is_day_first(column)
    texts = column.texts
    days = days_in_order(texts, bool(day_first))
    blank = np.array([text.casefold() in PLACEHOLDERS for text in texts], dtype=bool)
    stray = column.spread(np.isnan(days) & ~blank, False)
    if stray.any():
        raise ValueError(
            f"{column.locate(stray)}, where a date is expected. "
            f"Write it as year-month-day, such as 2024-01-31, or leave the cell empty{remedy}."
        )
    ahead = days > time.time() / 86_400 + 365.25 * _MOST_YEARS_AHEAD
    unclear = [far and bool(_SHORT_YEAR.match(x)) for far, x in zip(ahead, texts, strict=True)]
    if any(unclear):
        raise ValueError(
            f"{column.locate(column.spread(unclear, False))}, whose century is not clear. Name the "
            "latest year that the column can hold with --last-year (last_year= in read_table), or "
            "write the years in full."
        )
    return column.spread(days, np.nan)


def days_in_order(texts: Sequence[str], day_first: bool) -> np.ndarray:
    """Each text in days, or NaN if it is no date with the day and the month in this order."""
    # SAS joins the time to the date with a colon.
    spaced = pd.Series([re.sub(r"(?<=[a-zA-Z]\d{4}):", " ", x) for x in texts], dtype=object)
    forms = np.array([_form(text, day_first) for text in spaced], dtype=object)
    days = np.full(len(spaced), np.nan)
    for form, options in _FORMS.items():
        chosen = forms == form
        days[chosen] = _days(pd.to_datetime(spaced[chosen], utc=True, errors="coerce", **options))
    return days


def _form(text: str, day_first: bool) -> str | None:
    """The key in _FORMS that reads the text, or None if it is no date."""
    if _ISO.fullmatch(text):
        return "iso"
    parts = _YEAR_LAST.fullmatch(text)
    if parts is None:
        return "month first" if _UNAMBIGUOUS.fullmatch(text) else None
    day_first = day_first or parts[2] == "."
    if int(parts[3] if day_first else parts[1]) > 12:
        return None  # pandas takes dayfirst as a hint, and would swap the day and the month
    return "day first" if day_first else "month first"


def _days(stamps: pd.Series) -> np.ndarray:
    instants = stamps.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return (instants - np.datetime64(0, "us")) / np.timedelta64(1, "D")
