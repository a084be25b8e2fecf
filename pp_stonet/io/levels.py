"""The levels of a categorical column, and the cells of later rows that have each.

Training merges no spellings. Later rows have often passed through a file, which writes 007 as 7 and
a day without its midnight, so they may match a level in another spelling.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from pp_stonet.io.cells import BLANKS, PLACEHOLDERS, Column, fold, listing, tidy
from pp_stonet.io.dates import DATE_ORDER_REMEDY, days_in_order, looks_like_date
from pp_stonet.io.numerals import days_of_duration

MISSING, UNSEEN = -1, -2

_NUMBER = re.compile(r"[+-]?\d{1,25}(\.\d{0,25})?(e[+-]\d\d?)?")
_LONG_FRACTION = re.compile(r"-?\d+\.\d{9,}")
_PADDED_FRACTION = re.compile(r".*\.\d*[1-9]0+")  # 1.10, which may be the label after 1.9


def _key(value: Any) -> str | Decimal:
    """Equal for 'Red' and 'red.', for '020', 20 and 20.0, and for 'TRUE', True and 1."""
    text = fold(value)
    if (days := days_of_duration(text)) is not None:
        return f"{days} days"
    text = {"false": "0", "true": "1"}.get(text, text.removesuffix(".") or text)
    if not _NUMBER.fullmatch(text):
        return text
    # Single precision, which Stata uses, holds 0.1 as 0.10000000149011612.
    single = _LONG_FRACTION.fullmatch(text) and float(np.float32(text)) == float(text)
    return Decimal(str(np.float32(text)) if single else text)


def _order(value: Any) -> tuple[bool, str | Decimal, str]:
    key = _key(value)
    return isinstance(key, str), key if isinstance(key, Decimal) else fold(value), tidy(value)


def spelt_alike(texts: Iterable[str]) -> list[str]:
    """The first two different texts that could be spellings of one level, if there are any."""
    first: dict[str | Decimal, str] = {}
    for text in texts:
        if (earlier := first.setdefault(_key(text), text)) != text:
            return [earlier, text]
    return []


def holds_any(column: Column, values: Iterable[str]) -> np.ndarray:
    """The mask of the cells that are one of the values, however they are spelt."""
    keys = set(map(_key, values))
    return column.spread([_key(text) in keys for text in column.texts], False)


def find_levels(column: Column, missing: Collection[str], exact: bool) -> list[Any]:
    """The levels in order. Words in `missing` are no level.

    Spellings such as 'Red' and 'red' are an error, unless `exact` keeps them apart, or nothing else
    varies in the column, as with the genotypes AA, Aa and aa.
    """
    tally: Counter[str] = Counter()
    values: dict[str, Any] = {}
    for text, value, count in zip(column.texts, column.distinct[1], column.counts, strict=True):
        if text.casefold() not in BLANKS and text.casefold() not in missing:
            tally[text] += count
            values.setdefault(text, text if isinstance(value, str) else value)
    alike = [] if exact else spelt_alike(text for text, _ in tally.most_common())
    if alike and (len(set(map(_key, tally))) > 1 or min(tally.values()) == 1):
        rarer = column.spread([text == alike[1] for text in column.texts], False)
        raise ValueError(
            f"{column.locate(rarer)}, and elsewhere {alike[0]!r}. If they are one level, give them "
            "one spelling. If they differ, name the column in categorical."
        )
    levels = _in_order_of_time(sorted(values.values(), key=_order))
    if column.is_categorical:
        rank = {tidy(level): i for i, level in enumerate(column.values.cat.categories)}
        levels.sort(key=lambda level: rank[tidy(level)])
    return levels


def _in_order_of_time(levels: list[Any]) -> list[Any]:
    """Dates, however they are written, unless their order depends on whether the day is first."""
    if not (levels and all(isinstance(x, str) and looks_like_date(x) for x in levels)):
        return levels
    readings = (days_in_order(levels, day_first) for day_first in (True, False))
    orders = {tuple(np.argsort(x, kind="stable")) for x in readings if not np.isnan(x).any()}
    return [levels[k] for k in orders.pop()] if len(orders) == 1 else levels


def match_levels(column: Column, levels: Sequence[Any], *, spelt: bool = False) -> np.ndarray:
    """Each cell's position in `levels`, or MISSING, or UNSEEN. An exact spelling wins.

    With `spelt` the levels are labels, so that another letter case, or 1.10 beside 1.1, could be a
    new one. It is if the levels differ in that way themselves, and otherwise it is an error.
    """
    names = [tidy(level) for level in levels]
    exact = {name: code for code, name in enumerate(names)}
    loose: dict[str | Decimal, list[int]] = {}
    for code, name in enumerate(names):
        loose.setdefault(_key(name), []).append(code)
    spelling_matters = len(loose) < len(names)

    def match(position: int, text: str) -> int:
        written = isinstance(column.distinct[1][position], str)
        if text in exact and not (spelling_matters and column.is_numeric):
            return exact[text]
        key = _key(text)
        alike = loose.get(key, [])
        if len(alike) > 1 and column.is_numeric:
            raise ValueError(
                f"{column.locate(column.distinct[0] == position)}, a number that could be any of "
                f"the levels {listing([names[code] for code in alike])}. Pass the column as text, "
                "or pass the file's path."
            )
        if len(alike) != 1 or (spelt and written and spelling_matters):
            return MISSING if text.casefold() in PLACEHOLDERS else UNSEEN
        if spelt and written and may_be_another_label(text, names[alike[0]]):
            raise ValueError(
                f"{column.locate(column.distinct[0] == position)}, which could be the level "
                f"{names[alike[0]]!r} or another one. Spell it as that level, or if it is another, "
                "give it a label that differs by more."
            )
        return alike[0]

    codes = np.array([match(*pair) for pair in enumerate(column.texts)], int)
    if (codes == UNSEEN).any() and names and all(map(looks_like_date, names)):
        codes = _with_dates(column, names, codes)
    return column.spread(codes, MISSING)


def may_be_another_label(text: str, level: str) -> bool:
    """Whether a text that is spelt much like a level need not be it, as 007 must be 7."""
    if text == level:
        return False
    if isinstance(_key(text), Decimal):
        return any(map(_PADDED_FRACTION.fullmatch, (text, level)))
    return days_of_duration(text) is None and not looks_like_date(text)


def _with_dates(column: Column, levels: list[str], codes: np.ndarray) -> np.ndarray:
    """The `codes` of the distinct values, with each unseen date at the level of the same time."""
    unseen = codes == UNSEEN
    numbers = unseen & [isinstance(_key(text), Decimal) for text in column.texts]
    if numbers.any():
        raise ValueError(
            f"{column.locate(column.spread(numbers, False))}, where a date such as {levels[0]!r} "
            "is expected. Write it as year-month-day."
        )
    dated = [k for k, text in enumerate(column.texts) if looks_like_date(text)]
    readings = []
    for day_first in (True, False):
        days = days_in_order([*levels, *(column.texts[k] for k in dated)], day_first)
        if not np.isnan(days).any():
            known = {day: code for code, day in enumerate(days[: len(levels)])}
            matched = codes.copy()
            matched[dated] = [known.get(day, UNSEEN) for day in days[len(levels) :]]
            readings.append(np.where(unseen, matched, codes))
    if readings and (unclear := readings[0] != readings[-1]).any():
        raise ValueError(
            f"{column.locate(column.spread(unclear, False))}, and its level depends on whether the "
            f"day or the month comes first. {DATE_ORDER_REMEDY}"
        )
    return readings[0] if readings else codes
