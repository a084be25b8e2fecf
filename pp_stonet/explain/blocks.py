"""A fitted block on its own: what goes into it, and what comes out."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import pandas as pd
from jax import Array

from pp_stonet import checks
from pp_stonet.explain.structure import Weights
from pp_stonet.model.block import Layer
from pp_stonet.model.evaluate import map_draws, over_chunks
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, count_rows, take
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import FittedModel


class NotApplicable(ValueError):
    """A sound fit has no such result. The report prints the reason in the result's place."""


def require_blocks(fitted: FittedModel, of: str = MEAN) -> list[Layout]:
    """The blocks that add to a parameter."""
    if blocks := fitted.blocks_of(checks.one_of("of", of, fitted.description.parameter_names)):
        return blocks
    if of == MEAN:
        others = [x for x in fitted.description.parameter_names if fitted.blocks_of(x)]
        also = "".join(f", and importance(of={name!r})" for name in others)
        raise NotApplicable(
            f"The mean's formula has no net(...) term. Read fit.coefficients(){also}."
        )
    raise NotApplicable(
        f"{of!r} has no net(...) term. Read fit.coefficients(), or add a formula such as "
        f"'{of} ~ net(.)'."
    )


def block_inputs(fitted: FittedModel, block: Layout, rows: Rows) -> np.ndarray:
    """The columns (row, column) that the model gives the block at these rows."""
    if entry := fitted.description.inputs_entry:
        return np.asarray(rows[entry])[:, fitted.description.columns(block)]
    program, values = fitted.program, take(fitted.estimates, 0)
    shifted = {name: value + 0.1 for name, value in values.items()}
    at = partial(_inputs, program, block, dict(rows))
    inputs, again = (np.asarray(at(x, jax.random.key(k))) for k, x in enumerate((values, shifted)))
    if not np.array_equal(inputs, again):
        raise NotApplicable(
            f"The inputs of block {block.name!r} depend on the model's parameters, so they have "
            "no fixed values. Compare predict_draws(new, of='mean') on rows of your choice."
        )
    return inputs


def block_output(
    fitted: FittedModel, block: Layout, draws: Rows, X: np.ndarray, *, beside: bool = False
) -> np.ndarray:
    """The block's output (draw, row, output) at its columns `X`, without latent noise.

    `beside` adds the terms that belong with it, such as the slopes of net(x, by=g).
    """
    at = partial(_output, fitted.program, block, beside, dict(draws), take(fitted.rows, slice(1)))
    return over_chunks(lambda rows, _: at(rows["X"]), {"X": X}, np.zeros(len(X)), 1).astype(float)


def smoothed(description: Description, draws: Rows) -> Values:
    """The draws without the effects of single values, at which a curve would jump."""
    return {name: 0 * x if name in description.jump_sites else x for name, x in draws.items()}


def by_block(
    fitted: FittedModel, table: Callable[[Layout], pd.DataFrame], of: str = MEAN
) -> pd.DataFrame:
    """One block's table, or several blocks' under a further level of the index."""
    tables = {block.name: table(block) for block in require_blocks(fitted, of)}
    return pd.concat(tables, names=["block"]) if len(tables) > 1 else tables.popitem()[1]


def in_importance_units(fitted: FittedModel, output: np.ndarray) -> np.ndarray:
    """A block's output in the units of its importances. Only differences of logits have meaning."""
    target = fitted.target
    if target.classes is not None and output.shape[-1] == len(target.classes):
        return output - output.mean(axis=-1, keepdims=True)
    return output * target.output_scale


def sparse_layers(fitted: FittedModel, start: int) -> list[Weights]:
    """One sparse estimate's weights and biases, in double precision, as its block uses them."""
    require_blocks(fitted)
    starts = count_rows(fitted.estimates)
    if checks.whole("start", start, 0) >= starts:
        raise ValueError(f"start must be below {starts}, the number of sparse estimates.")
    if len(fitted.blocks) > 1:
        raise NotApplicable(
            "This model has several blocks, and so no single network. "
            "Read to_arviz()['sparse_estimates']."
        )
    layers = layers_at(fitted.program, take(fitted.estimates, start), take(fitted.rows, slice(1)))
    return [(np.array(layer.weight, float), np.array(layer.bias, float)) for layer in layers]


@compiled(static=1, brief=True)
def layers_at(program: Program, values: Values, rows: Rows) -> tuple[Layer, ...]:
    """The layers of the model's first block; latent noise that is not in `values` is zero."""
    drawn = tuple(site for site in program.own_row_sites if site.name not in values)
    return program.run(values, rows, draw=drawn).passes[program.blocks[0].name].layers


@compiled(static=2)
def _inputs(program: Program, block: Layout, rows: Rows, values: Values, key: Array) -> Array:
    return program.run(values, rows, key=key, draw=program.own_row_sites).passes[block.name].inputs


@compiled(static=3)
def _output(
    program: Program, block: Layout, beside: bool, draws: Rows, row: Rows, X: Array
) -> Array:
    def at_draw(values: Values) -> Array:
        run = program.run(values, row, draw=program.own_row_sites)
        return run.output_at(block, X) + (run.beside(block, X) if beside else 0)

    return map_draws(at_draw, draws)
