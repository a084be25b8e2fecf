"""The importance of each input, from the gradient of a block's output."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from pp_stonet.descriptions.base import Description
from pp_stonet.descriptions.fitted_model import FittedModel
from pp_stonet.model.evaluate import is_categorical, map_draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, sample_of

# In the block's own units: 5% of the target's standard deviation, or 0.05 on a link's scale.
DEFAULT_THRESHOLD = 0.05
# Averages over rows use an evenly spaced subset of at most this many.
_MOST_ROWS = 2048


def selected_names(fitted: FittedModel) -> list[str]:
    """The selected inputs of all blocks, each once."""
    each = (
        np.array(b.inputs, object)[fitted.summary_of(b, "selected")] for b in fitted.program.blocks
    )
    return list(dict.fromkeys(name for names in each for name in names))


def importance_table(
    fitted: FittedModel, block: Layout, threshold: float | None = None, level: float = 0.9
) -> pd.DataFrame:
    """One row for each input, the most important first."""
    scale = fitted.target.output_scale
    gradient = gradient_by_input(fitted.summary_of(block, "gradient"), fitted.description, block)
    names = [f"gradient{suffix}" for suffix in fitted.description.output_suffixes(block)]
    gradients = dict(zip(names, gradient.T, strict=True))
    if fitted.has_posterior:
        draws = fitted.summary_of(block, "importance", "posterior").reshape(-1, len(block.inputs))
        lower, median, upper = np.quantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
        relevant = draws > (DEFAULT_THRESHOLD * scale if threshold is None else threshold)
        columns = {"importance": median, "lower": lower, "upper": upper, **gradients}
        columns["prob_relevant"] = relevant.mean(axis=0)
    else:
        sparse = fitted.summary_of(block, "sparse_importance")
        columns = {"importance": scale * np.median(sparse, axis=0), **gradients}
    columns["selected"] = fitted.summary_of(block, "selected")
    table = pd.DataFrame(columns, index=pd.Index(block.inputs, name="input"))
    return table.sort_values("importance", ascending=False, kind="stable")


def gradient_by_input(gradient: np.ndarray, description: Description, block: Layout) -> np.ndarray:
    """Gradients (..., column, output) as (..., input, output), in the user's units.

    An input made of levels has no derivative, and gets NaN.
    """
    owner, per_unit, target = np.array(block.owner), description.per_unit(block), description.target
    numeric = np.isfinite(per_unit)
    result = np.full((*gradient.shape[:-2], len(block.inputs), block.outputs), np.nan)
    result[..., owner[numeric], :] = gradient[..., numeric, :] * per_unit[numeric, None]
    return (target.scales if target.parts else target.output_scale) * result


class Sensitivity(NamedTuple):
    """Averages over rows, at each draw, in the block's own units."""

    importance: np.ndarray  # (draw, input)
    gradient: np.ndarray  # (draw, column, output): the paper's average output gradient


def sensitivity(program: Program, block: Layout, draws: Rows, rows: Rows) -> Sensitivity:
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
    program: Program, block: Layout, draws: Rows, rows: Rows, share: Array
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
