"""The parts of Loader's (2000) form of a density, in which each term is of the size of the result.

The usual forms are small differences of huge log gamma functions.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln


def stirling(x: Array) -> Array:
    """What Stirling's formula lacks of log(x!)."""
    small, r = jnp.minimum(x, 5.0), 1 / jnp.maximum(x, 5.0)
    exact = gammaln(small + 1) - (small + 0.5) * jnp.log(small) + small - np.log(2 * np.pi) / 2
    return jnp.where(x < 5, exact, r * (1 / 12 - r**2 * (1 / 360 - r**2 / 1260)))


def excess(d: Array, logarithm: Array) -> Array:
    """d - log(1 + d), given that logarithm."""
    near = jnp.clip(d, -0.25, 0.25)
    v = near / (2 + near)
    series = v * near - 2 * v**3 * (1 / 3 + v**2 * (1 / 5 + v**2 / 7))
    return jnp.where(jnp.abs(d) < 0.25, series, d - logarithm)
