"""The one reader of a table's columns, for nets, coefficients and groups alike.

A column is read as a quantity, as a factor, or in a formula such as x + (1 | x) as both. The first
rows that need a reading teach it, and it then holds for every term and for all later rows.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.arithmetic import Computation
from pp_stonet.encoding.encodings import Date, Levels, Number, Scaled
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.scaling import among, find_outliers, is_constant, moments
from pp_stonet.io.cells import PLACEHOLDERS, Column, fold, listing, tidy
from pp_stonet.io.dates import is_day_first, read_days
from pp_stonet.io.files import LABELS, MERGED, MISSING_WORDS_USED
from pp_stonet.io.frames import find_columns
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.levels import MISSING, UNSEEN, find_levels, match_levels, may_be_another_label
from pp_stonet.io.numerals import read_numbers
from pp_stonet.saved import saved

_IF_LEVELS = "; if the column holds levels, name it in categorical"


@saved
@dataclass(frozen=True, eq=False)
class Encoder:
    """What the training rows taught."""

    categorical: tuple[str, ...] = ()  # columns that are factors wherever they stand
    exact: tuple[str, ...] = ()  # further ones whose levels are as spelt, as in C(x) or (1 | x)
    quantities: dict[str, Scaled] = field(default_factory=dict)
    factors: dict[str, Levels] = field(default_factory=dict)
    moments: dict[str, tuple[float, float]] = field(default_factory=dict)  # by scale(...)

    def levels(self, expression: Expression) -> list[str]:
        """A factor's levels, with its baseline first."""
        name, baseline = expression.factor
        levels = list(self.factors[name].levels)
        if baseline is None:
            return levels
        if (first := _position(baseline, self.factors[name])) < 0:
            raise ValueError(f"{expression.text} names no level. Use one of {listing(levels)}.")
        return [levels.pop(first), *levels]


@dataclass(frozen=True, eq=False)
class Columns:
    """Some rows of a table, as an encoder reads them."""

    encoder: Encoder
    frame: pd.DataFrame
    positions: np.ndarray | None = None  # of the rows in the user's table, if rows were cut
    weights: np.ndarray | None = None  # of training rows
    given: Mapping[str, Column] = field(default_factory=dict)  # by role, such as "offset"
    training: bool = False
    notes: list[str] = field(default_factory=list)  # on what was learnt
    _cache: dict[str, Column] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.frame)

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """The same rows, with columns added or replaced."""
        frame = self.frame.copy(deep=False)
        for name, own in values.items():
            frame[name] = own.set_axis(frame.index) if isinstance(own, pd.Series) else own
        return replace(self, frame=frame)

    def column(self, name: str) -> Column:
        if name not in self._cache:
            source = name if name in self.frame else find_columns(self.frame, [name], "formula")[0]
            self._cache[name] = Column(name, self.frame[source], self.positions, self.weights)
        return self._cache[name]

    def is_factor(self, expression: Expression) -> bool:
        if expression.computed or expression.as_levels:
            return expression.as_levels
        name = expression.text
        return name in self.encoder.categorical or kind_of(self.column(name))[0] == "levels"

    def is_exact(self, name: str) -> bool:
        """Whether a factor's levels are exactly as spelt."""
        declared = name in self.encoder.categorical or name in self.encoder.exact
        return declared or self.column(name).is_categorical

    def quantity(self, name: str) -> Scaled:
        """How a column is read as numbers or dates."""
        if name not in self.encoder.quantities:
            found = _learn_quantity(self.column(name), self.notes, spanned=self.training)
            self.encoder.quantities[name] = found
        return self.encoder.quantities[name]

    def factor(self, name: str) -> Levels:
        """How a column is read as levels."""
        if name not in self.encoder.factors:
            column, exact = self.column(name), self.is_exact(name)
            if pair := column.is_numeric and self.frame.attrs.get(MERGED, {}).get(fold(name)):
                raise ValueError(
                    f"The file of {name!r} has the labels {pair[0]!r} and {pair[1]!r}, which were "
                    f"read as one number. Read it with categorical=[{name!r}] in read_table, or "
                    "give the fit the file's path."
                )
            levels = _learn_factor(column, self._missing_words(name), exact=exact)
            self.encoder.factors[name] = replace(levels, spelt=exact and self._is_written(name))
        return self.encoder.factors[name]

    def codes(self, name: str) -> np.ndarray:
        """Each row's position among a factor's levels, or MISSING, or UNSEEN."""
        return self.factor(name).codes(self.column(name))

    def numbers(self, expression: Expression) -> np.ndarray:
        """Each row's value in double precision, which is NaN where a cell is missing."""
        computation = Computation(self, len(self))
        with np.errstate(all="ignore"):
            values = np.broadcast_to(computation.value(expression.node), len(self)).astype(float)
        if (bad := ~np.isfinite(values) & ~computation.absent).any():
            where = self.column(expression.columns[0]).locate(bad) if expression.columns else "It"
            raise ValueError(
                f"{where}, where {expression.text} is not a finite number. Change the formula, or "
                "leave such rows out."
            )
        return np.where(computation.absent, np.nan, values)

    def absent(self, name: str) -> np.ndarray:
        """The mask of a column's missing cells."""
        if name in self.encoder.quantities or self.column(name).is_numeric:
            return np.isnan(self.values(name))
        return self.codes(name) == MISSING

    def require(self, expression: Expression, absent: np.ndarray, user: str) -> None:
        """Raise if an expression lacks its value in some row. `user` is what needs it."""
        if absent.any():
            name = max(expression.columns, key=lambda name: self.absent(name).sum())
            where = self.column(name).locate(self.absent(name))
            raise ValueError(f"{where}, and {user} needs one. Fill it in, or drop the row.")

    def values(self, name: str) -> np.ndarray:
        return self.quantity(name).read(self.column(name))

    def is_level(self, name: str, level: str) -> np.ndarray:
        if (position := _position(level, self.factor(name))) < 0:
            raise ValueError(f"No row has {level!r} in {name!r}. Check its spelling.")
        codes = self.codes(name)
        return np.where(codes == MISSING, np.nan, codes == position)

    def moments(self, text: str, values: np.ndarray) -> tuple[float, float]:
        if text not in self.encoder.moments:
            seen = np.isfinite(values)
            self.encoder.moments[text] = moments(values[seen], among(self.weights, seen))
        return self.encoder.moments[text]

    def _is_written(self, name: str) -> bool:
        """Whether the user gave a column as text, in a frame or in a file."""
        in_a_file = fold(name) in self.frame.attrs.get(LABELS, ())
        return in_a_file or any(isinstance(x, str) for x in self.column(name).distinct[1])

    def _missing_words(self, name: str) -> Collection[str]:
        if name in self.encoder.categorical:
            return ()
        if kind_of(self.column(name))[0] != "levels":
            return PLACEHOLDERS
        return self.frame.attrs.get(MISSING_WORDS_USED, ())


