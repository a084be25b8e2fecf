"""How far a net's output moves when one input takes its value from another row.

Half the mean square of that move, over all pairs of rows, is the variance that is due to the input,
alone or with others (Jansen, 1999). It is the input's variance times the mean square slope between
its two values, if pairs are drawn in proportion to the squared distance between those. So a fixed
sample of such pairs is exact for a line, and does not miss a rare level.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.block import Pass
from pp_stonet.model.program import Run

_ALL_PAIRS, _LEAST_PAIRS, _MOST_PAIRS = 4096, 64, 512
_GOLDEN = (5**0.5 - 1) / 2


class Pairs(NamedTuple):
    """Row numbers (input, pair). The `row` takes the input's value from the `donor`."""

    row: np.ndarray
    donor: np.ndarray


def choose_pairs(X: np.ndarray, share: np.ndarray, owner: np.ndarray) -> Pairs:
    """For each input, pairs on a lattice over its values. `share` sums to 1 over the rows."""
    count = int(np.clip(_ALL_PAIRS // (owner.max() + 1), _LEAST_PAIRS, _MOST_PAIRS))
    steps = np.arange(count) + 0.5
    found = []
    for own in (X[:, owner == i].astype(float) for i in range(owner.max() + 1)):
        order = np.lexsort(own.T)
        x, weight = (own - share @ own)[order], share[order]
        squares = (x**2).sum(axis=1)
        rows = _pick(weight * (squares + weight @ squares), steps / count)
        distances = np.maximum(squares[rows, None] + squares - 2 * x[rows] @ x.T, 0)
        found.append((order[rows], order[_pick(weight * distances, steps * _GOLDEN % 1)]))
    return Pairs(*np.array(found, np.int32).transpose(1, 0, 2))


def _pick(weights: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The quantiles at `places` of the distributions over the last axis."""
    ends = np.cumsum(weights, axis=-1)
    return (ends < places[:, None] * ends[..., -1:]).sum(axis=-1)


def slopes_between(run: Run, called: Pass, pairs: Pairs, linear: Array | None = None) -> Array:
    """(input, pair, output): the output's move, over the distance between the input's values.

    `linear` (row, column, output) are the slopes of what is added to the output from outside.
    The first layer is a sum over the inputs, so a move costs only the layers after it.
    """
    net, layout, X = called.net, called.net.layout, called.inputs
    rows, donors = jnp.asarray(pairs.row), jnp.asarray(pairs.donor)

    def change(columns: Array, owner: tuple[int, ...]) -> Array:
        own, column = np.array(owner), np.arange(len(owner))[:, None]
        return columns[donors[own], column] - columns[rows[own], column]

    def by_input(values: Array, owner: tuple[int, ...]) -> Array:
        if owner == tuple(range(len(rows))):
            return values
        return jax.ops.segment_sum(values, np.array(owner), len(rows))

    def through(columns: Array, owner: tuple[int, ...], weight: str) -> Array:
        return by_input(change(columns, owner)[..., None] * net.weights[weight][:, None], owner)

    shift = through(net.read(X), layout.owner, layout.paths[0].weight)
    if (features := net.embedded(X)) is not None:
        shift += through(features, layout.embedding.owner, layout.embedding.weight)
    hidden = replace(net, layout=replace(layout, skip=False))
    before = hidden.forward(X)
    first = (before.layers[0].value[rows] + shift).reshape(rows.size, -1)
    after = run.output_of(hidden.forward(X[rows.ravel()], first=first)).reshape(*rows.shape, -1)
    # Rounding must not give a pruned input an importance.
    move = jnp.where(shift.any(axis=2, keepdims=True), after - run.output_of(before)[rows], 0)
    if layout.skip:
        move += through(X, layout.owner, layout.paths[-1].weight)
    moved = change(X, layout.owner)
    if linear is not None:
        slopes = linear[rows[np.array(layout.owner)], np.arange(len(moved))[:, None]]
        move += by_input(moved[..., None] * slopes, layout.owner)
    distance = jnp.sqrt(by_input(moved**2, layout.owner))[..., None]
    return jnp.where(distance > 0, move / distance, 0)
