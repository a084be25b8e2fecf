"""The values at which an input's effect is given, as the model and as the user know them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.encoding.cyclic import Cyclic
from pp_stonet.encoding.decoding import level_codes, shortest_values
from pp_stonet.encoding.encodings import Levels, Scaled
from pp_stonet.explain.accumulated_local_effects import Axis, level_axis, number_axis
from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.model.layout import Layout
from pp_stonet.runtime.rows import weights_of
from pp_stonet.spec.fitted_model import FittedModel

MISSING = "(missing)"
# In a user's model, columns that share a name and take more values than this are no set of levels.
_MOST_PATTERNS = 100


class Grid(NamedTuple):
    axis: Axis
    labels: pd.Index  # in the order in which they are shown
    order: np.ndarray  # each label's point on the axis


def input_grid(
    fitted: FittedModel, block: Layout, X: np.ndarray, position: int, points: int
) -> Grid:
    """The grid of the block's input at `position`, given the training rows' columns `X`."""
    name, columns = block.inputs[position], np.flatnonzero(np.array(block.owner) == position)
    encoding, weights = fitted.description.encodings(block)[position], weights_of(fitted.rows)
    if isinstance(encoding, Scaled):
        present = X[:, columns[-1]] < 0 if encoding.missing else np.ones(len(X), bool)
        axis = number_axis(X, columns[0], present, points, weights)
        grid = Grid(axis, shortest_values(encoding, axis.points[:, 0]), np.arange(axis.size))
    elif isinstance(encoding, Cyclic):
        present = np.abs(X[:, columns[:2]]).sum(axis=1) > 0
        line = number_axis(encoding.phases(X[:, columns])[:, None], 0, present, points, weights)
        on_circle = encoding.points(line.points[:, 0]).astype(X.dtype)
        axis = replace(line, columns=columns[:2], points=on_circle, ordered=False)
        grid = Grid(axis, pd.Index(line.points[:, 0]), np.arange(axis.size))
    elif isinstance(encoding, Levels):
        axis = level_axis(X, columns, weights)
        codes = level_codes(encoding, axis.points)
        labels = pd.Index([*encoding.levels, MISSING])[np.sort(codes)]
        grid = Grid(axis, labels, np.argsort(codes))
    elif len(columns) == 1:
        axis = number_axis(X, columns[0], np.ones(len(X), bool), points, weights)
        labels = pd.Index([float(str(value)) for value in axis.points[:, 0]])
        grid = Grid(axis, labels, np.arange(axis.size))
    else:
        grid = _patterns(name, X, columns, weights)
    if grid.axis.size < 2:
        raise NotApplicable(f"The input {name!r} has one value in training, and so no effect.")
    return grid._replace(labels=grid.labels.rename(name))


def curve_values(seen: pd.Index, points: int) -> pd.Index:
    """At most so many of some numbers or dates, in order, with the least and the greatest.

    They are evenly spaced in the average of value and rank, and so cover both a long tail and the
    crowd beside it.
    """
    distinct = seen.unique().sort_values()
    if len(distinct) <= points:
        return distinct
    by_value = np.asarray((distinct - distinct[0]) / (distinct[-1] - distinct[0]), float)
    places = (by_value + np.linspace(0, 1, len(distinct))) / 2
    nearest = np.interp(np.linspace(0, 1, points), places, np.arange(len(distinct))).round()
    return distinct[np.unique(nearest.astype(int))]


def _patterns(name: str, X: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Grid:
    if len(np.unique(X[:, columns], axis=0)) > _MOST_PATTERNS:
        raise NotApplicable(
            f"The input {name!r} has {len(columns)} columns that are not a set of levels, so it "
            "has no single axis. Compare predict_draws(new, of='mean') on rows of your choice."
        )
    axis = level_axis(X, columns, weights)
    order = np.lexsort(axis.points.T)
    labels = [", ".join(f"{value:g}" for value in point) for point in axis.points[order]]
    return Grid(axis, pd.Index(labels), order)
