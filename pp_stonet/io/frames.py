"""Whatever a user passes as a table, as a pandas frame; and its columns, found by name."""

import difflib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pp_stonet.io.cells import fold, listing
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.files import NOTES, TableFile
from pp_stonet.io.limits import check_size
from pp_stonet.io.missing_codes import as_codes

_BARE = "pp_stonet.bare"


def as_frame(data: Any) -> pd.DataFrame:
    """A path, frame, mapping of columns, array or nested list as a frame with text names.

    A pandas index is kept. An array's columns are x0, x1, ...; a flat array is one column.
    """
    frame = _convert(data)
    check_size(*frame.shape)
    names = [str(name) for name in frame.columns]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"More than one column is named {listing(repeated)}. Rename them.")
    if names == list(frame.columns):
        return frame
    numbered = list(frame.columns) == list(range(len(names)))
    frame = frame.set_axis(names, axis="columns")
    if numbered:
        frame.attrs[_BARE] = True
    return frame


def as_table(new: Any, names: Sequence[str]) -> pd.DataFrame:
    """As `as_frame`, but a series that is labelled by some of `names` is one row."""
    if isinstance(new, pd.Series) and new.index.isin(names).any():
        new = new.to_frame().T.infer_objects()
    return as_frame(new)


def with_missing(data: Any, na_values: Any, labels: Iterable[Any] = ()) -> Any:
    """A training table, with the cells that hold any of `na_values` as missing.

    If it is a file, the columns in `labels` keep their spellings.
    """
    if isinstance(data, str | os.PathLike):
        file = TableFile.of(data)
        na_values = file.na_values if na_values is None else na_values
        data = replace(file, na_values=na_values).read(dict.fromkeys(labels, ()))
    if not (codes := as_codes(na_values)):
        return data
    frame = as_frame(data)
    find_columns(frame, [name for name in codes if name is not None], "na_values")
    return Conventions.of(frame).with_codes(codes).applied(frame)


def is_bare(frame: pd.DataFrame) -> bool:
    """Whether `as_frame` made up the frame's column names, so that only positions count."""
    return bool(frame.attrs.get(_BARE)) and all(
        name in (f"x{i}", str(i)) for i, name in enumerate(frame.columns)
    )


def _convert(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return TableFile.of(data).read({}, more_labels=True)
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, Mapping):
        columns = {name: [v] if np.ndim(v) == 0 else v for name, v in data.items()}
        return pd.DataFrame(columns)
    native = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(native, nw.Series):
        native = native.to_frame()
    if isinstance(native, nw.LazyFrame):
        native = native.collect()
    if isinstance(native, nw.DataFrame):
        check_size(*native.shape)
        return pd.DataFrame(
            {column.name: _from_narwhals(column) for column in native.iter_columns()}
        )
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return pd.DataFrame(list(data))
    return _from_array(data)


def _from_narwhals(column: nw.Series) -> pd.Series:
    """Column by column, because a whole polars frame converts only where pyarrow is installed."""
    if isinstance(column.dtype, nw.Enum):
        return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories))
    if column.dtype == nw.Categorical:
        return pd.Series(column.to_list(), dtype="category")
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return pd.Series(column.to_numpy())
    return pd.Series(column.to_list())


def _from_array(data: Any) -> pd.DataFrame:
    if isinstance(data, list | tuple | range):
        array = np.array(data, dtype=object)  # keeps the numbers of a row that also holds text
        if array.ndim == 1 and any(isinstance(row, list | tuple | np.ndarray) for row in array):
            raise ValueError("The rows have different lengths. Give each one cell a column.")
    elif isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(data).to_frame()
    elif hasattr(data, "__array__"):
        array = np.asanyarray(data)
    else:
        hint = " Make a sparse matrix dense with .toarray()." if hasattr(data, "toarray") else ""
        raise TypeError(
            "Expected a path, a pandas or polars frame, an array or a list, "
            f"not {type(data).__name__}.{hint}"
        )
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim not in (1, 2):
        raise ValueError(f"Expected rows and columns, not an array of shape {array.shape}.")
    array = array[:, None] if array.ndim == 1 else array
    check_size(*array.shape)
    frame = pd.DataFrame(array, columns=[f"x{i}" for i in range(array.shape[1])], copy=False)
    frame = frame.infer_objects() if array.dtype == object else frame
    frame.attrs[_BARE] = True
    return frame


def as_series(values: Any, role: str) -> pd.Series:
    """One value a row, from a list, an n or n x 1 array, a series or a one-column frame."""
    if isinstance(values, pd.Series):
        return values
    if values is None or np.isscalar(values) or isinstance(values, os.PathLike):
        raise TypeError(f"Expected one value a row for the {role}, not {values!r}.")
    frame = as_frame(values)
    if frame.shape[1] != 1:
        raise ValueError(f"Expected one value a row for the {role}, not shape {frame.shape}.")
    return frame.iloc[:, 0]


def has_columns(frame: pd.DataFrame, names: Sequence[str]) -> bool:
    return {fold(name) for name in names} <= {fold(name) for name in frame.columns}


def find_columns(frame: pd.DataFrame, names: Sequence[Any], role: str) -> list[str]:
    """The frame's column for each of a user's names: exact, else ignoring case and stray spaces.

    A column that one name matches exactly is no other's. `role`, such as "target", is for errors.
    """
    by_position = dict(enumerate(frame.columns)) if is_bare(frame) else {}
    names = [str(by_position.get(name, name)) for name in names]
    exact = set(names).intersection(frame.columns)
    if exact.issuperset(names):
        return names
    loose: dict[str, list[str]] = {}
    for column in frame.columns:
        if column not in exact:
            loose.setdefault(fold(column), []).append(column)
    found = {name: [name] if name in exact else loose.get(fold(name), []) for name in names}
    absent = [name for name, columns in found.items() if not columns]
    if absent:
        close = [loose[key][0] for key in difflib.get_close_matches(fold(absent[0]), list(loose))]
        read = "".join(f" {note}" for note in frame.attrs.get(NOTES, ()))
        raise ValueError(
            f"The table has no {role} column {listing(absent)}. "
            + (f"Did you mean {' or '.join(map(repr, close))}? " if close else "")
            + f"Its columns are {listing(list(frame.columns), 30)}.{read}"
        )
    claims = Counter(columns[0] for columns in found.values())
    for name, columns in found.items():
        if len(columns) > 1 or claims[columns[0]] > 1:
            raise ValueError(
                f"The {role} column {name!r} cannot be told from names that differ only in case "
                f"or spaces (the table has {listing(columns)}). Spell each exactly."
            )
    return [found[name][0] for name in names]
