"""Bounds on a table's size, checked before the encoded matrix is allocated."""

MIN_ROWS = 10
MAX_ROWS = 50_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 2_000_000_000  # 8 GB of float32
MAX_LEVELS = 5_000
MAX_COEFFICIENTS = 500  # in a formula; each step of the chains costs their square
MAX_CLASSES = 1_000
MAX_COUNT = 100_000  # a Poisson log density near it has a rounding error of about 0.1
MAX_FILE_BYTES = 2_000_000_000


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
