"""How a block's output changes with each input, averaged over the rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.explain.differences import Pairs, choose_pairs, slopes_between
from pp_stonet.model.evaluate import is_categorical, map_draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, sample_of, take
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

    The importance is the root of the variance that is due to an input, as `differences.py` says.
    In a linear model that is the standard deviation of the input's term, for a number and for a
    set of levels alike. Several outputs are averaged, unless one `output` is named, and the
    logits of classes are centred first.
    Data at two values say nothing of a derivative, so there the gradient is the slope between them.
    """
    fewer = _FEWER_ROWS // (1 + (block.outputs > 2))
    sample, share = sample_of(rows, fewer if block.prior.starts_afresh else _MOST_ROWS)
    beside = description.slopes_beside(block, draws, jax.device_get(sample))
    two_valued, pairs = _two_valued(description, block, rows), None
    if block.hidden:
        if description.inputs_entry:
            X = np.asarray(sample[description.inputs_entry])[:, description.columns(block)]
        else:
            X = np.asarray(_inputs(program, block, take(draws, 0), sample))
        pairs = choose_pairs(X, share, np.array(block.owner))
    given = dict(draws), sample, jnp.asarray(share), pairs, two_valued, beside
    found = _sensitivity(program, block, output, *given)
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


@compiled(static=2)
def _inputs(program: Program, block: Layout, values: Values, rows: Rows) -> Array:
    return program.run(values, rows, draw=program.own_row_sites).passes[block.name].inputs


@compiled(static=3)
def _sensitivity(
    program: Program,
    block: Layout,
    output: int | None,
    draws: Rows,
    rows: Rows,
    share: Array,
    pairs: Pairs | None,
    two_valued: Any,
    beside: Any,
) -> tuple[Array, Array]:
    owner, (jacobian, coefficients) = np.array(block.owner), beside or (None, None)

    def at_draw(draw: tuple[Values, Any]) -> tuple[Array, Array]:
        run = program.run(draw[0], rows, draw=program.own_row_sites)
        called = run.passes[block.name]

        def relative(value: Array) -> Array:
            logits = is_categorical(run.response) and block.outputs > 1
            return value - value.mean(-1, keepdims=True) if logits else value

        def outputs(x: Array) -> Array:
            return relative(run.output_at(block, x))

        def secant(pair: tuple[Array, Array, Array]) -> Array:
            column, low, high = pair
            now = called.inputs[:, column]
            other = jnp.where(now == low, high, low)
            moved = outputs(called.inputs.at[:, column].set(other))
            return (share / (other - now)) @ (moved - value)

        value, pull_back = jax.vjp(outputs, called.inputs)
        directions = jnp.eye(block.outputs, dtype=value.dtype)
        gradient = jax.lax.map(lambda x: pull_back(jnp.outer(share, x))[0].sum(0), directions).T
        if two_valued:
            secants = jax.lax.map(secant, two_valued)
            gradient = gradient.at[two_valued[0]].set(secants.astype(gradient.dtype))
        linear = jnp.einsum("rkc,ko->rco", jacobian, relative(draw[1])) if beside else None
        if run.has_terms_beside(block):
            _, pull = jax.vjp(lambda x: relative(run.beside(block, x)), called.inputs)
            further = jnp.dstack([pull(jnp.broadcast_to(x, value.shape))[0] for x in directions])
            linear = further if linear is None else linear + further
        total = gradient if linear is None else gradient + jnp.tensordot(share, linear, 1)

        centred = called.inputs - share @ called.inputs
        if pairs is None:
            slopes = gradient[None] if linear is None else gradient + linear
            squares = _of_slopes(slopes, centred, share, owner)
        else:
            variance = jax.ops.segment_sum(share @ centred**2, owner, len(block.inputs))
            slopes = relative(slopes_between(run, called, pairs, linear))
            squares = variance[:, None] * (slopes**2).mean(axis=1)
        squares = squares.mean(axis=1) if output is None else squares[:, output]
        return jnp.sqrt(jnp.maximum(squares, 0)), total

    chunks = 1 if pairs is None else max(pairs.row.size // _MOST_ROWS, 1)
    return map_draws(at_draw, (draws, coefficients), chunks)


def _of_slopes(slopes: Array, centred: Array, share: Array, owner: np.ndarray) -> Array:
    """(input, output): the mean of g' C g, with g an input's `slopes` and C its covariance.

    `slopes` are (row, column, output), where one row stands for all.
    """
    sizes, by_row = np.bincount(owner), share if len(slopes) > 1 else jnp.ones(1, share.dtype)
    by_column = jnp.tensordot(by_row, slopes**2, 1) * (share @ centred**2)[:, None]
    squares = jax.ops.segment_sum(by_column, owner, len(sizes))
    for i in np.flatnonzero(sizes > 1):
        g, x = slopes[:, owner == i], centred[:, owner == i]
        squares = squares.at[i].set(jnp.einsum("r,rao,ab,rbo->o", by_row, g, (x.T * share) @ x, g))
    return squares
