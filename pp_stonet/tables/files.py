"""Reading a table from a file, whose format is told from its first bytes."""

import gzip
import io
import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.tables import limits
from pp_stonet.tables.cells import MISSING_WORDS, PLACEHOLDERS, Column, listing, tidy
from pp_stonet.tables.dates import read_days
from pp_stonet.tables.delimited import decode, split_text
from pp_stonet.tables.kinds import kind_of
from pp_stonet.tables.layout import find_header, has_totals, name_columns, title_note
from pp_stonet.tables.numerals import decimal_votes, split_number, with_point

# Keys of `DataFrame.attrs`, through which `prepare` learns what the reader saw.
NOTES = "pp_stonet.notes"
MISSING_WORDS_USED = "pp_stonet.missing_words"

_ENGINES = "Install the readers with: pip install 'pp-stonet[formats]'."


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read delimited text, Parquet or an xlsx file's first table, any of them gzipped.

    The separator, decimal mark and encoding are worked out unless given. Titles, empty rows and
    a last row of totals are left out. In columns of text, words such as `NA` are kept.
    `dates` is "day-first" or "month-first", and `sheet` names a workbook's sheet.

    Returns:
        The table. A file that is missing, unreadable or ambiguous raises ValueError.

    Examples:
        >>> test.to_csv("test.csv", sep=";", decimal=",", index=False)
        >>> ps.read_table("test.csv").shape
        (100, 11)
    """
    separator = {"\\t": "\t", "tab": "\t"}.get(separator or "", separator)
    if separator is not None and not re.fullmatch(r"[\t !#-~]", separator):
        raise ValueError(f"separator must be one character, such as ';' or tab, not {separator!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if dates is not None:
        checks.one_of("dates", dates, ("day-first", "month-first"))
    try:
        raw = _read_bytes(Path(path).expanduser())
        if raw.startswith(b"PAR1") and (raw.endswith(b"PAR1") or b"\x00" in raw[:1000]):
            return _with_dates(_read_parquet(raw), dates)
        if raw.startswith(b"\xd0\xcf\x11\xe0"):
            raise ValueError("it is an old or encrypted Excel file. Save it as xlsx or CSV.")
        if raw.startswith(b"PK\x03\x04"):
            header, body, notes = _read_workbook(raw, sheet)
        else:
            text, notes = decode(raw, encoding)
            header, body, decimal, titles = split_text(text, separator, decimal)
            notes += titles
        return _with_dates(_finish(name_columns(body, header), decimal, notes), dates)
    except ValueError as error:
        raise ValueError(f"Cannot read {os.fspath(path)}: {str(error).strip()}") from error


def _with_dates(frame: pd.DataFrame, order: str | None) -> pd.DataFrame:
    """The frame with its dates read in the given order, if there is one."""
    for name in frame.columns if order else ():
        column = Column(name, frame[name])
        if column.values.dtype.kind == "O" and kind_of(column)[0] == "date":
            seconds = np.round(read_days(column, order == "day-first") * 86_400)
            frame[name] = pd.to_datetime(seconds, unit="s")
    return frame


def _read_bytes(path: Path) -> bytes:
    raw = bytearray()
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            size = os.fstat(file.fileno()).st_size
            while size <= limits.MAX_FILE_BYTES and (block := stream.read(2**22)):
                raw += block
                size = len(raw)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"its gzip data are damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise ValueError(f"{error.strerror}. Check the path.") from error
    if size > limits.MAX_FILE_BYTES:
        raise ValueError(
            f"it holds more than {limits.MAX_FILE_BYTES:,} bytes. Split it, or load it yourself "
            "and pass the frame."
        )
    return bytes(raw)


def _read_parquet(raw: bytes) -> pd.DataFrame:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise ValueError(f"Parquet needs pyarrow. {_ENGINES}") from error
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(raw))
        limits.check_size(file.metadata.num_rows, file.metadata.num_columns, "it")
        return file.read().to_pandas()
    except (OSError, pyarrow.ArrowException) as error:
        raise ValueError(f"it is not a whole Parquet file ({error}). Write it again.") from error


def _read_workbook(raw: bytes, name: str | None) -> tuple[list[str], pd.DataFrame, list[str]]:
    """The header, body and notes of a sheet: by default the first long enough, or the longest."""
    try:
        sheets = pd.read_excel(
            io.BytesIO(raw),
            sheet_name=None,
            engine="openpyxl",
            header=None,
            dtype=object,
            keep_default_na=False,
            na_values=[""],
        )
    except ImportError as error:
        raise ValueError(f"xlsx needs openpyxl. {_ENGINES}") from error
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(
            f"it is not a whole xlsx workbook ({error}). Save it again, or unpack it if it is a "
            "zip archive."
        ) from error
    rows = {name: len(sheet.dropna(how="all")) for name, sheet in sheets.items()}
    notes = []
    if name is None:
        name = max(rows, key=lambda name: min(rows[name], limits.MIN_ROWS + 1))
        note = f"Read the sheet {name!r}, of {listing(list(rows))}; --sheet names another."
        notes = [note] if len(rows) > 1 else []
    sheet = sheets[checks.one_of("sheet", name, rows)]
    top = [["" if pd.isna(v) else tidy(v) for v in row] for row in sheet.head(100).to_numpy()]
    start = find_header(top)
    return top[start], sheet.iloc[start + 1 :], notes + title_note(top[:start])


def _finish(frame: pd.DataFrame, decimal: str | None, notes: list[str]) -> pd.DataFrame:
    """Cut the totals, and type the columns that the parser left as text."""
    if has_totals(frame):
        frame = frame.iloc[:-1]
        notes.append("Skipped the last row, which holds totals.")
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
