"""Random effects for the exact values of numeric inputs.

An input that keeps returning to the same values, such as a machine's setting or a price, can mark
rows that share more than its size says. Trees find that, and smooth units cannot. So each value
gets an effect, under a scale that shrinks to nothing where there is none. Values are told apart
by fine bins, and a bin that training never saw keeps its prior.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.priors import tag

BINS = 4096
VALUE_EFFECT = "value_effect"


def value_effects(columns: tuple[int, ...], outputs: int) -> Callable[[Array], Array | float]:
    """Sample the effects, and return a function that sums them for rows. Trainers leave them 0."""
    if not columns:
        return lambda X: 0.0
    shape = (outputs,) * (outputs > 1)
    prior = dist.HalfCauchy(0.05).expand((len(columns),)).to_event()
    scale = numpyro.sample("value_scale", prior, infer=tag("noise", 0.05))
    unit = dist.Normal(0.0, 1.0).expand((len(columns), BINS, *shape)).to_event()
    effect = numpyro.sample(VALUE_EFFECT, unit, infer=tag("noise", 0.0))

    def total(X: Array) -> Array:
        x = X[:, np.array(columns)]
        bins = (0.5 * BINS * (1 + x / (1 + jnp.abs(x)))).astype(int).clip(0, BINS - 1)
        return jnp.einsum("c,rc...->r...", scale, effect[np.arange(len(columns))[None, :], bins])

    return total
