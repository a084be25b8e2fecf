"""The levels of a categorical column, and which spellings count as the same level."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from pp_stonet.io.cells import BLANKS, PLACEHOLDERS, Column, fold, listing, tidy

MISSING, UNSEEN = -1, -2

_NUMBER = re.compile(r"[+-]?\d{1,25}(\.\d{0,25})?")


def _key(value: Any) -> str | Decimal:
    """Equal for 'Red' and 'red.', for '020', 20 and 20.0, and for 'TRUE', True and 1."""
    text = fold(value)
    text = {"false": "0", "true": "1"}.get(text, text.removesuffix(".") or text)
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def _order(value: Any) -> tuple[bool, str | Decimal, str]:
    key = _key(value)
    return isinstance(key, str), key, tidy(value)


def find_levels(
    column: Column, missing: Collection[str], exact: bool
) -> tuple[list[Any], list[str]]:
    """The levels in order, each in its commonest spelling, and a note on those merged.

    Words in `missing` are no level. With `exact`, letter case tells levels apart. It also does
    where nothing else would, as with the genotypes AA, Aa and aa.
    """
    tally: Counter[str] = Counter()
    values: dict[str, Any] = {}
    for text, value, count in zip(column.texts, column.distinct[1], column.counts, strict=True):
        if text.casefold() not in BLANKS and text.casefold() not in missing:
            tally[text] += count
            values.setdefault(text, text if isinstance(value, str) else value)
    spellings: dict[str | Decimal, list[str]] = {}
    for text in sorted(tally, key=lambda text: (-tally[text], text)):
        spellings.setdefault(text if exact else _key(text), []).append(text)
    if len(spellings) == 1 and min(tally.values()) > 1:
        spellings = {text: [text] for text in tally}
    levels = sorted((values[texts[0]] for texts in spellings.values()), key=_order)
    if column.is_categorical:
        rank = {tidy(level): i for i, level in enumerate(column.values.cat.categories)}
        levels.sort(key=lambda level: rank[tidy(level)])
    merged = [text for texts in spellings.values() for text in texts[1:]]
    note = (
        f"In {column.name!r}, read {listing(merged)} as the level with a commoner spelling; "
        "name the column in categorical to keep them apart."
    )
    return levels, [note] if merged else []


def match_levels(column: Column, levels: Sequence[Any]) -> np.ndarray:
    """Each cell's position in `levels`, or MISSING, or UNSEEN. An exact spelling wins."""
    exact = {tidy(level): code for code, level in enumerate(levels)}
    loose: dict[str | Decimal, int] = {}
    for code, level in enumerate(levels):
        key = _key(level)
        loose[key] = UNSEEN if key in loose else code

    def match(text: str) -> int:
        if text in exact:
            return exact[text]
        return loose.get(_key(text), MISSING if text.casefold() in PLACEHOLDERS else UNSEEN)

    return column.spread([match(text) for text in column.texts], MISSING)
