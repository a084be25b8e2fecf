"""A model's training rows, and what the user should see of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.runtime.rows import Values

_LONGEST_TEXT = 200  # xarray gives every cell of an array the room of the longest


class TrainingData(NamedTuple):
    rows: Values
    labels: pd.Index
    constant: xr.Dataset  # the inputs as given, along "row"
    groups: np.ndarray | None = None  # each row's, numbered from 0
    coords: Mapping[str, Any] = {}
    kept: Sequence[np.ndarray] = ()  # the description's `kept_columns`


def as_stored(column: pd.Series) -> np.ndarray:
    """A column as netCDF can hold it. Missing text is empty."""
    if not pd.api.types.is_numeric_dtype(column):
        return column.astype("string").fillna("").to_numpy(object)
    return column.to_numpy(float, na_value=np.nan) if column.hasnans else np.array(column.tolist())


def constant_data(frame: pd.DataFrame) -> xr.Dataset:
    """The inputs as the user gave them: numbers in one array, and the rest as text in another."""
    is_number = frame.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    numbers, others = frame.loc[:, is_number], frame.loc[:, ~is_number]
    longest = (others[name].astype("string").str.len().fillna(0).max() for name in others)
    width = int(min(max([1, *longest]), _LONGEST_TEXT))
    arrays = {
        "numeric": (numbers, numbers.to_numpy(float, na_value=np.nan)),
        "text": (others, others.astype("string").fillna("").to_numpy(f"U{width}")),
    }
    dataset = xr.Dataset()
    for kind, (part, values) in arrays.items():
        if len(part.columns):
            axis = f"{kind}_input"
            dataset[f"{axis}s"] = xr.DataArray(values, {axis: list(part.columns)}, ("row", axis))
    return dataset
