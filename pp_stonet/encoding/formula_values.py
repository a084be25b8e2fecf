"""The value of each part of a formula in a table's rows: numbers, or the codes of levels."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from formulae import expr

from pp_stonet.encoding.formula_syntax import (
    Node,
    callee,
    children_of,
    column_name,
    columns_in,
    text_of,
)
from pp_stonet.encoding.scaling import moments
from pp_stonet.io import limits
from pp_stonet.io.cells import Column, listing, quoted, tidy
from pp_stonet.io.dates import is_day_first, read_days
from pp_stonet.io.files import MISSING_WORDS_USED
from pp_stonet.io.frames import find_columns
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.levels import MISSING, UNSEEN, find_levels, match_levels
from pp_stonet.io.numerals import read_numbers

FACTORS = ("C", "T")
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
}
_FUNCTIONS["I"] = np.positive
_STANDARDISED = ("center", "scale", "standardize")
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATORS |= {"**": operator.pow, "<": operator.lt, "<=": operator.le, ">": operator.gt}
_OPERATORS |= {">=": operator.ge, "==": operator.eq, "!=": operator.ne}


@dataclass
class Reader:
    """Each entry is learnt from the first rows that need it, and then holds for all others."""

    units: dict[str, str] = field(default_factory=dict)  # by column of numbers
    day_first: dict[str, bool | None] = field(default_factory=dict)  # by column of dates
    levels: dict[str, list[str]] = field(default_factory=dict)  # by part; the first is the baseline
    moments: dict[str, list[float]] = field(default_factory=dict)  # by scale(...) or center(...)
    categorical: list[str] = field(default_factory=list)  # columns to be read as levels
    notes: list[str] = field(default_factory=list)
    positions: Any = None  # of the frame's rows in the user's table, if rows were cut
    weights: Any = None  # of the rows that it learns from

    def for_rows(self, positions: np.ndarray | None) -> "Reader":
        """A reader that shares what this one learns."""
        return replace(self, positions=positions)

    def column(self, frame: pd.DataFrame, name: str) -> Column:
        return Column(name, frame[find_columns(frame, [name], "formula")[0]], self.positions)

    @staticmethod
    def names_levels(node: Node) -> bool:
        return callee(node) in FACTORS

    def is_factor(self, frame: pd.DataFrame, node: Node) -> bool:
        if (name := column_name(node)) is None:
            return callee(node) in FACTORS
        return name in self.categorical or kind_of(self.column(frame, name))[0] == "levels"

    def codes(self, frame: pd.DataFrame, node: Node) -> np.ndarray:
        """Each row's position among a factor's levels, or MISSING."""
        text, (name, baseline) = text_of(node), factor_of(node)
        column = self.column(frame, name)
        if text not in self.levels:
            words = frame.attrs.get(MISSING_WORDS_USED, ())
            exact = column.is_categorical or name in self.categorical or self.names_levels(node)
            found, notes = find_levels(column, words, exact)
            self.notes.extend(notes)
            self.levels[text] = _baseline_first([tidy(level) for level in found], baseline, text)
        codes = match_levels(column, self.levels[text])
        if (codes == UNSEEN).any():
            raise ValueError(
                f"{column.locate(codes == UNSEEN)}, a level that has no coefficient. Use the "
                f"training levels, {listing(self.levels[text])}, or fit (1 | {quoted(name)})."
            )
        return codes

    def numbers(self, frame: pd.DataFrame, node: Node) -> np.ndarray:
        """Each row's value, which is NaN where a cell is missing."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self._evaluate(frame, node), len(frame)).astype(float)
        absent = np.zeros(len(frame), bool)
        for name in columns_in(node):
            absent |= self.absent(frame, name)
        if (bad := ~np.isfinite(values) & ~absent).any():
            where = (
                self.column(frame, columns_in(node)[0]).locate(bad) if columns_in(node) else "It"
            )
            raise ValueError(
                f"{where}, where {text_of(node)} is not a finite number. Change the formula, or "
                "leave such rows out."
            )
        return np.where(absent, np.nan, values)

    def absent(self, frame: pd.DataFrame, name: str) -> np.ndarray:
        """The mask of a column's missing cells."""
        if name in self.units or name in self.day_first:
            return np.isnan(self._read(frame, name))
        if (column := self.column(frame, name)).is_numeric:
            return column.values.isna().to_numpy()
        levels = find_levels(column, frame.attrs.get(MISSING_WORDS_USED, ()), True)[0]
        return match_levels(column, levels) < 0

    def _evaluate(self, frame: pd.DataFrame, node: Node) -> Any:
        if (name := column_name(node)) is not None:
            return self._read(frame, name)
        if isinstance(node, expr.Literal) and isinstance(node.value, int | float):
            return np.float64(node.value)
        if isinstance(node, expr.Grouping):
            return self._evaluate(frame, node.expression)
        if isinstance(node, expr.Unary):
            return (-1 if node.operator.lexeme == "-" else 1) * self._evaluate(frame, node.right)
        if isinstance(node, expr.Binary) and node.operator.lexeme in _OPERATORS:
            return self._operate(frame, node)
        function = str(callee(node)).removeprefix("np.")
        if function not in (*_FUNCTIONS, *_STANDARDISED) or len(node.args) != 1:
            known = ", ".join([*_FUNCTIONS, *_STANDARDISED, *FACTORS])
            raise ValueError(
                f"The formula cannot compute {text_of(node, False)}. It knows arithmetic and "
                f"{known}, of one argument. For a curve use net(x); or add a column to the table."
            )
        values = self._evaluate(frame, node.args[0])
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](values)
        if (text := text_of(node)) not in self.moments:
            seen = np.isfinite(values)
            mean, sd = moments(values[seen], None if self.weights is None else self.weights[seen])
            self.moments[text] = [mean, 1.0 if function == "center" else sd]
        return (values - self.moments[text][0]) / self.moments[text][1]

    def _operate(self, frame: pd.DataFrame, node: Node) -> Any:
        sign, name = node.operator.lexeme, column_name(node.left)
        if sign in ("==", "!=") and name and isinstance(getattr(node.right, "value", 0), str):
            equal = match_levels(self.column(frame, name), [node.right.value]) == 0
            if text_of(node) not in self.levels and not equal.any():
                raise ValueError(
                    f"No row has {text_of(node.right)} in {name!r}. Check its spelling."
                )
            if text_of(node) not in self.levels:
                found = find_levels(self.column(frame, name), (), False)[0]
                self.levels[text_of(node)] = [tidy(level) for level in found]
            return 1.0 * (equal == (sign == "=="))
        # formulae reads -x**2 as (-x)**2, and Python and R read it as -(x**2).
        if sign == "**" and isinstance(node.left, expr.Unary | expr.Binary):
            raise ValueError(f"{text_of(node)} is ambiguous. Add brackets, as in -(x**2).")
        return 1.0 * _OPERATORS[sign](*(self._evaluate(frame, x) for x in (node.left, node.right)))

    def _read(self, frame: pd.DataFrame, name: str) -> np.ndarray:
        column = self.column(frame, name)
        if column.storage == "boolean":
            return column.values.astype(float).to_numpy()
        remedy = f"; if the column holds levels, write C({quoted(name)})"
        if name not in self.units and name not in self.day_first:
            kind, unit = kind_of(column)
            if kind == "date":
                self.day_first[name] = is_day_first(column)
            else:
                read_numbers(column, unit, remedy)  # so that a failure teaches nothing
                self.units[name] = unit
            if not column.is_numeric:
                how = "dates, counted in days" if kind == "date" else f"numbers {unit}".strip()
                self.notes.append(f"Read {name!r} as {how}; C({quoted(name)}) reads it as levels.")
        if name in self.day_first:
            return read_days(column, self.day_first[name], remedy)
        return read_numbers(column, self.units[name], remedy)


