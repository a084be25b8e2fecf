"""How a training table wrote its cells, so that new rows are read on the same scale."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.cells import Column, fold, listing
from pp_stonet.io.dates import read_days, with_full_years
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.missing_codes import Codes, without_codes
from pp_stonet.io.numerals import read_numbers
from pp_stonet.saved import saved

_KEY = "pp_stonet.conventions"  # of `DataFrame.attrs`, which holds them as plain data


@saved
@dataclass(frozen=True)
class Conventions:
    decimal: str | None = None  # the mark, if the file or the user settled it
    unsure: bool = False  # whether every point, as in 2.500, could also have marked thousands
    dates: str | None = None  # "day-first" or "month-first", if the user said
    last_year: int | None = None  # the latest that two digits can stand for
    separator: str | None = None
    # The columns of a workbook that show 0.1 as 10%, each with its largest size.
    fractions: dict[str, float] = field(default_factory=dict)
    labelled: dict[str, bool] = field(default_factory=dict)  # whether its value labels were used
    codes: Codes = field(default_factory=dict)  # none is empty
    real: Sequence[str | None] = ()  # the columns, or None for all, that have no further code

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Conventions":
        """A column that has grown since it was read has been rescaled, and is no fraction."""
        own = cls.from_dict(frame.attrs.get(_KEY, {}))
        now = own.with_fractions(frame, own.fractions).fractions
        return replace(own, fractions={k: x for k, x in now.items() if x <= own.fractions[k]})

    def to_dict(self) -> dict[str, Any]:
        own = {k: x for k, x in vars(self).items() if x}
        return own | {"codes": list(self.codes.items())} if self.codes else own

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Conventions":
        own: dict[str, Any] = saved | {"codes": dict(saved.get("codes", ()))}
        return cls(**own)

    def with_codes(self, codes: Codes) -> "Conventions":
        both = {k: [*self.codes.get(k, ()), *codes.get(k, ())] for k in self.codes | codes}
        listed = {k: list(dict.fromkeys(own)) for k, own in both.items() if own}
        real = dict.fromkeys([*self.real, *(k for k, own in codes.items() if not own)])
        return replace(self, codes=listed, real=tuple(real))

    def is_real(self, name: str) -> bool:
        """Whether the user has said that a column's values stand for themselves."""
        return any(k is None or fold(k) == fold(name) for k in self.real)

    def with_fractions(self, frame: pd.DataFrame, names: Iterable[str]) -> "Conventions":
        numbers = {k: pd.to_numeric(frame[k], errors="coerce") for k in names if k in frame}
        return replace(self, fractions={k: float(x.abs().max()) for k, x in numbers.items()})

    def without_codes(self, name: str, values: pd.Series) -> pd.Series:
        own = [
            x
            for k, codes in self.codes.items()
            if k is None or fold(k) == fold(name)
            for x in codes
        ]
        return without_codes(values, own) if own else values

    def applied(self, frame: pd.DataFrame, used: Collection[str] | None = None) -> pd.DataFrame:
        """The frame with its codes and its `used` dates read so, and with a record of all this."""
        if not self.to_dict():
            return frame
        frame, dated = frame.copy(deep=False), self.dates or self.last_year
        for name in frame.columns if self.codes else ():
            frame[name] = self.without_codes(name, frame[name])
        for name in frame.columns if dated else ():
            column, wanted = Column(name, frame[name]), used is None or fold(name) in used
            if wanted and column.values.dtype.kind == "O" and kind_of(column)[0] == "date":
                frame[name] = self._dates(column)
        frame.attrs[_KEY] = self.to_dict()
        return frame

    def for_new_rows(
        self, frame: pd.DataFrame, used: Collection[str], percents: Collection[str]
    ) -> pd.DataFrame:
        """Of the `used` columns, training wrote `percents` as text such as 10%, which was 10."""
        own, known = Conventions.of(frame), {fold(name): name for name in used}
        if own.unsure and self.decimal == ",":
            raise ValueError(
                "The training table had decimal commas, and these rows have numbers such as 2.500, "
                "whose point could mark thousands. Say which with --decimal (decimal= in "
                "read_table)."
            )
        frame, unclear = replace(self, real=(*self.real, *own.real)).applied(frame, known), []
        for name in frame.columns if own.fractions or self.fractions else ():
            column, trained = Column(name, frame[name]), known.get(fold(name))
            if trained in self.fractions and not column.is_numeric:
                marked = column.spread([text.endswith("%") for text in column.texts], False)
                frame = frame.assign(**{name: read_numbers(column, "%") / np.where(marked, 100, 1)})
            elif name in own.fractions and trained in percents:
                frame = frame.assign(**{name: 100 * read_numbers(column)})
            elif name in own.fractions and trained and trained not in self.fractions:
                unclear.append(name)
        if unclear:
            warnings.warn(
                f"{listing(unclear)} is formatted as a percentage, so 10% is read as 0.1. Check "
                "that training wrote it on that scale.",
                stacklevel=2,
            )
        return frame

    def _dates(self, column: Column) -> Any:
        if self.last_year:
            column = Column(column.name, with_full_years(column, self.last_year))
        if not self.dates:
            return column.values
        seconds = np.round(read_days(column, self.dates == "day-first") * 86_400)
        return pd.to_datetime(seconds, unit="s")
