"""From an input's encoded columns back to the values that the user gave."""

import numpy as np
import pandas as pd

from pp_stonet.encoding.cyclic import Cyclic
from pp_stonet.encoding.encodings import Date, Encoding, Levels, Scaled
from pp_stonet.encoding.scaling import LINEAR_RANGE, standardise

_MOST_ROUNDED = 200


def decoded(encoding: Encoding, X: np.ndarray) -> pd.Series:
    """The values behind the input's columns `X` (row, column), with nulls for missing cells."""
    if isinstance(encoding, Levels):
        codes = level_codes(encoding, X)
        codes[codes == len(encoding.levels)] = -1
        return pd.Series(pd.Categorical.from_codes(codes, encoding.levels))
    if isinstance(encoding, Cyclic):
        return pd.Series(encoding.phases(X)).where(X[:, :2].any(axis=1))
    assert isinstance(encoding, Scaled)
    distinct, codes = np.unique(X[:, 0], return_inverse=True)
    values = pd.Series(shortest_values(encoding, distinct, len(distinct) <= _MOST_ROUNDED)[codes])
    if encoding.missing:
        return values.mask(X[:, -1] > 0)
    whole = values.dtype.kind == "f" and (values.abs() < 2**53).all() and (values % 1 == 0).all()
    return values.astype(int) if whole else values


def shortest_values(encoding: Scaled, encoded: np.ndarray, rounded: bool = True) -> pd.Index:
    """The shortest numbers that encode as given: 5, where single precision returns 4.9999998."""
    size = np.abs(encoded.astype(float))
    size = np.minimum(size, LINEAR_RANGE) + np.expm1(np.maximum(size - LINEAR_RANGE, 0))
    values = encoding.centre + encoding.scale * np.sign(encoded) * size
    for k, z in enumerate(encoded if rounded else ()):
        short = np.array([0.0, *(float(f"{values[k]:.{digits}g}") for digits in range(1, 17))])
        same = standardise(short, encoding.centre, encoding.scale).astype(z.dtype) == z
        values[k] = short[np.argmax(same)] if same.any() else values[k]
    if isinstance(encoding, Date):
        return pd.DatetimeIndex(np.round(values * 86_400_000).astype("datetime64[ms]"))
    return pd.Index(values)


def level_codes(encoding: Levels, X: np.ndarray) -> np.ndarray:
    """Each encoded row's position in `levels`; one past the end for a missing cell."""
    own = X[:, : len(encoding.value_columns())] > 0
    without_column = len(encoding.levels) - own.shape[1]
    codes = own @ (without_column + np.arange(own.shape[1]))
    return np.where(X[:, -1] > 0, len(encoding.levels), codes) if encoding.missing else codes
