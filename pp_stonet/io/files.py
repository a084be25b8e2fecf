"""Reading a table from a file, whose format is told from its name."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.io import binary_formats
from pp_stonet.io.cells import MISSING_WORDS, PLACEHOLDERS, Column
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.delimited import decode, split_text
from pp_stonet.io.layout import empty_rows_note, has_totals, name_columns
from pp_stonet.io.missing_codes import as_codes
from pp_stonet.io.numerals import decimal_votes, may_be_lists, split_number, with_point
from pp_stonet.io.unpacking import read_within_limits, unpacked

# Keys of `DataFrame.attrs`, through which `prepare` learns what the reader saw.
NOTES = "pp_stonet.notes"
MISSING_WORDS_USED = "pp_stonet.missing_words"
SKIPPED = "pp_stonet.skipped"  # the note on empty rows

# Any other extension is read as delimited text. So is .xls, which many programs give to text.
_NOT_READ = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".rds", ".rda", ".rdata"], "R's own data"),
    **dict.fromkeys([".nc", ".h5", ".hdf5"], "HDF5 or netCDF, as a saved fit is"),
    **dict.fromkeys([".sqlite", ".sqlite3"], "a SQLite database"),
    ".ods": "an OpenDocument file",
    ".pdf": "a PDF",
}


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    last_year: int | None = None,
    na_values: Any = None,
) -> pd.DataFrame:
    """Read delimited text, Parquet, feather, xlsx, Stata, SPSS or SAS, compressed or not.

    The end of the name gives the format and the compression, as in `table.dta.gz`.
    The separator, decimal mark and encoding are worked out unless given. Titles, empty rows and
    a last row of totals are left out. In columns of text, words such as `NA` are kept.
    `dates` is "day-first" or "month-first", and `last_year` the latest year that two digits can
    stand for. `sheet` names a workbook's sheet. `na_values` is as in `ps.fit`.

    Returns:
        The table. A file that is missing, unreadable or ambiguous raises ValueError.

    Examples:
        >>> test.to_csv("test.csv", sep=";", decimal=",", index=False)
        >>> ps.read_table("test.csv").shape
        (100, 11)
    """
    given = separator, decimal, encoding, dates, sheet, last_year, na_values
    return read_like(Conventions(), path, *given)


def read_like(
    training: Conventions,
    path: str | os.PathLike[str],
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    last_year: int | None = None,
    na_values: Any = None,
    verbatim: bool = False,
) -> pd.DataFrame:
    """As `read_table`, with the `training` table's decimal mark where the file leaves it open.

    With `verbatim`, the cells of a text file or a workbook stay as they are written.
    """
    separator = {"\\t": "\t", "tab": "\t"}.get(separator or "", separator)
    if separator is not None and not re.fullmatch(r"[\t !#-~]", separator):
        raise ValueError(f"separator must be one character, such as ';' or tab, not {separator!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if dates is not None:
        checks.one_of("dates", dates, ("day-first", "month-first"))
    if last_year is not None:
        last_year = checks.whole("last_year", last_year, 1000)
    own = Conventions(decimal=decimal, dates=dates, last_year=last_year, codes=as_codes(na_values))
    try:
        raw, extension = _read_bytes(Path(path).expanduser())
        if extension in binary_formats.ARROW:
            return own.applied(binary_formats.read_arrow(raw, extension))
        if extension in binary_formats.LABELLED:
            frame, notes = binary_formats.read_labelled(raw, extension, encoding, own, training)
            frame.attrs |= {NOTES: tuple(notes)} if notes else {}
            return frame
        if extension in binary_formats.WORKBOOKS:
            header, body, notes, fractions = binary_formats.read_workbook(raw, sheet)
            filled: Any = np.flatnonzero(body.notna().any(axis="columns"))
        else:
            text, notes = decode(raw, encoding)
            split = split_text(text, separator, decimal, training, verbatim)
            header, body, decimal, filled = split.header, split.body, split.decimal, split.filled
            mark, notes, fractions = None if split.unsure else decimal, notes + split.notes, []
            own = replace(own, decimal=mark, unsure=split.unsure, separator=split.separator)
        frame = _finish(name_columns(body, header), decimal, notes, verbatim)
        frame.attrs |= {SKIPPED: note} if (note := empty_rows_note(filled)) else {}
        return frame if verbatim else own.with_fractions(frame, fractions).applied(frame)
    except ValueError as error:
        raise ValueError(f"Cannot read {os.fspath(path)}: {str(error).strip()}") from error


def _read_bytes(path: Path) -> tuple[bytes, str]:
    """The table's bytes, and the extension that gives their format."""
    with unpacked(path) as (stream, extension):
        if extension in _NOT_READ:
            raise ValueError(
                f"by its extension {extension} it is {_NOT_READ[extension]}, a format that is not "
                "read. Save it as xlsx, CSV or Parquet."
            )
        is_text = extension not in binary_formats.EXTENSIONS
        return read_within_limits(stream, is_text=is_text), extension


def _finish(
    frame: pd.DataFrame, decimal: str | None, notes: list[str], verbatim: bool
) -> pd.DataFrame:
    """Cut the totals, and type the columns that the parser left as text."""
    if has_totals(frame):
        frame = frame.iloc[:-1]
        notes.append("Skipped the last row, which holds totals.")
    if verbatim:
        return frame
    frame = frame.infer_objects()
    words: set[str] = set()
    typed = {}
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and len(frame):
            column = Column(name, frame[name])
            typed[name] = _type_column(column, decimal)
            if typed[name].dtype.kind in "if":
                words |= MISSING_WORDS.intersection(text.casefold() for text in column.texts)
    if typed:
        frame = pd.DataFrame({name: typed.get(name, values) for name, values in frame.items()})
    if notes:
        frame.attrs[NOTES] = tuple(notes)
    if words:
        frame.attrs[MISSING_WORDS_USED] = tuple(sorted(words))
    return frame


def _type_column(column: Column, decimal: str | None) -> pd.Series:
    """Numbers or booleans if every cell is one or is missing; otherwise tidy text.

    Among text that is mostly numbers, those are rewritten with a decimal point, so that the
    encoder needs no decimal mark and names only the cell that is wrong.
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
            for i, text in plain.items():
                values[i] = int(text) if re.fullmatch(r"[+-]?\d{1,30}", text) else float(text)
            return _cells(column, values).infer_objects()
    return _cells(column, [text or np.nan for text in texts])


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
