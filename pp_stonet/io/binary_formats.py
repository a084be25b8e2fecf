"""The formats that are not text: Arrow's, a workbook's, and those of Stata, SPSS and SAS."""

import io
import re
import tempfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pp_stonet import checks
from pp_stonet.io import limits
from pp_stonet.io.cells import listing, tidy
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.layout import find_header, title_note

PARQUET, FEATHER = b"PAR1", (b"ARROW1", b"FEA1")
# By how a file starts: its program, and pyreadstat's function. Stata's old formats start with
# their number and their order of bytes.
LABELLED = {
    b"<stata_dta>": ("Stata", "read_dta"),
    **{bytes([k, order, 1]): ("Stata", "read_dta") for k in range(110, 116) for order in (1, 2)},
    b"$FL2": ("SPSS", "read_sav"),
    b"$FL3": ("SPSS", "read_sav"),
    bytes(12) + b"\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    b"HEADER RECORD*******LIB": ("SAS", "read_xport"),
}
_TOP_ROWS = 100
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # the parts of a cell's format that scale nothing


class Sheet(NamedTuple):
    header: list[str]
    body: pd.DataFrame
    notes: list[str]
    fractions: list[str]  # the columns whose cells show 0.1 as 10%


def read_arrow(raw: bytes) -> pd.DataFrame:
    kind = "Parquet" if raw.startswith(PARQUET) else "feather"
    arrow, reader = _library("pyarrow", kind), _library(f"pyarrow.{kind.lower()}", kind)
    try:
        if kind == "feather":
            return reader.read_feather(arrow.BufferReader(raw))
        file = reader.ParquetFile(arrow.BufferReader(raw))
        limits.check_size(file.metadata.num_rows, file.metadata.num_columns, "it")
        return file.read().to_pandas()
    except (OSError, arrow.ArrowException) as error:
        raise ValueError(f"it is not a whole {kind} file ({error}). Write it again.") from error


def read_labelled(
    raw: bytes, encoding: str | None, own: Conventions, training: Conventions
) -> tuple[pd.DataFrame, list[str]]:
    """The table and notes. A column whose values all have labels becomes ordered categories.

    For a column that `training` had, its choice holds.
    """
    program, function = next(pair for mark, pair in LABELLED.items() if raw.startswith(mark))
    library, options = (
        _library("pyreadstat", program),
        {"user_missing": True} if program == "SPSS" else {},
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table")).write_bytes(raw)
        try:
            frame, about = getattr(library, function)(
                str(path), encoding=encoding, dates_as_pandas_datetime=True, **options
            )
        except (library.ReadstatError, library.PyreadstatError) as error:
            raise ValueError(
                f"it is not a whole {program} file ({error}). Save it again."
            ) from error

    def present(name: str, values: pd.Series) -> pd.Series:
        for ends in about.missing_ranges.get(name, ()):
            values = values.mask(values.between(ends["lo"], ends["hi"]))
        return training.without_codes(name, own.without_codes(name, values))

    frame, notes, labelled = frame.apply(lambda x: present(x.name, x)), [], {}
    for name, every in about.variable_value_labels.items():
        values = frame[name]
        # Stata's missing values, such as .a, have labels too.
        codes = sorted(k for k in every if isinstance(k, str) == (values.dtype.kind == "O"))
        labels = {k: every[k] for k in present(name, pd.Series(codes, dtype=values.dtype)).dropna()}
        others = {x: tidy(x) for x in values.dropna().unique() if x not in labels}
        labelled[name] = training.labelled.get(name, not others)
        if labelled[name]:
            levels = list(dict.fromkeys((labels | others).values()))
            frame[name] = pd.Categorical(values.map(labels | others), levels, ordered=True)
        elif used := [f"{tidy(k)} ({x})" for k, x in labels.items() if (values == k).any()]:
            notes.append(
                f"Read {name!r} without its labels, which only {listing(used)} have. If those "
                "stand for missing cells, name them in na_values."
            )
    return replace(own, labelled=labelled).applied(frame), notes


def read_workbook(raw: bytes, name: str | None) -> Sheet:
    """By default the first sheet that is long enough, or else the longest."""
    _library("openpyxl", "xlsx")
    try:
        book = pd.ExcelFile(io.BytesIO(raw), engine="openpyxl")
        sheets = pd.read_excel(
            book, None, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(f"it is not a whole xlsx workbook ({error}). Save it again.") from error
    rows = {name: len(sheet.dropna(how="all")) for name, sheet in sheets.items()}
    notes = []
    if name is None:
        name = max(rows, key=lambda name: min(rows[name], limits.MIN_ROWS + 1))
        note = f"Read the sheet {name!r}, of {listing(list(rows))}; --sheet names another."
        notes = [note] if len(rows) > 1 else []
    sheet = sheets[checks.one_of("sheet", name, rows)]
    top = [["" if pd.isna(v) else tidy(v) for v in row] for row in sheet.head(_TOP_ROWS).to_numpy()]
    start = find_header(top)
    shown = {
        k
        for row in book.book[name].iter_rows(min_row=start + 2, max_row=start + _TOP_ROWS)
        for k, cell in enumerate(row)
        if isinstance(cell.value, int | float) and "%" in _LITERAL.sub("", cell.number_format)
    }
    fractions = [label for k, label in enumerate(top[start]) if k in shown]
    return Sheet(top[start], sheet.iloc[start + 1 :], notes + title_note(top[:start]), fractions)


def _library(module: str, kind: str) -> Any:
    try:
        import_module(module.partition(".")[0])
        return import_module(module)
    except ImportError as error:
        raise ValueError(
            f"{kind} needs {module.partition('.')[0]}. Install the readers with: "
            "pip install 'pp-stonet[formats]'."
        ) from error
