"""What the figures share: colours, users' names shown as plain text, and saving."""

import os
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.text import Text

from pp_stonet.runtime.files import replacing

_FORMATS = ("png", "svg", "pdf", "jpg")
BLUE, RED, GREY = "#1f6fb2", "#c8401f", "#8a8a8a"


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


def check_format(path: str | os.PathLike[str]) -> str:
    """The picture format that a file's ending names."""
    ending = Path(path).suffix[1:].lower()
    if ending not in _FORMATS:
        raise ValueError(f"End the picture's name {str(path)!r} with .{', .'.join(_FORMATS)}.")
    return ending


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=check_format(path), dpi=110)
