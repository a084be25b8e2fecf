"""poly(x, 2) and bs(x, df=5): several columns for one number, as R's functions give them.

The training rows fix a basis. Each of its columns is then a function that a fit saves.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from formulae import expr
from scipy.interpolate import BSpline

from pp_stonet.encoding.expressions import Expression, Node, callee, column_name
from pp_stonet.io.limits import MAX_COEFFICIENTS
from pp_stonet.saved import saved

# By function: its arguments after the first, in R's order, and R's defaults.
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "poly": {"degree": 1, "raw": False},
    "bs": {"df": None, "knots": None, "degree": 3, "intercept": False, "Boundary.knots": None},
}
_POSITIONAL = {"poly": 1, "bs": 3}
_USAGE = {
    "poly": "poly(x, 2) or poly(x, 2, raw=TRUE)",
    "bs": "bs(x, df=5) or bs(x, knots=c(1, 2), degree=3, intercept=FALSE, Boundary.knots=c(0, 9))",
}
_HIGHEST_DEGREE = 25


@saved
class Polynomial(NamedTuple):
    """The last of p[0] = 1, p[k + 1] = ((x - a) p[k] - b p[k - 1]) / c (Forsythe, 1957)."""

    steps: tuple[tuple[float, float, float], ...]  # each one's a, b and c

    def at(self, x: np.ndarray) -> np.ndarray:
        previous, current = np.zeros_like(x), np.ones_like(x)
        for a, b, c in self.steps:
            previous, current = current, ((x - a) * current - b * previous) / c
        return current


@saved
class Spline(NamedTuple):
    """One B-spline. Beyond the boundary knots, its outermost pieces go on."""

    knots: tuple[float, ...]
    degree: int
    position: int

    def at(self, x: np.ndarray) -> np.ndarray:
        chosen = np.arange(len(self.knots) - self.degree - 1) == self.position
        return BSpline(self.knots, 1.0 * chosen, self.degree)(x)


def is_basis(part: Expression) -> bool:
    return part.computed and callee(part.node) in _ARGUMENTS


def argument_of(part: Expression) -> Expression:
    """The x of a basis. Any other part is its own."""
    if not is_basis(part):
        return part
    _settings(part)
    return Expression.of(part.node.args[0])


def learn_basis(
    part: Expression, x: np.ndarray, weights: np.ndarray | None
) -> Sequence[Polynomial | Spline]:
    """Its columns, from the training rows' x. A weight of 2 is two rows."""
    settings, weights = _settings(part), np.ones(len(x)) if weights is None else weights
    learn: Callable[..., Any] = _polynomials if callee(part.node) == "poly" else _splines
    return learn(part.text, x, weights, *settings.values())


def _polynomials(
    text: str, x: np.ndarray, weights: np.ndarray, degree: int, raw: bool
) -> list[Polynomial]:
    """Unless `raw`, they are orthogonal, with a sum of squares of 1."""
    _require_values(text, x, degree + 1)
    steps, b = list[tuple[float, float, float]](), 0.0
    for _ in range(degree):
        if raw:
            steps.append((0.0, 0.0, 1.0))
            continue
        mass = weights * Polynomial(tuple(steps)).at(x) ** 2
        a = float(np.average(x, weights=mass))
        c = float(np.sqrt(weights @ Polynomial((*steps, (a, b, 1.0))).at(x) ** 2))
        steps.append((a, b, c))
        b = c / float(mass.sum())
    return [Polynomial(tuple(steps[: k + 1])) for k in range(degree)]


def _splines(
    text: str,
    x: np.ndarray,
    weights: np.ndarray,
    df: int | None,
    knots: Sequence[float] | None,
    degree: int,
    intercept: bool,
    boundary: Sequence[float] | None,
) -> list[Spline]:
    count = len(knots or ()) if df is None else df - degree - intercept
    if count < 0 or (knots is not None and len(knots) != count):
        raise ValueError(
            f"In {text}, df must be the degree plus the number of inner knots, which is "
            f"{'at least ' * (not knots)}{degree + intercept + len(knots or ())}."
        )
    _require_values(text, x, degree + count + 1)
    low, high = sorted(boundary or (x.min(), x.max()))
    inside = (low <= x) & (x <= high)
    if knots is None and inside.any():
        knots = _quantiles(x[inside], weights[inside], np.arange(1, count + 1) / (count + 1))
    if not inside.any() or low == high or not all(low < knot < high for knot in knots or ()):
        raise ValueError(
            f"The knots and some values of {text} must lie strictly between {low:g} and {high:g}. "
            "If many rows are tied at an end, lower df or choose the knots, as in knots=c(1, 2)."
        )
    ends = degree + 1
    every = (*[float(low)] * ends, *sorted(knots or ()), *[float(high)] * ends)
    return [Spline(every, degree, k) for k in range(not intercept, ends + count)]


def _quantiles(x: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> list[float]:
    """R's default quantiles, of the rows repeated by their weights."""
    order = np.argsort(x)
    weights = weights[order] / min(weights.min(), 1.0)
    last = np.cumsum(weights) - 1
    ranks = np.column_stack([last - weights + 1, last]).ravel()
    return np.interp(shares * last[-1], ranks, x[order].repeat(2)).tolist()


def _require_values(text: str, x: np.ndarray, least: int) -> None:
    if (count := len(np.unique(x))) < least:
        raise ValueError(
            f"{text} needs {least} distinct values, and the table has {count}. Lower its degree or "
            "df, or write C(column) for a coefficient at each value."
        )


def _settings(part: Expression) -> dict[str, Any]:
    """Its further arguments, checked, with the defaults filled in."""
    function, arguments = str(callee(part.node)), part.node.args
    defaults = _ARGUMENTS[function]
    unnamed = [x for x in arguments[1:] if not isinstance(x, expr.Assign)]
    given = list(zip(defaults, unnamed, strict=False))
    given += [(str(column_name(x.name)), x.value) for x in arguments if isinstance(x, expr.Assign)]
    settings = {name: _constant(node) for name, node in given}
    if (
        not arguments
        or isinstance(arguments[0], expr.Assign)
        or len(unnamed) > _POSITIONAL[function]
        or len(settings) < len(given)
        or not all(name in defaults and _suits(name, x) for name, x in settings.items())
    ):
        raise ValueError(
            f"The formula cannot read {part.text}. Write it like {_USAGE[function]}, with one "
            f"column, a degree from 1 to {_HIGHEST_DEGREE}, and df up to {MAX_COEFFICIENTS}."
        )
    if "knots" in settings:
        settings["knots"] = np.ravel(settings["knots"]).astype(float).tolist()
    return defaults | settings


def _constant(node: Node) -> Any:
    """A number, a truth value or c(...) of them; or else None."""
    if callee(node) == "c":
        return [_constant(x) for x in node.args]
    if isinstance(node, expr.Unary) and _is_number(size := _constant(node.right)):
        return -size if node.operator.lexeme == "-" else size
    if isinstance(node, expr.Literal):
        return node.value
    return {"TRUE": True, "FALSE": False}.get(str(column_name(node)))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _suits(name: str, value: Any) -> bool:
    if name in ("raw", "intercept"):
        return isinstance(value, bool)
    if name in ("degree", "df"):
        return type(value) is int and 1 <= value <= (
            MAX_COEFFICIENTS if name == "df" else _HIGHEST_DEGREE
        )
    values = value if isinstance(value, list) else [value]
    return all(map(_is_number, values)) and (name == "knots" or len(values) == 2)
