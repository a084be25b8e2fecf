"""The effects of groups that training did not see: drawn afresh, or averaged over.

A row's sum of such effects is normal, so the average is a quadrature in one dimension, however
many factors and slopes there are.
"""

import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from pp_stonet.model.program import key_of_draw
from pp_stonet.runtime.rows import POINTS

# Of the effects' standard deviation under a log link: exp(sd² / 2) must not overflow.
_LARGEST_SD = 10.0


def fresh_effects(stem: str, numbers: Array, shape: tuple[int, ...]) -> Array:
    """Standard normal effects (row, ...), which the rows with one number share within a draw."""
    key = key_of_draw(zlib.crc32(stem.encode()) >> 1)

    def draw(number: Array) -> Array:
        return jax.random.normal(jax.random.fold_in(key, number), shape)

    return jax.vmap(draw)(numbers)


def at_point(stem: str, variance: Array, point: Array, *, log_link: bool) -> Array:
    """One of `POINTS` equally likely values (row, ...) of normal effects with this variance.

    They are quantiles, in an order of their own for each predictor, as in a Latin hypercube.
    Quantiles miss the tail on which the mean of exp(effects) depends, so under a log link they are
    shifted to give it exactly.
    """
    quantiles = ndtri((np.arange(POINTS) + 0.5) / POINTS)
    quantiles /= quantiles.std()
    table = np.multiply.outer(quantiles, np.ones(variance.shape[1:]))
    z = jnp.asarray(np.random.default_rng(list(stem.encode())).permuted(table, axis=0))[point]
    sd = jnp.sqrt(variance)
    if not log_link:
        return sd * z
    sd = jnp.minimum(sd, _LARGEST_SD)
    log_mean = jax.nn.logsumexp(jnp.einsum("...,p->...p", sd, quantiles), axis=-1) - np.log(POINTS)
    return sd * z + (sd**2 / 2 - log_mean)
