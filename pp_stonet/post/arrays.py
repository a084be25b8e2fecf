"""A user's features, outputs and labels as checked arrays."""

from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.limits import check_size

_LARGEST = 1e30  # what single precision can still compute with


def as_matrix(name: str, values: Any) -> np.ndarray:
    """Finite numbers (row, column) in double precision; a vector is one column."""
    try:
        array = as_array(values)
        if array.dtype.kind in "USMmc":
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be an array of numbers with one row for each case ({error}). "
            "ps.pretrained makes such arrays from raw inputs."
        ) from error
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(
            f"{name} has shape {array.shape}. Pass (rows, columns): pool or flatten other axes."
        )
    array = array[:, None] if array.ndim == 1 else array
    check_size(len(array), array.shape[1], name)
    bad = ~(np.abs(array) < _LARGEST).all(axis=1)
    if bad.any():
        raise ValueError(
            f"{name} is missing, infinite or huge in row {int(np.argmax(bad))}. "
            "Give it finite values, or leave the row out."
        )
    return array


def as_vector(y: Any) -> pd.Series:
    """The responses, one for each row."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return y.iloc[:, 0]
    if isinstance(y, pd.Series | pd.Categorical):
        return pd.Series(y)
    array = as_array(y)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y has shape {array.shape}. Pass one label or number for each row; "
            "for one-hot rows, y.argmax(axis=1)."
        )
    return pd.Series(array.ravel())


def in_order(base: Any, labels: list[str]) -> Any:
    """A frame whose columns are the classes, in the order of `labels`; anything else as it is."""
    if isinstance(base, pd.DataFrame) and sorted(map(str, base.columns)) == sorted(labels):
        return base.rename(columns=str)[labels]
    return base


def same_length(**arrays: Any) -> None:
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The numbers of rows differ: {lengths}. Pass the same rows in each.")


def shared_index(count: int, **arrays: Any) -> pd.Index:
    """The rows' labels. Rows are matched by position, so labels in another order are an error."""
    labelled = {k: x.index for k, x in arrays.items() if isinstance(x, pd.DataFrame | pd.Series)}
    first = next(iter(labelled.values()), pd.RangeIndex(count))
    for name, index in labelled.items():
        if not index.equals(first) and index.isin(first).all():
            raise ValueError(
                f"{name} has the rows of {next(iter(labelled))} in another order. Reindex it, "
                "or pass arrays to match rows by position."
            )
    return first


def as_array(values: Any) -> np.ndarray:
    """NumPy cannot read a PyTorch tensor that has gradients, is on a GPU, or is in bfloat16."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (
            values.float() if values.is_floating_point() and values.element_size() < 4 else values
        )
    return np.asarray(values)
