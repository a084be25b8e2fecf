"""What commands print: a fit in words, and tables as CSV that a spreadsheet opens safely."""

import re
import sys
from typing import Any

import pandas as pd

from pp_stonet.results.fit import Fit, model_of
from pp_stonet.results.summary import leading_inputs
from pp_stonet.runtime.files import replacing

_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def describe(result: Fit) -> None:
    print(result.summary(), end="\n\n")
    if not model_of(result).blocks:
        return
    importance = result.importance()
    shown = leading_inputs(importance)
    print(shown.to_string(float_format="{:.3g}".format, na_rep="", index_names=False))
    if len(importance) > len(shown):
        print(f"... and {len(importance) - len(shown):,} less important inputs")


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
