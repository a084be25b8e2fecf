"""How a block's output changes with each input, averaged over the rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.evaluate import is_categorical, map_draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, sample_of
from pp_stonet.spec.description import Description

# Averages over rows use an evenly spaced subset of at most this many.
_MOST_ROWS = 2048
_FEWER_ROWS = 1024  # for the wide network of a large table; half with many outputs
_MOST_TWO_VALUED = 32  # each costs a pass through the network


class Sensitivity(NamedTuple):
    """Averages over rows, at each draw, in the block's own units."""

    importance: np.ndarray  # (draw, input)
    gradient: np.ndarray  # (draw, column, output): the paper's average output gradient


def sensitivity(
    description: Description,
    program: Program,
    block: Layout,
    draws: Rows,
    rows: Rows,
    output: int | None = None,
) -> Sensitivity:
    """The average gradient, and an importance that does not cancel for effects such as x^2.

    With g the gradient of the output in an input's columns, and C their covariance over rows,

        importance = sqrt(mean over rows of g' C g).

    In a linear model this is the standard deviation of the input's term, for a number and for a
    set of levels alike. Several outputs are averaged, unless one `output` is named, and the
    logits of classes are centred first.
    Data at two values say nothing of a derivative, so there g is the slope between the two.
    An input with a vector for each value also gets the variance that those add.
    """
    fewer = _FEWER_ROWS // (1 + (block.outputs > 2))
    sample, share = sample_of(rows, fewer if block.prior.starts_afresh else _MOST_ROWS)
    beside = description.slopes_beside(block, draws, jax.device_get(sample))
    pairs = _two_valued(description, block, rows)
    found = _sensitivity(
        program, block, output, dict(draws), sample, jnp.asarray(share), pairs, beside
    )
    return Sensitivity(*(np.asarray(value, float) for value in found))


def _two_valued(description: Description, block: Layout, rows: Rows) -> Any:
    """The columns that are all of an input and have two values, and those values; or None."""
    if not (block.hidden and description.inputs_entry):
        return None
    X = rows[description.inputs_entry][:, description.columns(block)]
    low, high = X.min(axis=0), X.max(axis=0)
    alone = np.bincount(block.owner)[list(block.owner)] == 1
    columns = np.flatnonzero(alone & (low < high) & ((low == X) | (high == X)).all(axis=0))
    return (columns, low[columns], high[columns]) if 0 < len(columns) <= _MOST_TWO_VALUED else None


@compiled(static=3)
def _sensitivity(
    program: Program,
    block: Layout,
    output: int | None,
    draws: Rows,
    rows: Rows,
    share: Array,
    pairs: Any,
    beside: Any,
) -> tuple[Array, Array]:
    owner = np.array(block.owner)
    sizes = np.bincount(owner)
    jacobian, coefficients = beside or (None, None)

    def at_draw(draw: tuple[Values, Any]) -> tuple[Array, Array]:
        run = program.run(draw[0], rows, draw=program.own_row_sites)
        called = run.passes[block.name]

        def relative(value: Array) -> Array:
            logits = is_categorical(run.response) and block.outputs > 1
            return value - value.mean(1, keepdims=True) if logits else value

        def outputs(x: Array) -> Array:
            return relative(run.output_at(block, x))

        def secant(pair: tuple[Array, Array, Array]) -> Array:
            column, low, high = pair
            now = called.inputs[:, column]
            other = jnp.where(now == low, high, low)
            return (outputs(called.inputs.at[:, column].set(other)) - value) / (other - now)[
                :, None
            ]

        def of_single_values(column: Array) -> Array:
            """Their variance. The very next number is a new value, whose vector is the prior's."""
            x = called.inputs[:, column]
            moved = called.inputs.at[:, column].set(x + 1e-6 * (1 + jnp.abs(x)))
            return share @ ((outputs(moved) - value) ** 2).mean(axis=1) / 2

        value, pull_back = jax.vjp(outputs, called.inputs)
        centred = called.inputs - share @ called.inputs
        secants = pairs and jax.lax.map(secant, pairs)

        def for_output(direction: Array) -> tuple[Array, Array]:
            g = pull_back(jnp.broadcast_to(direction, value.shape))[0]
            if pairs:
                g = g.at[:, pairs[0]].set((secants @ direction).T.astype(g.dtype))
            if beside:
                g += jnp.einsum("rkc,k->rc", jacobian, relative(draw[1]) @ direction)
            squares = jax.ops.segment_sum((share @ g**2) * (share @ centred**2), owner, len(sizes))
            for i in np.flatnonzero(sizes > 1):
                own, x = g[:, owner == i], centred[:, owner == i]
                squares = squares.at[i].set((((own.T * share) @ own) * ((x.T * share) @ x)).sum())
            return squares, share @ g

        squares, gradient = jax.lax.map(for_output, jnp.eye(block.outputs, dtype=value.dtype))
        squares = squares.mean(axis=0) if output is None else squares[output]
        if block.embedded and block.embedded.by_value:
            columns = np.array([column for column, _ in block.embedded.by_value])
            squares = squares.at[owner[columns]].add(jax.lax.map(of_single_values, columns))
        return jnp.sqrt(jnp.maximum(squares, 0)), gradient.T

    return map_draws(at_draw, (draws, coefficients))
