"""SGHMC's mass and its gradient's error, from the squared gradients (Springenberg et al., 2016).

At stationarity the exact gradient's mean square is the curvature H. A batch of 1 / B of the rows
adds an error of variance B H, so that the mean square is (1 + B) H. B is 0 on all rows. The prior's
own curvature is about 1, and its gradient has no error.
"""

import jax.numpy as jnp
from jax import Array


def mass(mean_square: Array, num_batches: Array | float) -> Array:
    return 1 + mean_square / (1 + num_batches)


def gradient_variance(mean_square: Array, num_batches: Array | float) -> Array:
    """It holds only for standardised sites: a tighter prior's gradient would pass for error."""
    return num_batches / (1 + num_batches) * jnp.maximum(mean_square - 1, 0)
