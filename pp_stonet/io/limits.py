"""Bounds on a table's size, checked before the encoded matrix is allocated."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

MIN_ROWS = 10
MAX_ROWS = 50_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 2_000_000_000  # 8 GB of float32
MAX_LEVELS = 5_000
MAX_COEFFICIENTS = 500  # in a formula; each step of the chains costs their square
MAX_CLASSES = 1_000
MAX_TRIALS = 10_000_000  # single precision holds every whole number up to it
MAX_COUNT = 1_000_000  # beyond it, JAX's Poisson draws spread too widely
MOST_GUESSED_COUNT = 100_000  # larger whole numbers are amounts, unless the family is named
MAX_FILE_BYTES = 2_000_000_000
MAX_LINE_BYTES = 2**23
# The bytes of memory that reading takes for each of a file's, and that encoding takes for a cell.
MEMORY_A_FILE_BYTE, _MEMORY_A_CELL = 8, 12


@cache
def memory() -> int:
    """The machine's memory in bytes, or its container's if that is less."""
    found = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        found.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(found)


def check_size(rows: int, columns: int, what: str = "The table") -> None:
    """Raise ValueError if a matrix of this shape is past a limit."""
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise ValueError(
                f"{what} has {count:,} {unit}, and the limit is {limit:,}. "
                "Use fewer rows at a time, or fewer columns."
            )
    if (needed := rows * columns * _MEMORY_A_CELL) > memory():
        raise ValueError(
            f"{what} has {rows:,} rows of {columns:,} columns, which need about {needed / 1e9:.1f} "
            f"GB, and there are {memory() / 1e9:.1f} GB of memory. Use fewer rows or columns, or "
            "pool the levels of large factors."
        )
