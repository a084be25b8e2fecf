"""Random keys that are named by a seed and a place, so that the order of work changes nothing."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def raw_key(*path: int) -> np.ndarray:
    """A random key, as plain integers, for a seed and a place in the computation."""
    return np.random.SeedSequence([len(path), *path]).generate_state(2)


def as_key(raw: Array | np.ndarray) -> Array:
    return jax.random.wrap_key_data(jnp.asarray(raw), impl="threefry2x32")
