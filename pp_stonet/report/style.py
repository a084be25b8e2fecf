"""What the figures share: colours, panels, users' names shown as plain text, and saving."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from pp_stonet.runtime.files import replacing

_FORMATS = ("png", "svg", "pdf", "jpg")
BLUE, RED, GREY = "#1f6fb2", "#c8401f", "#8a8a8a"
PANEL = 4.3, 3.2  # inches: two fit across the page, and one across a phone
MOST_POINTS = 1000  # in such a panel
_SKEWED = 30  # the ratio of the greatest value to the least, above which an axis may be logarithmic


class Panel(NamedTuple):
    draw: Callable[[Axes], None]
    description: str


def blank(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def panel_figure(panels: Sequence[Panel]) -> Figure:
    across, down = min(len(panels), 2), -(-len(panels) // 2)
    figure = blank(PANEL[0] * across, PANEL[1] * down)
    for k, panel in enumerate(panels):
        panel.draw(figure.add_subplot(down, across, k + 1))
    return finished(figure)


def opacity(points: int) -> float:
    return float(np.clip(8 / np.sqrt(points), 0.15, 0.5))


def is_skewed(values: np.ndarray) -> bool:
    """Whether they are positive, and a linear axis would crowd most of them into its start."""
    least, median, greatest = np.quantile(values, [0, 0.5, 1])
    return bool(0 < _SKEWED * least < greatest and median < greatest / 8)


def log_if_skewed(axes: Axes, values: np.ndarray) -> None:
    """The horizontal axis, with plain numbers at its ticks."""
    if is_skewed(values):
        axes.set_xscale("log")
        subs = (1.0,) if values.max() > 1000 * values.min() else (1.0, 3.0)
        axes.xaxis.set_major_locator(LogLocator(subs=subs))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())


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
