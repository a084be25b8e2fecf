"""Learn a preconditioner that is diagonal in the basis of `eigenbasis.py`, from gradients alone.

SOAP takes Adam's second moment from it, and SGHMC its mass. `observe` takes every gradient. Being
dearer, `accumulate` takes many at once, and `refresh` is called less often still.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.train.eigenbasis import Factors, MatrixLayout, eigenvectors, inverse

_CLIPPED_AT = 20.0  # times a gradient's root mean square
_MANY_ENTRIES = 2000  # beyond which a third of the gradients are enough for the basis


class Preconditioner(NamedTuple):
    basis: Factors
    mean_square: Array  # (entry,): of the gradient, in the basis
    products: Factors  # the discounted sums of G G' and G' G


class Gradient(NamedTuple):
    rotated: Array  # (entry,): in the basis, and clipped
    was_clipped: Array


def init(position: Array, layout: MatrixLayout) -> Preconditioner:
    basis = layout.identity_basis(position.dtype)
    return Preconditioner(
        basis, mean_square=jnp.zeros_like(position), products=jax.tree.map(np.zeros_like, basis)
    )


def observe(
    state: Preconditioner,
    gradient: Array,
    layout: MatrixLayout,
    *,
    forgetting: Array | float,
    least_share: Array | float = 0.0,
) -> tuple[Preconditioner, Gradient]:
    """Rotate and clip a gradient g, and move the mean square v towards its square:

    v <- max(v + forgetting (g^2 - v), least_share g^2 - 1).
    """
    rotated = layout.rotated(state.basis, gradient)
    limit = _CLIPPED_AT * jnp.sqrt(1 + state.mean_square)
    was_clipped = (jnp.abs(rotated) > limit).any()
    rotated = jnp.clip(rotated, -limit, limit)
    mean_square = state.mean_square + forgetting * (rotated**2 - state.mean_square)
    mean_square = jnp.maximum(mean_square, least_share * rotated**2 - 1)
    return state._replace(mean_square=mean_square), Gradient(rotated, was_clipped)


def accumulate(
    state: Preconditioner, gradients: Array, layout: MatrixLayout, *, decay: Array | float
) -> Preconditioner:
    """Multiply the products by `decay`, and add those of unrotated gradients (step, entry)."""
    if gradients.shape[1] > _MANY_ENTRIES:
        gradients = gradients[::3]
    # A gradient counts by its size among recent ones, or the first would outweigh the rest.
    squared_norms = (gradients**2).sum(axis=1, keepdims=True)
    squared_sizes = jnp.maximum(state.mean_square.sum(), squared_norms / _CLIPPED_AT)
    latest = layout.products(state.basis, gradients * jax.lax.rsqrt(squared_sizes + 1e-30))
    products = jax.tree.map(lambda old, new: decay * old + new, state.products, latest)
    return state._replace(products=products)


def refresh(
    state: Preconditioner, momentum: Array, layout: MatrixLayout
) -> tuple[Preconditioner, Array]:
    """Change to the eigenbasis of the products, and bring a momentum from the old basis along.

    With T the rotation between the bases, the mean squares are rotated by the squares of T's
    entries, as the variances of uncorrelated entries would be.
    """
    basis = jax.tree.map(eigenvectors, state.products)
    rotation = jax.tree.map(jnp.matmul, inverse(state.basis), basis)
    mean_square = layout.rotated(jax.tree.map(jnp.square, rotation), state.mean_square)
    return Preconditioner(basis, mean_square, state.products), layout.rotated(rotation, momentum)
