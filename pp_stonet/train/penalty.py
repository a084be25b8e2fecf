"""The l1 penalties of the trainer, as a soft threshold for each weight.

The plain Laplace prior gives `sum |w|`. Integrating the scales out of the hierarchical prior
leaves a concave penalty, which we take as

    sum log(1 + |w| / c)  +  sum over inputs of log(1 + ||w_input||_2 / c),    c = 0.1,

and minimise by reweighted l1. (The joint mode of weights and scales is degenerate.)
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program, Values

_OFFSET = 0.1


def l1_weights(program: Program, values: Mapping[str, Array]) -> Values:
    """The multiplier of each |w| in the penalty, linearised at `values`, by weight site."""
    result = {}
    for block in program.blocks:
        by_input = 1 / (_input_norms(block, values) + _OFFSET)
        for path in block.paths:
            weight = values[path.weight]
            if block.prior == "laplace":
                result[path.weight] = jnp.ones_like(weight)
                continue
            result[path.weight] = 1 / (jnp.abs(weight) + _OFFSET)
            if path.from_inputs:
                result[path.weight] += by_input[np.array(block.owner), None]
    return result


def penalty_value(program: Program, values: Mapping[str, Array]) -> Array:
    """The penalty that lambda multiplies."""
    total = jnp.zeros(())
    for block in program.blocks:
        sizes = [jnp.abs(values[path.weight]) for path in block.paths]
        if block.prior == "hierarchical":
            sizes = [jnp.log1p(size / _OFFSET) for size in (*sizes, _input_norms(block, values))]
        total += sum(size.sum() for size in sizes)
    return total


def soft_threshold(value: Array, threshold: Array) -> Array:
    return jnp.sign(value) * jnp.maximum(jnp.abs(value) - threshold, 0)


def weights_left(program: Program, values: Mapping[str, Array]) -> Array:
    """How many weights are not zero."""
    weights = [values[site.name] for site in program.sites if site.role == "weight"]
    return sum((jnp.count_nonzero(weight) for weight in weights), jnp.zeros((), int))


def _input_norms(block: Layout, values: Mapping[str, Array]) -> Array:
    squares = sum((values[p.weight] ** 2).sum(axis=1) for p in block.paths if p.from_inputs)
    return jnp.sqrt(jax.ops.segment_sum(squares, np.array(block.owner), len(block.inputs)))
