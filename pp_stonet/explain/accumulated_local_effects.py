"""Accumulated local effects, of one input and of a pair.

An input's range is cut into steps. The rows that lie in a step are moved to its two ends, and the
changes in the prediction are averaged. These local effects are summed along the range, and centred
over the rows. No row moves far, so correlated inputs do not lead to cases that never occur.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, sparse

from pp_stonet.model.evaluate import CHUNK_ROWS

# From encoded inputs (row, column), and the training row that each was made from, to predictions
# (draw, row, output).
Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]

# A pair's grid point counts as observed if a row lies within this share of both inputs' grids.
_NEAR = 0.15


@dataclass(frozen=True)
class Axis:
    """The grid of one input.

    A row at `position` 2.5 lies midway between points 2 and 3. A row at a point, as each row of an
    input of levels is, belongs to the steps on both sides of it. NaN marks a missing value.
    """

    columns: np.ndarray  # the encoded columns that the points set
    points: np.ndarray  # (point, column)
    position: np.ndarray  # (row,)
    ordered: bool
    weights: np.ndarray  # (row,): frequencies

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.points[:, 0]).astype(float) if self.ordered else np.ones(self.size - 1)

    def steps(self) -> np.ndarray:
        """The two steps (row, 2) that each row may belong to, with -1 for none."""
        position = np.nan_to_num(self.position, nan=-1.0)
        below, above = np.ceil(position) - 1, np.floor(position)
        above[(above == below) | (above == self.size - 1)] = -1
        return np.maximum(np.stack([below, above], axis=1), -1).astype(int)


def number_axis(
    X: np.ndarray, column: int, present: np.ndarray, points: int, weights: np.ndarray
) -> Axis:
    """A grid of observed values: all of them if there are few, and otherwise their quantiles."""
    grid, codes = np.unique(X[present, column], return_inverse=True)
    if len(grid) > points:
        ends = np.cumsum(np.bincount(codes, weights[present]))
        ranks = np.linspace(0, ends[-1] - 1, points).round()
        grid = np.unique([*grid[np.searchsorted(ends[:-1], ranks[:-1], side="right")], grid[-1]])
    position = np.where(present, np.interp(X[:, column], grid, np.arange(len(grid))), np.nan)
    return Axis(np.array([column]), grid[:, None], position, True, weights)


def level_axis(X: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Axis:
    """A grid of the distinct values of `columns`, where neighbours are alike in the other inputs.

    The order is that of the first principal component of the levels' means.
    """
    levels, codes = np.unique(X[:, columns], axis=0, return_inverse=True)
    codes = codes.ravel()
    members = sparse.csr_array((weights.astype(X.dtype), (codes, np.arange(len(X)))))
    means = (members @ X) / np.bincount(codes, weights)[:, None]
    means[:, columns] = 0
    component = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0]
    order = np.argsort(component, kind="stable")
    return Axis(columns, levels[order], np.argsort(order)[codes].astype(float), False, weights)


def accumulated(
    predict: Predict, X: np.ndarray, axes: Sequence[Axis], most_rows: int, jitter: bool
) -> np.ndarray:
    """The effect (draw, point, output) of one axis, or (draw, point, point, output) of two.

    A pair's effect is what it adds to its inputs' own effects. About `most_rows` rows are used,
    and with `jitter` each draw takes on the sampling error of that subset.
    """
    missing = np.isnan(np.sum([axis.position for axis in axes], axis=0))
    axes = [replace(axis, position=np.where(missing, np.nan, axis.position)) for axis in axes]
    effect = _local_effects(predict, X, axes, most_rows, jitter)
    for dimension in range(1, len(axes) + 1):
        effect = _accumulate(effect, dimension)
    if len(axes) == 2:
        first = _own_effect(effect, *axes)
        second = _own_effect(effect.swapaxes(1, 2), *axes[::-1])
        effect = effect - first[:, :, None] - second[:, None]
    share = _shares(axes) @ interpolation(axes)
    centre = np.einsum("p,dpo->do", share, effect.reshape(len(effect), len(share), -1))
    return effect - np.expand_dims(centre, tuple(range(1, len(axes) + 1)))


def interaction_strength(
    predict: Predict, X: np.ndarray, pair: Sequence[Axis], most_rows: int, jitter: bool
) -> np.ndarray:
    """The root mean square, over the rows and outputs, of a pair's accumulated effect: (draw,).

    It is 0 if the prediction is a sum of a term without one input and a term without the other.
    For `c a b` with independent inputs it is `|c| sd(a) sd(b)`.
    """
    effect = accumulated(predict, X, pair, most_rows, jitter)
    weights = interpolation(pair)
    moments = weights.T @ (weights * _shares(pair)[:, None])
    by_point = effect.reshape(len(effect), weights.shape[1], -1).swapaxes(0, 1)
    flat = by_point.reshape(len(by_point), -1)
    squares = (flat * (moments @ flat)).sum(axis=0).reshape(by_point.shape[1:])
    return np.sqrt(np.maximum(squares.mean(axis=1), 0))


def interpolation(axes: Sequence[Axis]) -> sparse.csr_array:
    """The weights (row, grid point) that interpolate the grid at each row with no missing value."""
    positions = np.stack([axis.position for axis in axes])
    positions = positions[:, np.isfinite(positions).all(axis=0)]
    shape = [axis.size for axis in axes]
    low = np.minimum(positions.astype(int), np.array(shape)[:, None] - 2)
    weights, points = [], []
    for corner in itertools.product((0, 1), repeat=len(axes)):
        point = low + np.array(corner)[:, None]
        weights.append((1 - np.abs(positions - point)).prod(axis=0))
        points.append(np.ravel_multi_index(tuple(point), shape))
    count = positions.shape[1]
    rows = np.tile(np.arange(count), len(points))
    entries = np.concatenate(weights), (rows, np.concatenate(points))
    return sparse.csr_array(entries, shape=(count, math.prod(shape)))


def observed(axes: Sequence[Axis]) -> np.ndarray:
    """A mask of the grid points that have a row nearby, or for levels a row at them."""
    seen = interpolation(axes).sum(axis=0).reshape([axis.size for axis in axes]) > 0
    reach = [int(_NEAR * (axis.size - 1)) if axis.ordered else 0 for axis in axes]
    return ndimage.maximum_filter(seen, [2 * points + 1 for points in reach], mode="constant")


def _shares(axes: Sequence[Axis]) -> np.ndarray:
    """The frequencies of the rows of `interpolation`, which sum to 1."""
    weights = axes[0].weights[np.isfinite([axis.position for axis in axes]).all(axis=0)]
    return weights / weights.sum()


def _thinned(cells: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    """The weights of a systematic sample of `most` from each cell with more rows. Cells rise."""
    before = np.cumsum(weights) - weights
    ends = before - before[np.searchsorted(cells, cells)] + np.outer([0, 1], weights)
    taken = np.diff(np.round(most * ends / np.bincount(cells, weights)[cells] + 1e-6), axis=0)[0]
    return np.where(np.bincount(cells)[cells] > most, taken, weights)


def _members(axes: Sequence[Axis]) -> tuple[np.ndarray, np.ndarray]:
    """Each pairing of a row with a cell of the grid that it belongs to: the rows and the cells."""
    rows, cells = [], []
    for steps in itertools.product(*(axis.steps().T for axis in axes)):
        inside = np.flatnonzero(np.min(steps, axis=0) >= 0)
        rows.append(inside)
        index = tuple(step[inside] for step in steps)
        cells.append(np.ravel_multi_index(index, [axis.size - 1 for axis in axes]))
    return np.concatenate(rows), np.concatenate(cells)


def _local_effects(
    predict: Predict, X: np.ndarray, axes: Sequence[Axis], most_rows: int, jitter: bool
) -> np.ndarray:
    """The mean difference across each step, or the mean second difference across each cell."""
    rng = np.random.default_rng(0)
    shape = [axis.size - 1 for axis in axes]
    rows, cells = _members(axes)
    counts = np.bincount(cells, minlength=math.prod(shape))
    order = np.lexsort((rng.random(len(rows)), cells))
    rows, cells = rows[order], cells[order]
    weights = axes[0].weights[rows]
    if len(rows) > most_rows:
        weights = _thinned(cells, weights, max(most_rows // int(np.count_nonzero(counts)), 2))
        rows, cells, weights = (x[weights > 0] for x in (rows, cells, weights))
    shares = weights / np.bincount(cells, weights)[cells]

    sums = None
    for first in range(0, len(rows), CHUNK_ROWS):
        chunk = slice(first, first + CHUNK_ROWS)
        change = _differences(predict, X, axes, rows[chunk], np.unravel_index(cells[chunk], shape))
        if sums is None:
            sums = np.zeros((2, len(change), len(counts), change.shape[2]))
        present, starts = np.unique(cells[chunk], return_index=True)
        terms = np.stack([change, change**2]) * shares[chunk, None]
        sums[:, :, present] += np.add.reduceat(terms, starts, axis=2)
    if sums is None:
        raise ValueError("No row has a value for both inputs, so they have no joint effect.")
    used = np.maximum(np.bincount(cells, minlength=len(counts)), 1)[:, None]
    mean, square = sums
    if jitter:
        unused = 1 - used / np.maximum(counts, 1)[:, None]
        variance = np.maximum(square - mean**2, 0) / np.maximum(used - 1, 1) * unused
        mean += np.sqrt(variance) * rng.standard_normal((*mean.shape[:2], 1))
    return _filled(mean.reshape(len(mean), *shape, -1), counts.reshape(shape) == 0, axes)


def _differences(
    predict: Predict,
    X: np.ndarray,
    axes: Sequence[Axis],
    rows: np.ndarray,
    steps: Sequence[np.ndarray],
) -> np.ndarray:
    corners = np.array(list(itertools.product((0, 1), repeat=len(axes))))
    repeated = np.tile(rows, len(corners))
    moved = X[repeated]
    for axis, step, ends in zip(axes, steps, corners.T, strict=True):
        moved[:, axis.columns] = axis.points[np.add.outer(ends, step).ravel()]
    values = np.asarray(predict(moved, repeated), float)
    by_corner = values.reshape(len(values), len(corners), len(rows), -1)
    return np.einsum("c,dcro->dro", (2.0 * corners - 1).prod(axis=1), by_corner)


def _filled(local: np.ndarray, empty: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
    """Give each cell that has no row the effect, per unit of area, of the nearest that has."""
    if not empty.any():
        return local
    area = np.multiply.outer(*(axis.widths for axis in axes))[..., None]
    i, j = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
    return (local / area)[:, i, j] * area


def _accumulate(local: np.ndarray, dimension: int) -> np.ndarray:
    return np.insert(np.cumsum(local, axis=dimension), 0, 0.0, axis=dimension)


def _own_effect(surface: np.ndarray, along: Axis, across: Axis) -> np.ndarray:
    """The accumulated effect of `along` within a surface (draw, along, across, output)."""
    rows, steps = _members([along])
    entries = along.weights[rows], (steps, rows)
    members = sparse.csr_array(entries, shape=(along.size - 1, len(along.position)))
    spread = interpolation([across])
    # A step that missing values left without rows takes the spread of all rows.
    weights = (members[:, np.isfinite(along.position)] @ spread).toarray()
    weights[weights.sum(axis=1) == 0] = _shares([across]) @ spread
    weights /= weights.sum(axis=1, keepdims=True)
    return _accumulate(np.einsum("dsao,sa->dso", np.diff(surface, axis=1), weights), 1)