def _position(level: Any, factor: Levels) -> int:
    """Of a level that a formula names. A label that is text must be as it is spelt."""
    position = int(match_levels(Column(factor.name, pd.Series([level])), factor.levels)[0])
    if position >= 0 and factor.spelt and isinstance(level, str):
        return UNSEEN if may_be_another_label(tidy(level), factor.levels[position]) else position
    return position


def _learn_quantity(column: Column, notes: list[str], *, spanned: bool) -> Scaled:
    """Its centre and scale leave extreme outliers out."""
    kind, unit = kind_of(column)
    reading: dict[str, Any]
    if kind == "date":
        reading = {"day_first": is_day_first(column)}
        values = read_days(column, reading["day_first"], _IF_LEVELS)
        notes.append(f"Read {column.name!r} as dates, counted in days.")
    else:
        reading = {"unit": unit}
        values = read_numbers(column, unit, _IF_LEVELS)
        if unit == "%":
            _require_one_scale(column, values)
        if unit:
            notes.append(f"Read {column.name!r} as numbers in {unit!r}.")
        elif column.storage == "other":
            notes.append(f"Read the text of {column.name!r} as numbers{_IF_LEVELS}.")

    present = ~np.isnan(values)
    seen, weights = values[present], among(column.weights, present)
    centre, scale = float(seen[0]) if seen.size else 0.0, 1.0
    if seen.size and not is_constant(seen):
        ordinary = ~find_outliers(seen, weights)
        centre, scale = moments(seen[ordinary], among(weights, ordinary))
    missing = _share(~present, column)
    if spanned and kind != "date" and seen.size:
        reading["span"] = float(seen.min()), float(seen.max())
    build = Date if kind == "date" else Number
    return build(name=column.name, missing=missing, centre=centre, scale=scale, **reading)


def _require_one_scale(column: Column, percentages: np.ndarray) -> None:
    bare = column.spread(["%" not in text for text in column.texts], False)
    if (unclear := bare & (percentages != 0) & (np.abs(percentages) <= 1)).any():
        raise ValueError(
            f"{column.locate(unclear)}, among percentages, so it could be a share of 1 or of 100. "
            "Write it with its % sign."
        )


def _learn_factor(column: Column, words: Collection[str], *, exact: bool) -> Levels:
    levels = find_levels(column, words, exact)
    codes = match_levels(column, levels)
    totals = np.bincount(codes[codes >= 0], among(column.weights, codes >= 0), len(levels))
    return Levels(
        name=column.name,
        missing=_share(codes < 0, column),
        levels=tuple(tidy(level) for level in levels),
        shares=tuple((totals / totals.sum()).tolist()),
        ordered=column.is_categorical and bool(column.values.cat.ordered),
    )


def _share(mask: np.ndarray, column: Column) -> float:
    return float(np.average(mask, weights=column.weights)) if mask.any() else 0.0
