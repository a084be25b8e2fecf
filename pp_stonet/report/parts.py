"""What a page is made of. Every text in a part is plain, and the template escapes it."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure


class Text(NamedTuple):
    text: str
    style: str = "plain"  # or "note", "problem", "caution", "formula"


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    folded: str | None  # the line that opens a table which starts closed


class Picture(NamedTuple):
    source: str
    description: str


Part = Text | Table | list[Picture]


def picture(figure: Figure, description: str) -> Picture:
    """A figure as an SVG image whose text the browser sets, in whatever script it is written."""
    svg = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pp-stonet"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from|.* does not support .* natively")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    encoded = base64.b64encode(svg.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", description)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], folded: str | None = None) -> Table:
    lines = [list(row) for row in rows]
    numeric = [
        bool(lines) and all(isinstance(line[k], float) for line in lines)
        for k in range(len(header))
    ]
    return Table(list(header), [[cell(value) for value in line] for line in lines], numeric, folded)


def frame_table(frame: pd.DataFrame, folded: str | None = None) -> Table:
    flat = frame.reset_index() if any(frame.index.names) else frame
    return table(list(map(str, flat.columns)), flat.itertuples(index=False), folded)


def cell(value: Any) -> str:
    """A value as text. Numbers get three significant digits, and whole parts are kept."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(float(value)) < 1e12 else f"{value:.3g}"
