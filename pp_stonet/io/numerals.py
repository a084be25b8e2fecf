"""Numbers written as text: signs, units, thousands separators and the decimal mark."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from pp_stonet.io.cells import PLACEHOLDERS, Column

_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_CURRENCY = "$€£¥₹₩₽"
_FORMATTED = re.compile(
    rf"(?P<sign>[+-]?)(?P<before>[{_CURRENCY}]?) ?"
    r"(?P<digits>[+-]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][+-]?\d+)?)(?P<minus>-?)"
    rf"(?P<after> ?[%{_CURRENCY}]| ?°[CF]?| [^\W\d_][^\s]{{0,11}}|(?:[kmcμ]?[gm]|ml|ms|lbs?))?"
)
_SIGN_OUTSIDE = re.compile(rf"^([{_CURRENCY}]?) ?\((.*)\)( ?[%{_CURRENCY}])?$")
DAYS = "days"  # the unit of durations
_DURATION = re.compile(r"-?\d{1,5} days?(,? \+?\d\d?:\d\d:\d\d(\.\d{1,9})?)?")
_HOURS = re.compile(r"-?\d{1,6}:\d\d:\d\d(\.\d{1,9})?")
_LONGEST = 400  # characters; the largest double has 309 digits
_MOST_ANSWERS = 30
_MARKED = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})"
        rf"([{mark}]\d+)?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def _narrow(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")


def days_of_duration(text: str) -> float | None:
    """The length of '2 days 06:00:00' or '54:00:00'; None for other text."""
    if _DURATION.fullmatch(text) or _HOURS.fullmatch(text):
        return pd.Timedelta(text) / pd.Timedelta(days=1)
    return None


def split_number(text: str) -> tuple[str, str] | None:
    """The signed digits and the unit of '-$1,200', '(3.5)' or '12 kg'; None for other text."""
    if len(text) > _LONGEST:
        return None
    text = _narrow(text)
    if ":" in text and _DURATION.fullmatch(text):
        return f"{days_of_duration(text):.15e}", DAYS
    text = _SIGN_OUTSIDE.sub(r"(\1\2\3)", text)
    if _PLAIN.fullmatch(text):
        return text, ""
    bracketed = text.startswith("(") and text.endswith(")")
    parts = _FORMATTED.fullmatch(text[1:-1] if bracketed else text)
    if parts is None:
        return None
    digits = ("-" if bracketed else "") + parts["minus"] + parts["sign"] + parts["digits"]
    if not any(pattern.fullmatch(digits) for pattern in _MARKED.values()):
        return None
    return digits, parts["before"] + (parts["after"] or "").strip()


def with_point(digits: str, mark: str) -> str | None:
    """Digits whose decimal mark is `mark`, as Python writes them; None if they cannot be."""
    if _MARKED[mark].fullmatch(digits):
        return re.sub(f"[{',' if mark == '.' else '.'}' ]", "", digits).replace(",", ".")
    return digits if _PLAIN.fullmatch(digits) and (mark == "." or "." not in digits) else None


def decimal_votes(numbers: Iterable[str]) -> dict[str, int]:
    """For each decimal mark, how many of the numbers can be read with that mark alone."""
    votes = {".": 0, ",": 0}
    for digits in numbers:
        marks = [mark for mark, pattern in _MARKED.items() if pattern.fullmatch(digits)]
        if len(marks) == 1:
            votes[marks[0]] += 1
    return votes


def may_be_lists(texts: Collection[str]) -> bool:
    """Whether a column's cells with commas, such as 1,2, could list its other cells' answers."""
    single = [int(text) for text in texts if re.fullmatch(r"\d\d?", text)]
    listed = [part.strip() for text in texts if "," in text for part in text.split(",")]
    if not (single and listed and max(single) <= _MOST_ANSWERS):
        return False
    return set(listed) <= set(map(str, range(min(min(single), 1), max(single) + 3)))


def read_numbers(column: Column, unit: str = "", remedy: str = "") -> np.ndarray:
    """A column in float64, NaN where missing. A stray word or an infinity is a ValueError."""
    if column.values.dtype.kind == "m":
        numbers = (column.values / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=np.nan)
    elif column.storage != "other":
        numbers = column.values.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        parsed = [_number(text, unit) for text in column.texts]
        stray = column.spread([number is None for number in parsed], False)
        if stray.any():
            if stray[0] and not stray[1:].any() and len(stray) > 1:
                remedy = f", or remove the row if it holds units{remedy}"
            raise ValueError(
                f"{column.locate(stray)}, where a plain number such as 1234.5 is expected. "
                f"Correct the cell or leave it empty{remedy}."
            )
        numbers = column.spread(parsed, np.nan)
    infinite = np.isinf(numbers)
    if infinite.any():
        raise ValueError(
            f"{column.locate(infinite)}. Replace infinite values, or leave their cells empty."
        )
    return numbers


def _number(text: str, unit: str) -> float | None:
    word = text.casefold()
    if word in PLACEHOLDERS:
        return np.nan
    if unit == DAYS and (days := days_of_duration(text)) is not None:
        return days
    parts = split_number(text)
    if parts is None or parts[1] not in ("", unit) or not _PLAIN.fullmatch(parts[0]):
        return None
    return float(parts[0])
