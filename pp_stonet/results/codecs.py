"""Between users' data and a model's rows: one codec for tables, one for users' own models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from pp_stonet.model.table import table_model
from pp_stonet.tables import InputEncoder, TargetEncoder, as_frame, find_column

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
    extras: ClassVar[tuple[str, ...]] = ()

    inputs: InputEncoder
    target: TargetEncoder

    def encode(self, new: Any, *, observed: bool, y: Any = None) -> tuple[Arrays, pd.Index]:
        """The model's rows and their labels. If `observed`, with the response: `y` or a column."""
        if isinstance(new, pd.Series) and new.index.isin(self.inputs.names).any():
            new = new.to_frame().T.infer_objects()  # one row, as from table.iloc[0]
        frame = as_frame(new)
        rows = {"X": self.inputs.transform(frame)}
        if observed:
            if y is None:
                y = frame[find_column(frame, self.target.name, "target")]
            elif isinstance(y, pd.Series) and isinstance(new, pd.DataFrame):
                y = _aligned(y, frame.index)
            rows["y"] = self.target.transform(y)
            if len(rows["y"]) != len(frame):
                raise ValueError(f"y has {len(rows['y'])} values for {len(frame)} rows.")
        return rows, frame.index

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "table", "inputs": self.inputs.to_dict(), "target": self.target.to_dict()}


@dataclass(frozen=True)
class ModelCodec:
    """The arrays that a user's model takes: each one's shape after the row axis, and its type."""

    model: ClassVar[Callable[..., None] | None] = None
    extras: ClassVar[tuple[str, ...]] = ()

    arrays: Mapping[str, tuple[tuple[int, ...], str]]
    target: TargetEncoder

    def encode(self, new: Any, *, observed: bool, y: Any = None) -> tuple[Arrays, pd.Index]:
        """The model's rows and their labels. If `observed`, with the response: `y` or an entry."""
        needed = [name for name in self.arrays if observed or name != self.target.name]
        if not isinstance(new, Mapping):
            raise TypeError(f"Pass the new rows as a dict of arrays, with the keys {needed}.")
        given = dict(new) if y is None else {**new, self.target.name: y}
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
        return {"kind": "model", "arrays": dict(self.arrays), "target": self.target.to_dict()}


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


def _aligned(y: pd.Series, index: pd.Index) -> pd.Series:
    shuffled = y.index.is_unique and len(y) == len(index) and index.isin(y.index).all()
    return y.reindex(index) if shuffled else y
