"""Reading a table from a file, whose format is told from its name."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from pp_stonet import checks
from pp_stonet.io import binary_formats
from pp_stonet.io.cells import MISSING_WORDS, Column, fold, listing
from pp_stonet.io.column_types import merged_spellings, typed
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.delimited import Wanted, decode, split_text
from pp_stonet.io.labelled import LABELLED, read_labelled
from pp_stonet.io.layout import empty_rows_note, name_columns
from pp_stonet.io.missing_codes import as_codes
from pp_stonet.io.totals import has_totals
from pp_stonet.io.unpacking import read_within_limits, unpacked

# Keys of `DataFrame.attrs`, through which the encoder learns what the reader saw. They hold plain
# data, with the columns' names folded.
NOTES = "pp_stonet.notes"
MISSING_WORDS_USED = "pp_stonet.missing_words"
SKIPPED = "pp_stonet.skipped"  # the note on the rows that were left out
LABELS = "pp_stonet.labels"  # the columns that were read as labels
MERGED = "pp_stonet.merged"  # by column, two spellings that became one number
LABELLED_VALUES = "pp_stonet.labelled_values"  # by column of numbers or days, those with a label

_NOT_TEXT = {*binary_formats.ARROW, *binary_formats.WORKBOOKS, *LABELLED}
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
    categorical: Sequence[str] | str = (),
) -> pd.DataFrame:
    """Read delimited text, Parquet, feather, xlsx, Stata, SPSS or SAS, compressed or not.

    The end of the name gives the format and the compression, as in `table.dta.gz`.
    The separator, decimal mark and encoding are worked out unless given. Titles, empty rows and
    a last row of totals are left out. In columns of text, words such as `NA` are kept.
    `dates` is "day-first" or "month-first", and `last_year` the latest year that two digits can
    stand for. `sheet` names a workbook's sheet. `na_values` is as in `ps.fit`. The columns in
    `categorical` hold labels, so that 007 keeps its zeros, and 1.10 stays apart from 1.1.

    Returns:
        The table. A file that is missing, unreadable or ambiguous raises ValueError.

    Examples:
        >>> test.to_csv("test.csv", sep=";", decimal=",", index=False)
        >>> ps.read_table("test.csv").shape
        (100, 11)
    """
    file = TableFile(path, separator, decimal, encoding, dates, sheet, last_year, na_values)
    names = [categorical] if isinstance(categorical, str) else categorical
    frame = file.read(dict.fromkeys(names, ()), more_labels=True)
    if absent := [name for name in names if fold(name) not in map(fold, frame.columns)]:
        raise ValueError(
            f"categorical names {listing(absent)}, and the columns of {os.fspath(path)} are "
            f"{listing(list(frame.columns), 30)}."
        )
    return frame


@dataclass(frozen=True)
class TableFile(os.PathLike[str]):
    """A path with `read_table`'s settings. It is read once the columns of labels are known."""

    path: str | os.PathLike[str]
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    dates: str | None = None
    sheet: str | None = None
    last_year: int | None = None
    na_values: Any = None

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]|tab|\\t", self.separator):
            raise ValueError(
                f"separator must be one character, such as ';' or tab, not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.dates is not None:
            checks.one_of("dates", self.dates, ("day-first", "month-first"))

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "TableFile":
        return path if isinstance(path, cls) else cls(path)

    def read(
        self,
        labels: Mapping[Any, Sequence[str]],
        training: Conventions | None = None,
        *,
        more_labels: bool = False,
        verbatim: bool = False,
    ) -> pd.DataFrame:
        """The table.

        Args:
            labels: The columns that will be read as levels, each with those that training had.
            training: What the file leaves open, such as its decimal mark, is as it was there.
            more_labels: Whether other columns may yet be read as levels.
            verbatim: Whether the cells of a text file or a workbook stay as they are written.
        """
        year = None if self.last_year is None else checks.whole("last_year", self.last_year, 1000)
        own = Conventions(decimal=self.decimal, dates=self.dates, last_year=year)
        own, training = own.with_codes(as_codes(self.na_values)), training or Conventions()
        wanted = Wanted({fold(name): x for name, x in labels.items()}, more_labels, verbatim)
        try:
            raw, extension = _read_bytes(Path(self.path).expanduser())
            if extension in binary_formats.ARROW:
                return own.applied(binary_formats.read_arrow(raw, extension))
            if extension in LABELLED:
                frame, notes, codes = read_labelled(raw, extension, self.encoding, own, training)
                return _with_attributes(frame, {NOTES: tuple(notes), LABELLED_VALUES: codes})
            return self._read_cells(raw, extension, own, training, wanted)
        except ValueError as error:
            raise ValueError(f"Cannot read {os.fspath(self)}: {str(error).strip()}") from error

    def _read_cells(
        self,
        raw: bytes,
        extension: str,
        own: Conventions,
        training: Conventions,
        wanted: Wanted,
    ) -> pd.DataFrame:
        """A workbook or delimited text, whose columns have no types of their own."""
        decimal, merged = self.decimal, dict[str, list[str]]()
        if extension in binary_formats.WORKBOOKS:
            header, body, notes, fractions = binary_formats.read_workbook(raw, self.sheet)
            filled: Any = np.flatnonzero(body.notna().any(axis="columns"))
        else:
            text, notes = decode(raw, self.encoding)
            separator = "\t" if self.separator in ("tab", "\\t") else self.separator
            split = split_text(text, separator, decimal, training, wanted)
            header, body, decimal, filled = split.header, split.body, split.decimal, split.filled
            notes, fractions, merged = notes + split.notes, [], split.merged
            mark = None if split.unsure else decimal
            own = replace(own, decimal=mark, unsure=split.unsure, separator=split.separator)
        frame, skipped = name_columns(body, header), [empty_rows_note(filled)]
        if has_totals(frame, decimal, wanted.labels):
            frame, note = frame.iloc[:-1], "Skipped the last row, which holds totals."
            notes, skipped = [*notes, note], [*skipped, note]
        if wanted.verbatim:
            return frame
        frame, seen = _with_types(frame, decimal, own, wanted)
        seen[MERGED] = {fold(name): pair for name, pair in (merged | seen[MERGED]).items() if pair}
        seen |= {NOTES: tuple(notes), SKIPPED: " ".join(filter(None, skipped))}
        return own.with_fractions(frame, fractions).applied(_with_attributes(frame, seen))


def _read_bytes(path: Path) -> tuple[bytes, str]:
    """The table's bytes, and the extension that gives their format."""
    with unpacked(path) as (stream, extension):
        if extension in _NOT_READ:
            raise ValueError(
                f"by its extension {extension} it is {_NOT_READ[extension]}, a format that is not "
                "read. Save it as xlsx, CSV or Parquet."
            )
        is_text = extension not in _NOT_TEXT
        return read_within_limits(stream, is_text=is_text), extension


def _with_types(
    frame: pd.DataFrame, decimal: str | None, own: Conventions, wanted: Wanted
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The frame with types for the columns that the parser left as text, and its attributes."""
    frame = frame.infer_objects()
    words: set[str] = set()
    columns, merged = dict(frame.items()), {}
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and len(frame):
            column = Column(name, own.without_codes(name, frame[name]))
            columns[name] = typed(column, decimal, wanted.labels.get(fold(name)))
            if columns[name].dtype.kind in "if":
                words |= MISSING_WORDS.intersection(text.casefold() for text in column.texts)
                if wanted.more_labels and fold(name) not in wanted.labels:
                    merged[name] = merged_spellings(column.values, columns[name])
    seen = {MISSING_WORDS_USED: tuple(sorted(words)), MERGED: merged, LABELS: tuple(wanted.labels)}
    return pd.DataFrame(columns) if frame.dtypes.map(is_string_dtype).any() else frame, seen


def _with_attributes(frame: pd.DataFrame, attributes: Mapping[str, Any]) -> pd.DataFrame:
    frame.attrs |= {key: value for key, value in attributes.items() if value}
    return frame
