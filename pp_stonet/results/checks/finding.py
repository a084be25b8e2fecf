"""What a check finds. A fit's diagnostics keep it as plain lists and numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FAMILY_LEVEL = 0.001  # of each test of the family


@dataclass(frozen=True, kw_only=True)
class Series:
    label: str = ""
    x: list[Any]  # numbers, or the names of levels
    y: list[float]
    error: list[float] | None = None  # standard errors; with them it is drawn as points
    expected: bool = False  # whether it shows what the model expects, and not the data


@dataclass(frozen=True, kw_only=True)
class Panel:
    """A check's figure, as numbers."""

    x_label: str
    y_label: str
    series: list[Series]
    reference: float | None = 0.0  # where the points lie if the model is right


@dataclass(frozen=True, kw_only=True)
class Finding:
    title: str  # what is checked, as in "curve in 'x'"
    misfit: str | None  # its name in `misfits`, if the check fails
    p_value: float | None = None  # allowing for all that this check tried
    size: float | None = None
    inputs: list[str] = field(default_factory=list)  # those in which it fails
    text: str = ""  # the misfit, in a sentence
    advice: str = ""
    remedy: dict[str, Any] = field(default_factory=dict)  # the arguments of `ps.fit` to try
    figures: dict[str, float] = field(default_factory=dict)  # further keys of the diagnostics
    panel: Panel | None = None


def trying(remedy: Mapping[str, Any]) -> dict[str, Any]:
    """The fields `remedy` and `advice`."""
    written = ", ".join(f"{name}={value!r}" for name, value in remedy.items())
    return {
        "remedy": dict(remedy),
        "advice": f"Try the same call with {written}." if remedy else "",
    }


def p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.1g}"


def plain(values: Any) -> list[float]:
    """Numbers with the digits that a figure needs."""
    return [float(f"{x:.7g}") for x in np.nan_to_num(np.asarray(values, float))]
