"""A fitted block on its own: what goes into it, and what comes out."""

import jax
import numpy as np
from jax import Array

from pp_stonet.model.compiled import compiled
from pp_stonet.model.evaluate import CHUNK_ROWS, Draws, map_draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import chunks, take
from pp_stonet.results.codecs import TableCodec
from pp_stonet.results.contents import Contents


class NotApplicable(ValueError):
    """A sound fit has no such result. The report prints the reason in the result's place."""


def block_inputs(contents: Contents, block: Layout, rows: Rows) -> np.ndarray:
    """The columns (row, column) that the model gives the block at these rows."""
    if isinstance(contents.codec, TableCodec):
        return np.asarray(rows["X"])
    program, values = contents.program, take(contents.estimates, 0)
    shifted = {name: value + 0.1 for name, value in values.items()}
    inputs, again = (
        np.asarray(_inputs(program, block, at, dict(rows), jax.random.key(seed)))
        for seed, at in enumerate((values, shifted))
    )
    if not np.array_equal(inputs, again):
        raise NotApplicable(
            f"The inputs of block {block.name!r} depend on the model's parameters, so they have "
            "no fixed values. Compare predict_draws(new, of='mean') on rows of your choice."
        )
    return inputs


def block_output(contents: Contents, block: Layout, draws: Draws, X: np.ndarray) -> np.ndarray:
    """The block's output (draw, row, output) at its columns `X`, without latent noise."""
    row = take(contents.rows, slice(1))
    parts = [
        np.asarray(_output(contents.program, block, dict(draws), row, chunk["X"]), float)[:, :real]
        for chunk, real in chunks({"X": X}, CHUNK_ROWS)
    ]
    count = len(next(iter(draws.values())))
    return np.concatenate(parts, axis=1) if parts else np.zeros((count, 0, block.outputs))


def contrasts(contents: Contents, output: np.ndarray) -> np.ndarray:
    """A block's output in the units of its importances. Only differences of logits have meaning."""
    target = contents.codec.target
    if target.classes is not None and output.shape[-1] == len(target.classes):
        return output - output.mean(axis=-1, keepdims=True)
    return output * target.output_scale


@compiled(static=2)
def _inputs(program: Program, block: Layout, values: Values, rows: Rows, key: Array) -> Array:
    return program.run(values, rows, key=key, draw=program.own_row_sites).passes[block.name].inputs


@compiled(static=2)
def _output(program: Program, block: Layout, draws: Draws, row: Rows, X: Array) -> Array:
    def at_draw(values: Values) -> Array:
        net = program.run(values, row, draw=program.own_row_sites).passes[block.name].net
        return net.forward(X).layers[-1].value

    return map_draws(at_draw, draws)
