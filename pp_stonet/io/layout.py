"""Finding the table in a sheet: its header below any titles, and its empty rows and columns."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.cells import counted, listing, tidy
from pp_stonet.io.numerals import split_number


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The position, among a sheet's first rows, of the first to fill the columns in use.

    The first column may go unnamed, as a written index does.
    """
    filled = {i: {j for j, cell in enumerate(row) if cell.strip()} for i, row in enumerate(rows)}
    filled = {i: columns for i, columns in filled.items() if columns}
    if not filled:
        raise ValueError("it is empty. Give it a row of column names and rows of data.")
    body = list(filled.values())[len(filled) // 2 :]
    tally = Counter(column for columns in body for column in columns)
    used = {column for column, count in tally.items() if count >= len(body) / 2}
    order = list(filled)
    header = next((i for i in order if filled[i] >= used - {0}), order[0])
    if header != order[0] and _numbers(rows[header]):
        # This is data, so the header has gaps: it is the nearest well-filled row of words.
        above = [i for i in order if i < header and len(filled[i]) >= max(2, len(used) / 2)]
        header = next((i for i in reversed(above) if not _numbers(rows[i])), header)
    numbers = _numbers(rows[header])
    if len(numbers) == len(filled[header]) and not _could_be_names(numbers):
        raise ValueError(
            f"its first row holds numbers ({listing(numbers, 3)}) where column names are "
            "expected. Add a header row."
        )
    return header


def title_note(rows: Sequence[Sequence[str]]) -> list[str]:
    """A note on the rows above the header, if any of them holds something."""
    titles = sum(any(cell.strip() for cell in row) for row in rows)
    return [f"Skipped {counted(titles, 'row')} above the header."] if titles else []


def _numbers(row: Sequence[str]) -> list[str]:
    return [parts[0] for cell in row if (parts := split_number(cell.strip())) and not parts[1]]


def _could_be_names(numbers: list[str]) -> bool:
    """Positions, years and wavelengths are ordered and about evenly spaced; data seldom are."""
    steps = np.diff(pd.to_numeric(pd.Series(numbers), errors="coerce").to_numpy(dtype=float))
    if len(steps) < 2:
        return numbers == ["0", "1"][: len(numbers)]
    return bool(steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.25, atol=0))


def name_columns(body: pd.DataFrame, header: Sequence[str]) -> pd.DataFrame:
    """Put the header on the body, and cut empty rows and the empty columns that have no name."""
    names = [tidy(name) for name in header] + [""] * (body.shape[1] - len(header))
    empty = body.isna()
    blank = empty.all().to_numpy()
    keep = [i for i, name in enumerate(names) if name or not blank[i]]
    names = [names[i] or f"Unnamed: {i}" for i in keep]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"more than one column is named {listing(repeated)}. Give each its own name, in a "
            "single header row."
        )
    body = body.iloc[np.flatnonzero(~empty.all(axis="columns")), keep]
    return body.set_axis(names, axis="columns").reset_index(drop=True)


def empty_rows_note(filled: Any) -> str | None:
    """A note on the empty rows that stand above some of the `filled` ones, and so shift those."""
    rows = (np.setdiff1d(np.arange(np.max(filled, initial=0), dtype=int), filled) + 1).tolist()
    which = f"counting from the header: {listing(rows, 20)}"
    return f"Skipped {counted(len(rows), 'empty row')}, {which}." if rows else None
