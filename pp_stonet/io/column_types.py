"""A file's column of text as numbers, booleans or labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.cells import PLACEHOLDERS, Column, fold
from pp_stonet.io.levels import spelt_alike
from pp_stonet.io.numerals import decimal_votes, may_be_lists, split_number, with_point

# Labels that a number does not give back: 007, +44, 1.10, 1E5, and more digits than a double has.
_NO_NUMBER_GIVES = re.compile(r"-?0\d.*|\+.*|.*\.\d+0|\d+[eE]\d+|-?\d{16,}")


def typed(column: Column, decimal: str | None, levels: Sequence[str] | None = None) -> pd.Series:
    """Numbers or booleans if every cell is one or is missing; otherwise tidy text.

    Among text that is mostly numbers, those are rewritten with a decimal point, so that the
    encoder needs no decimal mark and names only the cell that is wrong. A column of labels comes
    with the `levels` that are known so far, and stays text if numbers would lose any spelling.
    """
    texts: list[Any] = list(column.texts)
    filled = [i for i, text in enumerate(texts) if text.casefold() not in PLACEHOLDERS]
    numbers = {i: parts for i in filled if (parts := split_number(texts[i]))}
    values: list[Any] = [np.nan] * len(texts)
    if filled and all(texts[i].casefold() in ("true", "false") for i in filled):
        for i in filled:
            values[i] = texts[i].casefold() == "true"
        return _cells(column, values).infer_objects()
    if len(numbers) > len(filled) / 2:
        stored = {i for i in numbers if not isinstance(column.distinct[1][i], str)}
        written = {i: parts for i, parts in numbers.items() if i not in stored}
        mark = _decimal_mark(column, written, decimal)
        plain = {i: texts[i] for i in stored}
        for i, (digits, unit) in written.items():
            respelt = with_point(digits, mark)
            if respelt is None and "," not in digits:
                raise ValueError(
                    f"{column.locate(column.distinct[0] == i)}, but the decimal mark is {mark!r}. "
                    "Use one mark throughout the column."
                )
            if respelt is not None and respelt != digits:
                texts[i] = f"{respelt} {unit}".strip()
            if respelt is not None and not unit:
                plain[i] = respelt
        if len(plain) == len(filled):
            if levels is not None and _need_their_spelling(list(plain.values()), levels):
                words = [x if x in levels else np.nan for x in column.texts]  # such as 'NA'
                return _cells(column, [plain.get(i, word) for i, word in enumerate(words)])
            for i, text in plain.items():
                values[i] = int(text) if re.fullmatch(r"[+-]?\d{1,30}", text) else float(text)
            return _cells(column, values).infer_objects()
    return _cells(column, [text or np.nan for text in texts])


def merged_spellings(written: pd.Series, numbers: pd.Series) -> list[str]:
    """Two cells, such as 1.1 and 1.10, that became the same number; or none."""
    pairs = pd.DataFrame({"text": written, "number": numbers}).dropna().drop_duplicates("text")
    first: dict[float, str] = {}
    for text, number in pairs[pairs["number"].duplicated(keep=False)].to_numpy(object):
        spelling = _without_signed_zero(fold(text))
        if (earlier := first.setdefault(number, spelling)) != spelling:
            return [earlier, spelling]
    return []


def _need_their_spelling(numbers: list[str], levels: Sequence[str]) -> bool:
    if any(map(_NO_NUMBER_GIVES.fullmatch, numbers)):
        return True
    words = [level for level in levels if level.casefold() in PLACEHOLDERS]
    return bool(words or spelt_alike(map(_without_signed_zero, numbers)) or spelt_alike(levels))


def _without_signed_zero(text: str) -> str:
    """Rounding leaves -0.0 beside 0.0."""
    return "0.0" if text == "-0.0" else text


def _cells(column: Column, by_value: list[Any]) -> pd.Series:
    values = np.array([*by_value, np.nan], dtype=object)
    return pd.Series(values[column.distinct[0]], index=column.values.index)


def _decimal_mark(column: Column, numbers: dict[int, tuple[str, str]], decimal: str | None) -> str:
    """A column's own mark, or else the file's, `decimal`, if that is known."""
    votes = decimal_votes(digits for digits, _ in numbers.values())
    if decimal is not None:
        has_commas = any("," in digits for digits, _ in numbers.values())
        return "." if votes["."] and not votes[","] and not has_commas else decimal
    if may_be_lists(column.texts):
        listed = column.spread(["," in text for text in column.texts], False)
        raise ValueError(
            f"{column.locate(listed)}, which could be a number with a decimal comma, or a list of "
            "answers. For a number, give --decimal , (decimal= in Python). For a list, give "
            "--decimal . and name the column in categorical."
        )
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    unclear = [i for i, (digits, _) in numbers.items() if "," in digits]
    if unclear:
        raise ValueError(
            f"{column.locate(np.isin(column.distinct[0], unclear))}, which could have a decimal "
            "comma or a thousands separator. Name the decimal mark with --decimal "
            "(decimal= in Python)."
        )
    return "."
