"""The change of variables from a response such as log(y) back to the first column that it reads."""

from dataclasses import dataclass

import numpy as np

from pp_stonet.encoding.arithmetic import Computation
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.outputs import has_density
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.runtime.rows import JACOBIAN, Rows, Values

_STEP = 1e-20  # of a value; no difference is taken, so a step cannot be too small


def learn_jacobian(
    columns: Columns, response: Expression | None, target: TargetEncoder, rows: Rows
) -> tuple[Values, list[str]]:
    """The training rows' entry, if a density of the response implies one of its column; notes."""
    discrete = target.classes or target.support in ("count", "successes")
    if discrete or not (response and response.computed and response.columns):
        return {}, []
    slopes = _slopes(columns, response, has_density(rows, target))
    if (slopes > 0).all() or (slopes < 0).all():
        return jacobian(columns, response, target, rows), []
    return {}, [
        f"Log likelihoods are of {response.text}, which lacks a finite slope of one sign in "
        f"{response.columns[0]!r}. Compare them only with those of the same left side."
    ]


def jacobian(columns: Columns, response: Expression, target: TargetEncoder, rows: Rows) -> Values:
    """What each row's log density gains. A probability gains nothing."""
    kept, logs = has_density(rows, target), np.zeros(len(columns), np.float32)
    with np.errstate(divide="ignore"):
        logs[kept] = np.log(np.abs(_slopes(columns, response, kept)))
    return {JACOBIAN: logs}


def _slopes(columns: Columns, response: Expression, kept: np.ndarray) -> np.ndarray:
    """By a complex step. They are NaN where they depend on its size, as that of sqrt does at 0."""
    columns, name = Columns(columns.encoder, columns.frame[kept]), response.columns[0]
    if name in response.compared:
        return np.zeros(len(columns))
    values = columns.values(name)
    size = np.where(values == 0, 1.0, np.abs(values))

    def by_step(step: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            value = Computation(_Stepped(columns, name, step), len(columns)).value(response.node)
            return np.imag(value) / step

    slopes = by_step(_STEP * size)
    return np.where(np.isclose(slopes, by_step(_STEP**2 * size), atol=0), slopes, np.nan)


@dataclass(frozen=True)
class _Stepped:
    """Columns of which one has an imaginary part."""

    columns: Columns
    name: str
    step: np.ndarray

    def values(self, name: str) -> np.ndarray:
        values = self.columns.values(name)
        return values + 1j * self.step if name == self.name else values

    def is_level(self, name: str, level: str) -> np.ndarray:
        return self.columns.is_level(name, level)

    def moments(self, text: str, values: np.ndarray) -> tuple[float, float]:
        return self.columns.moments(text, values.real)
