"""The values at which an input's effect is given, as the model and as the user know them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.descriptions.base import Description
from pp_stonet.explain.accumulated_local_effects import Axis, level_axis, number_axis
from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.model.layout import Layout
from pp_stonet.tables.encodings import Date, Levels, Scaled
from pp_stonet.tables.scaling import LINEAR_RANGE, standardise

MISSING = "(missing)"
# In a user's model, columns that share a name and take more values than this are no set of levels.
_MOST_PATTERNS = 100


class Grid(NamedTuple):
    axis: Axis
    labels: pd.Index  # in the order in which they are shown
    order: np.ndarray  # each label's point on the axis


def input_grid(
    description: Description, block: Layout, X: np.ndarray, position: int, points: int
) -> Grid:
    """The grid of the block's input at `position`, given the training rows' columns `X`."""
    name, columns = block.inputs[position], np.flatnonzero(np.array(block.owner) == position)
    encoding = description.encodings(block)[position]
    if isinstance(encoding, Scaled):
        present = X[:, columns[-1]] < 0 if encoding.missing else np.ones(len(X), bool)
        axis = number_axis(X, columns[0], present, points)
        grid = Grid(axis, _values(encoding, axis.points[:, 0]), np.arange(axis.size))
    elif isinstance(encoding, Levels):
        axis = level_axis(X, columns)
        codes = np.array([_code(encoding, point) for point in axis.points])
        labels = pd.Index([*encoding.levels, MISSING])[np.sort(codes)]
        grid = Grid(axis, labels, np.argsort(codes))
    elif len(columns) == 1:
        axis = number_axis(X, columns[0], np.ones(len(X), bool), points)
        labels = pd.Index([float(str(value)) for value in axis.points[:, 0]])
        grid = Grid(axis, labels, np.arange(axis.size))
    else:
        grid = _patterns(name, X, columns)
    if grid.axis.size < 2:
        raise NotApplicable(f"The input {name!r} has one value in training, and so no effect.")
    return grid._replace(labels=grid.labels.rename(name))


def _values(encoding: Scaled, encoded: np.ndarray) -> pd.Index:
    """The shortest numbers that encode as given: 5, where single precision returns 4.9999998."""
    size = np.abs(encoded.astype(float))
    size = np.minimum(size, LINEAR_RANGE) + np.expm1(np.maximum(size - LINEAR_RANGE, 0))
    values = []
    for z, rough in zip(encoded, np.sign(encoded) * size, strict=True):
        value = encoding.centre + encoding.scale * rough
        short = np.array([0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 17))])
        same = standardise(short, encoding.centre, encoding.scale).astype(z.dtype) == z
        values.append(short[np.argmax(same)] if same.any() else value)
    if isinstance(encoding, Date):
        return pd.DatetimeIndex(np.round(np.array(values) * 86_400_000).astype("datetime64[ms]"))
    return pd.Index(values)


def _code(encoding: Levels, point: np.ndarray) -> int:
    """The position in `levels` of an encoded row; one past the end for a missing cell."""
    if encoding.missing and point[-1] > 0:
        return len(encoding.levels)
    own = point[: len(encoding.value_columns())]
    without_column = len(encoding.levels) - len(own)
    return without_column + int(np.argmax(own)) if (own > 0).any() else 0


def _patterns(name: str, X: np.ndarray, columns: np.ndarray) -> Grid:
    if len(np.unique(X[:, columns], axis=0)) > _MOST_PATTERNS:
        raise NotApplicable(
            f"The input {name!r} has {len(columns)} columns that are not a set of levels, so it "
            "has no single axis. Compare predict_draws(new, of='mean') on rows of your choice."
        )
    axis = level_axis(X, columns)
    order = np.lexsort(axis.points.T)
    labels = [", ".join(f"{value:g}" for value in point) for point in axis.points[order]]
    return Grid(axis, pd.Index(labels), order)