def comparisons_in(node: Node) -> list[Node]:
    compares = isinstance(node, expr.Binary) and node.operator.lexeme[0] in "<>=!"
    return [node] * compares + [x for child in children_of(node) for x in comparisons_in(child)]


def factor_of(node: Node) -> tuple[str, Any]:
    """The column of x, C(x) or T(x, ref), and the baseline level if one is named."""
    first, *rest = node.args if callee(node) in FACTORS and node.args else [node]
    baseline = [x.value if isinstance(x, expr.Assign) else x for x in rest]
    named = all(isinstance(x, expr.Literal) for x in baseline) and len(rest) <= (
        callee(node) == "T"
    )
    if (name := column_name(first)) is None or not named:
        raise ValueError(
            f"The formula cannot read {text_of(node)} as levels. Write C(column), or "
            "T(column, 'level') to choose the baseline."
        )
    return name, baseline[0].value if baseline else None


def _baseline_first(levels: list[str], baseline: Any, text: str) -> list[str]:
    if not 2 <= len(levels) <= limits.MAX_COEFFICIENTS:
        raise ValueError(
            f"{text} has {len(levels):,} level(s), and a factor needs from 2 to "
            f"{limits.MAX_COEFFICIENTS:,}. Leave it out, or give many levels a term (1 | column)."
        )
    if baseline is None:
        return levels
    first = match_levels(Column(text, pd.Series([baseline])), levels)[0]
    if first in (MISSING, UNSEEN):
        raise ValueError(f"{text} names no level. Use one of {listing(levels)}.")
    return [levels[first], *levels[:first], *levels[first + 1 :]]
