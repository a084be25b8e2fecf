"""What commands print: a fit in words, and tables as CSV that a spreadsheet opens safely."""

import re
import sys
from typing import Any

import pandas as pd

from pp_stonet.results.fitted import Fit
from pp_stonet.results.storage import replacing

_SHOWN_INPUTS = 20
_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def describe(result: Fit) -> None:
    importance = result.importance()
    shown = importance.loc[:, ~importance.columns.str.startswith("gradient[")].head(_SHOWN_INPUTS)
    print(result.summary(), end="\n\n")
    print(shown.to_string(float_format="{:.3g}".format, na_rep="", index_names=False))
    if len(importance) > _SHOWN_INPUTS:
        print(f"... and {len(importance) - _SHOWN_INPUTS:,} less important inputs")


def write_csv(table: pd.DataFrame, path: str | None) -> None:
    """Write to `path`, or to standard output. Text that would be a formula gets an apostrophe."""
    safe = table.rename(columns=_as_text)
    for name in safe.columns[[not pd.api.types.is_numeric_dtype(kind) for kind in safe.dtypes]]:
        safe[name] = safe[name].map(_as_text)
    if path is None:
        safe.to_csv(sys.stdout, index=False, lineterminator="\n")
        sys.stdout.flush()
        return
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False, compression="gzip" if path.endswith(".gz") else None)


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
