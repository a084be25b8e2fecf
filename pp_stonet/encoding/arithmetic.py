"""The value, in each row, of a formula's computation such as log(x) or I(age > 65)."""

import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from formulae import expr

from pp_stonet.encoding.cyclic import CYCLIC, period_of
from pp_stonet.encoding.expressions import (
    FACTORS,
    Node,
    column_name,
    compared_level,
    function_of,
    text_of,
)

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
}
_FUNCTIONS["I"] = np.positive
_STANDARDISED = ("center", "scale", "standardize")
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATORS |= {"**": operator.pow, "<": operator.lt, "<=": operator.le, ">": operator.gt}
_OPERATORS |= {">=": operator.ge, "==": operator.eq, "!=": operator.ne}
_OPERATORS |= {"&": np.logical_and, "|": np.logical_or}


class Source(Protocol):
    """Where a computation gets its columns. Their values are NaN where a cell is missing."""

    def values(self, name: str) -> np.ndarray: ...

    def is_level(self, name: str, level: str) -> np.ndarray: ...

    def moments(self, text: str, values: np.ndarray) -> tuple[float, float]: ...


class Computation:
    """Evaluates nodes, and notes the rows in which a cell that they read is missing."""

    def __init__(self, source: Source, rows: int) -> None:
        self.source = source
        self.absent = np.zeros(rows, bool)

    def value(self, node: Node) -> Any:
        if (name := column_name(node)) is not None:
            return self._read(self.source.values(name))
        if isinstance(node, expr.Literal) and isinstance(node.value, int | float):
            return np.float64(node.value)
        if isinstance(node, expr.Grouping):
            return self.value(node.expression)
        if isinstance(node, expr.Unary):
            return (-1 if node.operator.lexeme == "-" else 1) * self.value(node.right)
        if isinstance(node, expr.Binary) and node.operator.lexeme in _OPERATORS:
            return self._operate(node)
        return self._call(node)

    def _read(self, values: np.ndarray) -> np.ndarray:
        self.absent |= np.isnan(values)
        return values

    def _operate(self, node: Node) -> Any:
        sign = node.operator.lexeme
        if (level := compared_level(node)) is not None:
            equal = self._read(self.source.is_level(str(column_name(node.left)), level))
            return equal if sign == "==" else 1 - equal
        # formulae reads -x**2 as (-x)**2, and Python and R read it as -(x**2).
        if sign == "**" and isinstance(node.left, expr.Unary | expr.Binary):
            raise ValueError(f"{text_of(node)} is ambiguous. Add brackets, as in -(x**2).")
        return 1.0 * _OPERATORS[sign](self.value(node.left), self.value(node.right))

    def _call(self, node: Node) -> Any:
        function = function_of(node)
        if function == CYCLIC:
            return self.value(node.args[0]) % period_of(node)
        if function not in (*_FUNCTIONS, *_STANDARDISED) or len(node.args) != 1:
            known = ", ".join([*_FUNCTIONS, *_STANDARDISED, *FACTORS])
            raise ValueError(
                f"The formula cannot compute {text_of(node, outermost=False)}. It knows arithmetic "
                f"and {known}, of one argument, and poly and bs as terms of their own. For a "
                "curve use net(x); or add a column to the table."
            )
        values = self.value(node.args[0])
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](values)
        mean, sd = self.source.moments(text_of(node), values)
        return (values - mean) / (1.0 if function == "center" else sd)
