"""The penalties of a model's blocks, as the trainers apply them."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import Values


def l1_weights(program: Program, values: Values, relaxed: Any = False) -> Values:
    """`Prior.l1_weights` for every block."""
    each = (block.prior.l1_weights(block, values, relaxed) for block in program.blocks)
    return {site: weights for own in each for site, weights in own.items()}


def penalty_value(program: Program, values: Values) -> Array:
    """The penalty that lambda multiplies."""
    return sum((block.prior.penalty(block, values) for block in program.blocks), jnp.zeros(()))


def soft_threshold(value: Array, threshold: Array) -> Array:
    return jnp.sign(value) * jnp.maximum(jnp.abs(value) - threshold, 0)


def weights_left(program: Program, values: Values) -> Array:
    """How many weights are not zero."""
    weights = [
        values[site.name] for site in program.sites if site.role == "weight" and not site.held
    ]
    return sum((jnp.count_nonzero(weight) for weight in weights), jnp.zeros((), int))
