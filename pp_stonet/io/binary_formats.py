"""Arrow's formats and workbooks."""

import datetime
import io
import re
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

import pandas as pd

from pp_stonet import checks
from pp_stonet.io import limits
from pp_stonet.io.cells import fold, listing, tidy
from pp_stonet.io.layout import find_header, title_note

# Each table is keyed by a file's extension.
ARROW = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "Parquet"),
    **dict.fromkeys([".feather", ".ftr", ".arrow", ".ipc"], "feather"),
}
WORKBOOKS = {".xlsx", ".xlsm", ".xltx", ".xltm"}

OR_RENAME = "or if it has another format, end its name in that format's extension."
_TOP_ROWS = 100
# A workbook counts days from the first, and from the second on also a 29 February that never was.
_DAY_ZERO, _LEAP_DAY = datetime.datetime(1899, 12, 31), datetime.datetime(1900, 3, 1)
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # the parts of a cell's format that scale nothing


class Sheet(NamedTuple):
    header: list[str]
    body: pd.DataFrame
    notes: list[str]
    fractions: list[str]  # the columns whose cells show 0.1 as 10%


def read_arrow(raw: bytes, extension: str) -> pd.DataFrame:
    kind = ARROW[extension]
    arrow, reader = import_reader("pyarrow", kind), import_reader(f"pyarrow.{kind.lower()}", kind)
    try:
        if kind == "feather":
            return reader.read_feather(arrow.BufferReader(raw))
        file = reader.ParquetFile(arrow.BufferReader(raw))
        limits.check_size(file.metadata.num_rows, file.metadata.num_columns, "it")
        return file.read().to_pandas()
    except (OSError, arrow.ArrowException) as error:
        raise ValueError(
            f"it is not a whole {kind} file ({error}). Write it again, {OR_RENAME}"
        ) from error


def read_workbook(raw: bytes, name: str | None) -> Sheet:
    import_reader("openpyxl", "xlsx")
    try:
        book = pd.ExcelFile(io.BytesIO(raw), engine="openpyxl")
        sheets = pd.read_excel(
            book, None, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(
            f"it is not a whole xlsx workbook ({error}). Save it again with no password, "
            + OR_RENAME
        ) from error
    notes = []
    if name is None:
        visible = {k: x for k, x in sheets.items() if book.book[k].sheet_state == "visible"}
        name = _sheet_with_the_table(visible or sheets)
        note = f"Read the sheet {name!r}, of {listing(list(sheets))}; --sheet names another."
        notes = [note] if len(sheets) > 1 else []
    sheet = sheets[checks.one_of("sheet", name, sheets)]
    top = _top_rows(sheet)
    start = find_header(top)
    shown = {
        k
        for row in book.book[name].iter_rows(min_row=start + 2, max_row=start + _TOP_ROWS)
        for k, cell in enumerate(row)
        if isinstance(cell.value, int | float) and "%" in _LITERAL.sub("", cell.number_format)
    }
    fractions = [label for k, label in enumerate(top[start]) if k in shown]
    body = sheet.iloc[start + 1 :].apply(_with_durations)
    return Sheet(top[start], body, notes + title_note(top[:start]), fractions)


def _sheet_with_the_table(sheets: dict[str, pd.DataFrame]) -> str:
    """The first that is long enough, or else the longest. No other may have any of its columns."""
    rows = {name: len(sheet.dropna(how="all")) for name, sheet in sheets.items()}
    chosen = max(rows, key=lambda name: min(rows[name], limits.MIN_ROWS + 1))
    columns: dict[str, set[str]] = {name: set() for name in sheets}
    for name in (name for name in sheets if rows[name] > 1):
        with suppress(ValueError):  # it has no header
            top = _top_rows(sheets[name])
            columns[name] = set(map(fold, top[find_header(top)])) - {""}
    if len(rivals := [name for name in sheets if columns[name] & columns[chosen]]) > 1:
        raise ValueError(
            f"the sheets {listing(rivals)} share columns, so any of them could be the table. Name "
            "one with --sheet (sheet= in read_table)."
        )
    return chosen


def _top_rows(sheet: pd.DataFrame) -> list[list[str]]:
    return [
        ["" if pd.isna(v) else tidy(v) for v in row] for row in sheet.head(_TOP_ROWS).to_numpy()
    ]


def _with_durations(cells: pd.Series) -> pd.Series:
    """A workbook stores 25:00 as a duration, and may show it as 1:00 on its own first day."""

    def duration(cell: Any) -> Any:
        if isinstance(cell, datetime.time):
            return pd.Timedelta(cell.isoformat())
        early = isinstance(cell, datetime.datetime) and cell < _LEAP_DAY
        return cell - _DAY_ZERO if early else cell

    if not any(isinstance(cell, datetime.time) for cell in cells):
        return cells
    return pd.Series([duration(cell) for cell in cells], cells.index, object)


def import_reader(module: str, kind: str) -> Any:
    try:
        import_module(module.partition(".")[0])
        return import_module(module)
    except ImportError as error:
        raise ValueError(
            f"{kind} needs {module.partition('.')[0]}. Install the readers with: "
            "pip install 'pp-stonet[formats]'."
        ) from error
