"""How one column is read, and the columns that it becomes in a net's matrix of inputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pp_stonet.encoding.scaling import standardise
from pp_stonet.io.cells import MISSING_WORDS, Column, counted, listing
from pp_stonet.io.dates import read_days
from pp_stonet.io.levels import MISSING, UNSEEN, match_levels
from pp_stonet.io.numerals import read_numbers
from pp_stonet.saved import saved


@dataclass(frozen=True, kw_only=True)
class Encoding(ABC):
    """One input. `missing` is its share of missing training cells; above 0, it has an indicator."""

    kind: ClassVar[str]
    name: str
    missing: float = 0.0

    @abstractmethod
    def value_columns(self) -> list[tuple[str, float]]:
        """The label and d(encoded)/d(value) of each column but the indicator."""

    @abstractmethod
    def write_values(self, column: Column, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fill the value columns; return the masks of missing cells and of unseen levels."""

    @abstractmethod
    def reading(self) -> str:
        """How the cells are read, in words."""

    def describe(self) -> str:
        """The same, with the scaling that a net's input gets."""
        return self.reading()

    def on_gaps(self) -> str:
        """Any likely cause of missing cells in new rows, where training had none."""
        return ""

    def columns(self) -> list[tuple[str, float]]:
        """The label and d(encoded)/d(value) of each encoded column."""
        columns = self.value_columns()
        label = f"{self.name}[missing]"
        while label in dict(columns):
            label = f"{label[:-1]} cell]"
        return [*columns, (label, np.nan)] if self.missing else columns

    def write(self, column: Column, out: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Fill `out` (row x this input's columns); mask and describe what training had not seen."""
        absent, unseen = self.write_values(column, out)
        remarks = []
        if unseen.any():
            levels = [column.texts[i] for i in np.unique(column.distinct[0][unseen])]
            remarks.append(f"{self.name!r} has levels not seen in training ({listing(levels, 5)})")
        if self.missing:
            out[:, -1] = absent - self.missing
            return unseen, remarks
        if absent.any():
            cells = counted(int(absent.sum()), "missing cell")
            remarks.append(
                f"{self.name!r} has {cells} but was complete in training{self.on_gaps()}"
            )
        return unseen | absent, remarks


@dataclass(frozen=True, kw_only=True)
class Scaled(Encoding):
    """A quantity, in one standardised column. A missing cell sits at the centre."""

    centre: float
    scale: float

    def __post_init__(self) -> None:
        if not (np.isfinite(self.centre) and 0 < self.scale < np.inf):
            raise ValueError(f"Column {self.name!r} has no usable centre and scale. Rescale it.")

    @abstractmethod
    def read(self, column: Column) -> np.ndarray:
        """The cells in float64, NaN where missing."""

    def value_columns(self) -> list[tuple[str, float]]:
        return [(self.name, 1 / self.scale)]

    def write_values(self, column: Column, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(column)
        absent = np.isnan(values)
        out[:, 0] = np.where(absent, 0.0, standardise(values, self.centre, self.scale))
        return absent, np.zeros_like(absent)


@saved
@dataclass(frozen=True, kw_only=True)
class Number(Scaled):
    """Numbers, which text cells may write with `unit`, such as '$' or 'kg'."""

    kind = "number"
    unit: str = ""
    span: tuple[float, ...] = ()  # the lowest and highest in training, if they are known

    def read(self, column: Column) -> np.ndarray:
        return read_numbers(column, self.unit)

    def reading(self) -> str:
        return f"numbers in {self.unit!r}" if self.unit else "numbers"

    def describe(self) -> str:
        return f"numbers, less {self.centre:.6g}, over {self.scale:.4g}"


@saved
@dataclass(frozen=True, kw_only=True)
class Date(Scaled):
    """Dates, in days since 1970. `day_first` is how training wrote 01/02/2024, if it did."""

    kind = "date"
    day_first: bool | None = None

    def read(self, column: Column) -> np.ndarray:
        return read_days(column, self.day_first)

    def reading(self) -> str:
        return "dates, in days"

    def describe(self) -> str:
        return f"dates, less {np.datetime64(round(self.centre), 'D')}, over {self.scale:.4g} days"


@saved
@dataclass(frozen=True, kw_only=True)
class Levels(Encoding):
    """A 0/1 column for each level, less its share. A missing or unseen level is all zeros.

    Of two levels only the second has a column, since the first would be its negative.
    """

    kind = "levels"
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    spelt: bool = False  # whether they are labels, as in `match_levels`
    ordered: bool = False  # whether the column said that they have an order

    def __post_init__(self) -> None:
        if len(self.levels) != len(self.shares) or not np.isfinite(self.shares).all():
            raise ValueError(f"Column {self.name!r} needs one share for each level.")

    def reading(self) -> str:
        return f"{counted(len(self.levels), 'level')}: {listing(self.levels)}"

    @property
    def lost_to_pandas(self) -> list[str]:
        """The levels that `pandas.read_csv` turns into missing cells."""
        return [x for x in self.levels if x.casefold() in MISSING_WORDS or x == "None"]

    def on_gaps(self) -> str:
        lost = self.lost_to_pandas
        return f" (if they are its level {listing(lost)}, pass the file's path)" if lost else ""

    @property
    def _first(self) -> int:
        return int(len(self.levels) <= 2)

    def value_columns(self) -> list[tuple[str, float]]:
        return [(f"{self.name}[{level}]", np.nan) for level in self.levels[self._first :]]

    def codes(self, column: Column) -> np.ndarray:
        """Each cell's position among the levels, or MISSING, or UNSEEN."""
        return match_levels(column, self.levels, spelt=self.spelt)

    def write_values(self, column: Column, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes = self.codes(column)
        shares = np.array(self.shares[self._first :])
        block = out[:, : len(shares)]
        block[:] = -shares
        block[codes < 0] = 0.0
        rows = np.flatnonzero(codes >= self._first)
        block[rows, codes[rows] - self._first] = (1 - shares)[codes[rows] - self._first]
        return codes == MISSING, codes == UNSEEN
