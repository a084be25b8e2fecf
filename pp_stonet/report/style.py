"""What the figures share: colours, and users' names shown as plain text."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

BLUE, RED, GREY = "#1f6fb2", "#c8401f", "#8a8a8a"
_LONGEST = 32


def label(value: Any) -> str:
    """A name on one short line. The middle goes, since long names often differ at their ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    half = _LONGEST // 2
    text = text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"
    # A legend leaves out an entry that begins with an underscore.
    return f" {text}" if text.startswith("_") else text


def blank(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def finished(figure: Figure) -> Figure:
    """The figure with open frames, and with no `$` read as mathematics."""
    for axes in figure.axes:
        axes.spines["top"].set_visible(False)
        axes.spines["right"].set_visible(False)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure
