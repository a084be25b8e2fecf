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

# Each table is keyed by a file's extension.
ARROW = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "Parquet"),
    **dict.fromkeys([".feather", ".ftr", ".arrow", ".ipc"], "feather"),
}
LABELLED = {  # the program, and pyreadstat's function
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".xport": ("SAS", "read_xport"),
}
WORKBOOKS = {".xlsx", ".xlsm", ".xltx", ".xltm"}
EXTENSIONS = {*ARROW, *LABELLED, *WORKBOOKS}

_OR_RENAME = "or if it has another format, end its name in that format's extension."
_TOP_ROWS = 100
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # the parts of a cell's format that scale nothing


class Sheet(NamedTuple):
    header: list[str]
    body: pd.DataFrame
    notes: list[str]
    fractions: list[str]  # the columns whose cells show 0.1 as 10%


def read_arrow(raw: bytes, extension: str) -> pd.DataFrame:
    kind = ARROW[extension]
    arrow, reader = _library("pyarrow", kind), _library(f"pyarrow.{kind.lower()}", kind)
    try:
        if kind == "feather":
            return reader.read_feather(arrow.BufferReader(raw))
        file = reader.ParquetFile(arrow.BufferReader(raw))
        limits.check_size(file.metadata.num_rows, file.metadata.num_columns, "it")
        return file.read().to_pandas()
    except (OSError, arrow.ArrowException) as error:
        raise ValueError(
            f"it is not a whole {kind} file ({error}). Write it again, {_OR_RENAME}"
        ) from error


def read_labelled(
    raw: bytes, extension: str, encoding: str | None, own: Conventions, training: Conventions
) -> tuple[pd.DataFrame, list[str]]:
    """The table and notes. A column whose values all have labels becomes ordered categories.

    For a column that `training` had, its choice holds.
    """
    program, function = LABELLED[extension]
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
                f"it is not a whole {program} file ({error}). Save it again, {_OR_RENAME}"
            ) from error

    def present(name: str, values: pd.Series) -> pd.Series:
        for ends in about.missing_ranges.get(name, ()):
            values = values.mask(values.between(ends["lo"], ends["hi"]))
        return training.without_codes(name, own.without_codes(name, values))

    frame, notes, labelled = frame.apply(lambda x: present(x.name, x)), [], {}
    for name, every in about.variable_value_labels.items():
        values = frame[name] = frame[name].infer_objects()  # a gap makes whole numbers objects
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
    """By default the first visible sheet that is long enough, or else the longest."""
    _library("openpyxl", "xlsx")
    try:
        book = pd.ExcelFile(io.BytesIO(raw), engine="openpyxl")
        sheets = pd.read_excel(
            book, None, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(
            f"it is not a whole xlsx workbook ({error}). Save it again with no password, "
            + _OR_RENAME
        ) from error
    rows = {name: len(sheet.dropna(how="all")) for name, sheet in sheets.items()}
    notes = []
    if name is None:
        visible = [name for name in rows if book.book[name].sheet_state == "visible"]
        name = max(visible or rows, key=lambda name: min(rows[name], limits.MIN_ROWS + 1))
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
