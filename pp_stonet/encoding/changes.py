"""How a model's rows change when one of the user's inputs does."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pp_stonet.runtime.rows import Rows, Values, count_rows


class Cases(NamedTuple):
    """Encoded rows, and those of the user's columns that a change needs."""

    rows: Values
    frame: pd.DataFrame


class Changes:
    """For a model whose rows are the user's own arrays. Each input is one, or a column of one."""

    grouping: frozenset[str] = frozenset()  # the columns by which effects vary
    knows_groups = False  # whether the model can have no effects by group but those
    weights: str | None = None  # the column of frequencies

    def __init__(self, places: Mapping[str, tuple[str, Any]], shrunk: set[str]) -> None:
        """`places` holds each input's array, and its index in that."""
        self.places, self.shrunk = places, shrunk

    @property
    def names(self) -> list[str]:
        """The inputs that can be changed."""
        return list(self.places)

    @property
    def factors(self) -> list[str]:
        """The further columns that a contrast can set, which only name groups."""
        return []

    def inputs_of(self, parameters: Sequence[str]) -> list[str]:
        """The inputs of these parameters' nets and coefficients, as far as that is known."""
        return [name for name in self.names if name in self.shrunk]

    def sources(self, input: str) -> Sequence[str]:
        """The columns behind one of a block's inputs."""
        return [input]

    def cycle_of(self, name: str) -> tuple[float, bool] | None:
        """The longest period with which an input is read, and whether it is only read so."""
        return None

    def crossed_with(self, name: str) -> list[str]:
        """The other inputs by which the formula says that this one's effect differs."""
        return []

    def settles_a_group(self, name: str, fixed: Collection[str]) -> bool:
        """Whether the columns `fixed` make up some grouping factor that holds this one."""
        return False

    def about(self, parameters: Sequence[str]) -> Self:
        """The same, for a quantity that depends on these parameters in place of the mean's."""
        return self

    def in_new_groups(self, rows: Rows, fixed: Collection[str], *, typical: bool) -> Values:
        """The entries that make new, or typical, the groups that `fixed` columns do not settle."""
        return {}

    def over_groups(self, rows: Rows, fixed: Collection[str] | None, of: str = "mean") -> Values:
        """The entries for a mean over the groups that the columns `fixed` do not settle.

        With None, it is over the groups that are new.
        """
        return {}

    def lacks_expectation(self, rows: Rows, of: str = "mean", *, ratio: bool = False) -> np.ndarray:
        """The rows in which a quantity, or a ratio of two means, has no posterior mean."""
        return np.zeros(count_rows(rows), bool)

    def levels_of(self, name: str) -> Sequence[Any]:
        return ()

    def on_axis(self, name: str, values: pd.Series) -> pd.Index:
        """Values of an input that has no levels as numbers or dates, however they are written."""
        return pd.Index(pd.to_numeric(values))

    def shrinks(self, name: str) -> bool:
        """Whether a sparse prior pulls the input's effect towards 0."""
        return name in self.shrunk

    def columns(self, rows: Rows, kept: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
        """Those of `names` that training rows give back, beside the columns that the fit `kept`."""
        own = {name: self.places[name] for name in names if name in self.places}
        found = {k: rows[entry][at] for k, (entry, at) in own.items() if entry in rows}
        return pd.DataFrame(found, range(count_rows(rows)))

    def with_column(self, new: Any, name: str, value: Any) -> Any:
        """New rows, with this value for an input that they lack."""
        return new

    def as_exact(self, rows: Rows, inputs: Sequence[str]) -> Values:
        """The entries that make the model take some of a block's inputs as the rows have them."""
        return {}

    def following(self, cases: Cases, inputs: Sequence[str]) -> Values:
        """The rows, once all else that reads some of a block's inputs has their encoded values."""
        return cases.rows

    def as_seen(self, cases: Cases) -> pd.DataFrame:
        """Their frame, without the values that stand in for missing cells."""
        return cases.frame

    def frame_of(self, new: Any, rows: Rows) -> pd.DataFrame:
        return self.columns(rows, pd.DataFrame(), self.names)

    def to(self, cases: Cases, name: str, value: Any) -> Values:
        """The entries that change when every row gets this value."""
        entry, at = self.places[name]
        changed = np.array(cases.rows[entry])
        if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
            raise ValueError(f"{name!r} takes finite numbers, not {value!r}.")
        if changed.dtype.kind != "f" and float(value) % 1:
            raise ValueError(f"{name!r} held whole numbers in training. Pass whole numbers.")
        changed[at] = value
        return {entry: changed}

    def estimable(self, cases: Cases, name: str, values: Sequence[Any]) -> np.ndarray:
        """The rows whose mean the data determine at all these values, or with none its slope."""
        return np.ones(len(cases.frame), bool)

    def direction(self, cases: Cases, name: str) -> Values:
        """Their derivatives in the input, which are NaN where its cell is missing."""
        entry, at = self.places[name]
        if cases.rows[entry].dtype.kind != "f":
            raise ValueError(f"{name!r} holds whole numbers, so it has no slope. Use contrast.")
        unit = np.zeros(cases.rows[entry].shape)
        unit[at] = 1
        return {entry: unit}
