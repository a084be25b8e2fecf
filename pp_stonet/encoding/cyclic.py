"""cyclic(x, period): an input that a net reads as a point on a circle."""

from dataclasses import dataclass

import numpy as np
from formulae import expr

from pp_stonet.encoding.encodings import Encoding
from pp_stonet.encoding.expressions import DOT, Node, column_name, text_of
from pp_stonet.io.cells import Column
from pp_stonet.saved import saved

CYCLIC = "cyclic"


@saved
@dataclass(frozen=True, kw_only=True)
class Cyclic(Encoding):
    """The sine and the cosine of its angle. A missing cell sits at the circle's centre."""

    kind = CYCLIC
    period: float

    def reading(self) -> str:
        return f"the sine and cosine of a cycle of {self.period:g}"

    def value_columns(self) -> list[tuple[str, float]]:
        return [(f"{self.name}[{part}]", np.nan) for part in ("sin", "cos")]

    def write_values(self, column: Column, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        phases = column.values.to_numpy(float)
        out[:, :2] = np.nan_to_num(self.points(phases))
        return np.isnan(phases), np.zeros(len(phases), bool)

    def points(self, phases: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * phases / self.period
        return np.column_stack([np.sin(angles), np.cos(angles)])

    def phases(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`, from 0 to the period, with single precision's digits."""
        turns = np.arctan2(*points[:, :2].T.astype(float)) / (2 * np.pi) % 1
        return np.round(turns * self.period, 5 - int(np.ceil(np.log10(self.period)))) % self.period


def period_of(call: Node) -> float:
    """Raises ValueError, with a reason in lower case, if the call is not as it should be."""
    text, (first, *rest) = text_of(call), call.args or [None]
    if len(rest) != 1 or isinstance(first, expr.Assign) or column_name(first) == DOT:
        raise ValueError(f"{text} must hold one input and its period, as in cyclic(month, 12)")
    named = isinstance(rest[0], expr.Assign) and column_name(rest[0].name) == "period"
    node = rest[0].value if named else rest[0]
    period = node.value if isinstance(node, expr.Literal) else None
    if type(period) not in (int, float) or not 0 < float(str(period)) < np.inf:
        raise ValueError(
            f"the period in {text} must be a number above 0, written out as in cyclic(month, 12)"
        )
    return float(str(period))
