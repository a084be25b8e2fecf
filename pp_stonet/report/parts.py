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

from pp_stonet.report.style import Panel, panel_figure

_LONG_WORD = 14  # characters; a column that has a longer one may break anywhere
_HEADERS = {"r_hat": "R-hat", "ess": "ESS", "prob_relevant": "chance of relevance"}


class Text(NamedTuple):
    text: str
    style: str = "plain"  # or "note", "problem", "caution", "formula"


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    styles: list[str]  # by column: "number", "text", or "long" for text that has a long word
    folded: str | None  # the line that opens a table which starts closed
    width: int  # the least that it needs, in characters


class Picture(NamedTuple):
    source: str
    description: str


class Number(str):
    """Text that is set as a number."""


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


def pictures(panels: Iterable[Panel]) -> list[Picture]:
    """One for each panel, so that a narrow page can put them below each other."""
    return [picture(panel_figure([panel]), panel.description) for panel in panels]


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], folded: str | None = None) -> Table:
    lines = [list(row) for row in rows]
    texts, styles, width = [[cell(value) for value in line] for line in lines], [], 0
    for k in range(len(header)):
        words = (word for line in (header, *texts) for word in line[k].split())
        longest = max(map(len, words), default=0)
        if lines and all(isinstance(line[k], float | Number) for line in lines):
            styles.append("number")
        else:
            styles.append("long" if longest > _LONG_WORD else "text")
        width += 2 + (min(longest, _LONG_WORD) if styles[-1] == "long" else longest)
    return Table(list(header), texts, styles, folded, width)


def frame_table(frame: pd.DataFrame, folded: str | None = None) -> Table:
    """The two ends of a 90% interval share a cell, which follows their estimate."""
    flat = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    columns: list[tuple[str, list[Any]]] = []
    for name, values in flat.items():
        if (ends := _ends_of(str(name), flat)) is not None:
            lines = [_rounded(*line) for line in zip(values, *ends, strict=True)]
            columns.append((str(name), [centre for centre, _ in lines]))
            columns.append(("90% interval", [interval for _, interval in lines]))
        elif name == "r_hat":
            columns.append((name, [Number(f"{x:.3f}" * math.isfinite(x)) for x in values]))
        elif not {"lower", "upper"} & set(str(name).partition("[")[0].split("_")):
            columns.append((str(name), values.tolist()))
    header = [_HEADERS.get(name, name) for name, _ in columns]
    return table(header, zip(*(values for _, values in columns), strict=True), folded)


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


def _ends_of(name: str, frame: pd.DataFrame) -> tuple[pd.Series, pd.Series] | None:
    """The columns of a column's interval, if it has one."""
    stem, bracket, label = name.partition("[")
    prefix = "" if stem in ("mean", "importance", "simulated") else f"{stem}_"
    lower, upper = (prefix + end + bracket + label for end in ("lower", "upper"))
    return (frame[lower], frame[upper]) if lower in frame and upper in frame else None


def _rounded(centre: float, lower: float, upper: float) -> tuple[Number, Number]:
    """An estimate and its interval, to the decimals that give the width two or three digits."""
    values, width = (centre, lower, upper), upper - lower
    if 1e-4 <= width < 1e12:
        decimals = max(-math.floor(math.log10(width / 20)), 0)
        texts = [f"{x:z,.{decimals}f}" for x in values]
    else:
        texts = [cell(x) for x in values]
    return Number(texts[0]), Number(f"{texts[1]} to {texts[2]}" if texts[1] else "")
