"""The importance of each input, from the gradient of a block's output."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.compiled import compiled
from pp_stonet.model.evaluate import Draws, is_categorical, map_draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import sample_of

# Averages over rows use an evenly spaced subset of at most this many.
_MOST_ROWS = 2048


class Sensitivity(NamedTuple):
    """Averages over rows, at each draw, in the block's own units."""

    importance: np.ndarray  # (draw, input)
    gradient: np.ndarray  # (draw, column, output): the paper's average output gradient


def sensitivity(program: Program, block: Layout, draws: Draws, rows: Rows) -> Sensitivity:
    """The average gradient, and an importance that does not cancel for effects such as x^2.

    With g the gradient of the output in an input's columns, and C their covariance over rows,

        importance = sqrt(mean over rows of g' C g).

    In a linear model this is the standard deviation of the input's term, for a number and for a
    set of levels alike. Several outputs are averaged, and the logits of classes centred first.
    """
    sample, share = sample_of(rows, _MOST_ROWS)
    found = _sensitivity(program, block, dict(draws), sample, jnp.asarray(share))
    return Sensitivity(*(np.asarray(value, float) for value in found))


@compiled(static=2)
def _sensitivity(
    program: Program, block: Layout, draws: Draws, rows: Rows, share: Array
) -> tuple[Array, Array]:
    owner = np.array(block.owner)
    sizes = np.bincount(owner)

    def at_draw(values: Values) -> tuple[Array, Array]:
        run = program.run(values, rows, draw=program.own_row_sites)
        called = run.passes[block.name]

        def outputs(x: Array) -> Array:
            value = called.net.forward(x).layers[-1].value
            logits = is_categorical(run.response) and block.outputs > 1
            return value - value.mean(1, keepdims=True) if logits else value

        value, pull_back = jax.vjp(outputs, called.inputs)
        centred = called.inputs - share @ called.inputs

        def for_output(direction: Array) -> tuple[Array, Array]:
            g = pull_back(jnp.broadcast_to(direction, value.shape))[0]
            squares = jax.ops.segment_sum((share @ g**2) * (share @ centred**2), owner, len(sizes))
            for i in np.flatnonzero(sizes > 1):
                own, x = g[:, owner == i], centred[:, owner == i]
                squares = squares.at[i].set((((own.T * share) @ own) * ((x.T * share) @ x)).sum())
            return squares, share @ g

        squares, gradient = jax.lax.map(for_output, jnp.eye(block.outputs, dtype=value.dtype))
        return jnp.sqrt(jnp.maximum(squares.mean(axis=0), 0)), gradient.T

    return map_draws(at_draw, draws)
