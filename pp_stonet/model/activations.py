"""The activation functions of a block, by name."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def _silu(x: Array) -> Array:
    # x * sigmoid(x); on a CPU, XLA's tanh is quicker than its logistic function.
    half = 0.5 * x
    return half + half * jnp.tanh(half)


def _mixed(x: Array) -> Array:
    """Tanh for the even units of a layer and SiLU for the odd ones."""
    bounded = np.arange(x.shape[-1]) % 2 == 0
    inner = jnp.where(bounded, x, 0.5 * x)
    squashed = jnp.tanh(inner)
    return jnp.where(bounded, squashed, inner + inner * squashed)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "silu": _silu,
    "mixed": _mixed,
    "identity": lambda x: x,
}
