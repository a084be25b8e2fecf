"""Between users' data and a model's rows: one codec for tables, one for users' own models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from pp_stonet.model.rows import OFFSET
from pp_stonet.model.table import table_model
from pp_stonet.tables import InputEncoder, TargetEncoder, as_frame
from pp_stonet.tables.cells import Column
from pp_stonet.tables.frames import find_columns, is_bare
from pp_stonet.tables.roles import OFFSETS, column_for, read_offset

Arrays = dict[str, np.ndarray]


class Codec(Protocol):
    """What a `Fit` needs of its data."""

    # The built-in model that takes these rows, or None for a user's own.
    model: ClassVar[Callable[..., None] | None]
    # The arrays that may come by keyword beside the new rows.
    extras: ClassVar[tuple[str, ...]]

    @property
    def target(self) -> TargetEncoder: ...

    def encode(self, new: Any, *, observed: bool, y: Any = None) -> tuple[Arrays, pd.Index]: ...

    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class TableCodec:
    """The encoders of a table that was fitted with the built-in model."""

    model: ClassVar[Callable[..., None] | None] = staticmethod(table_model)
    extras: ClassVar[tuple[str, ...]] = OFFSETS

    inputs: InputEncoder
    target: TargetEncoder
    named: Mapping[str, str | None] = field(default_factory=dict)  # as in `Prepared`

    def encode(
        self, new: Any, *, observed: bool, y: Any = None, **given: Any
    ) -> tuple[Arrays, pd.Index]:
        """The model's rows and their labels. If `observed`, with the response: `y` or a column."""
        return self.encode_flagged(new, observed, y, given)[:2]

    def encode_flagged(
        self, new: Any, observed: bool, y: Any, given: Mapping[str, Any]
    ) -> tuple[Arrays, pd.Index, np.ndarray]:
        """As `encode`, and the mask (row, input) of cells of a kind that training lacked."""
        if isinstance(new, pd.Series) and new.index.isin(self.inputs.names).any():
            new = new.to_frame().T.infer_objects()  # one row, as from table.iloc[0]
        frame = as_frame(new)
        X, unknown = self.inputs.encode(frame)
        rows = {"X": X}
        roles = [role for role in OFFSETS if role in self.named or role in given]
        offset = read_offset({role: self.column(frame, role, given.get(role)) for role in roles})
        if offset is not None:
            rows[OFFSET] = self.target.encode_offset(offset)
        if observed:
            if y is None:
                y = frame[find_columns(frame, [p.name for p in self.target.each], "target")]
            elif isinstance(y, pd.Series | pd.DataFrame) and isinstance(new, pd.DataFrame):
                y = _aligned(y, frame.index)
            rows["y"] = self.target.transform(y)
            if len(rows["y"]) != len(frame):
                raise ValueError(f"y has {len(rows['y'])} values for {len(frame)} rows.")
        return rows, frame.index, unknown

    def column(self, frame: pd.DataFrame, role: str, given: Any) -> Column:
        """The values for a role on new rows: as `given`, or else the column that training used."""
        if role not in self.named and role in OFFSETS:
            raise TypeError(f"This fit was made without an {role}. Leave {role}= out.")
        if given is None and (given := self.named[role]) is None:
            raise ValueError(f"This fit was made with {role}=. Pass it for the new rows too.")
        if isinstance(given, Real):
            given = np.full(len(frame), given)
        return column_for(frame, given, role, not is_bare(frame))[0]

    def to_dict(self) -> dict[str, Any]:
        encoders = {"inputs": self.inputs.to_dict(), "target": self.target.to_dict()}
        return {"kind": "table", **encoders, "named": dict(self.named)}


@dataclass(frozen=True)
class ModelCodec:
    """The arrays that a user's model takes: each one's shape after the row axis, and its type."""

    model: ClassVar[Callable[..., None] | None] = None
    extras: ClassVar[tuple[str, ...]] = ()

    arrays: Mapping[str, tuple[tuple[int, ...], str]]
    target: TargetEncoder
    optional: tuple[str, ...] = ()  # those for which the model has a default

    def encode(self, new: Any, *, observed: bool, y: Any = None) -> tuple[Arrays, pd.Index]:
        """The model's rows and their labels. If `observed`, with the response: `y` or an entry."""
        needed = [name for name in self.arrays if observed or name != self.target.name]
        if not isinstance(new, Mapping):
            raise TypeError(f"Pass the new rows as a dict of arrays, with the keys {needed}.")
        given = dict(new) if y is None else {**new, self.target.name: y}
        needed = [name for name in needed if name in given or observed or name not in self.optional]
        if missing := [name for name in needed if name not in given]:
            raise ValueError(f"The new rows lack {missing}. The model needs {needed}.")
        rows = as_rows({name: given[name] for name in needed})
        for name, value in rows.items():
            shape, dtype = self.arrays[name]
            if value.shape[1:] != tuple(shape):
                raise ValueError(
                    f"{name!r} has shape {value.shape}, but each training row had shape "
                    f"{tuple(shape)}. Pass it with the row as its first axis."
                )
            rows[name] = value.astype(dtype)
            if np.dtype(dtype).kind != "f" and not np.array_equal(rows[name], value):
                raise ValueError(f"{name!r} held whole numbers in training. Pass whole numbers.")
        frames = [given[name] for name in needed if isinstance(given[name], pd.DataFrame)]
        return rows, frames[0].index if frames else pd.RangeIndex(len(rows[needed[0]]))

    def to_dict(self) -> dict[str, Any]:
        arrays = {"arrays": dict(self.arrays), "optional": self.optional}
        return {"kind": "model", **arrays, "target": self.target.to_dict()}


def as_rows(rows: Mapping[str, Any]) -> Arrays:
    """A user's arrays as finite NumPy arrays of one length."""
    arrays = {}
    for name, value in rows.items():
        array = np.array(value)
        if array.dtype.kind not in "biuf" or array.ndim == 0:
            raise TypeError(
                f"{name!r} must be an array of numbers with one entry for each row. "
                "Encode text as integer codes, and pass other arguments in fixed=."
            )
        bad = ~np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
        if bad.any():
            raise ValueError(
                f"{name!r} is missing or infinite in row {int(np.argmax(bad))}. "
                "Fill it in, or leave the row out."
            )
        arrays[name] = array
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The arrays differ in length: {lengths}. Give each one entry for each row, "
            "and pass other arguments in fixed=."
        )
    return arrays


def _aligned(y: pd.Series | pd.DataFrame, index: pd.Index) -> pd.Series | pd.DataFrame:
    shuffled = y.index.is_unique and len(y) == len(index) and index.isin(y.index).all()
    return y.reindex(index) if shuffled else y
