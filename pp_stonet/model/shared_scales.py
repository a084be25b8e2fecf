"""Scales that share a total, as in the Dirichlet-Laplace and R2D2 priors."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, Normal, constraints

_DEGREES = 4  # of freedom
_SPREAD = 0.25  # of log t


class SharedScales(Distribution):
    """`count` positive numbers, whose root mean square t stays near 1.

        s = t sqrt(count softmax(2 c z)),    z ~ Normal(0, I),

    with log t ~ Normal(0, 0.25) and 4 / c^2 ~ Chi2(4). A large c gives nearly all of the total to a
    few. The deviations of log s from their mean are multivariate t, and independent of log t.
    """

    arg_constraints: dict[str, constraints.Constraint] = {}
    support = constraints.independent(constraints.positive, 1)

    def __init__(self, count: int) -> None:
        super().__init__(event_shape=(count,))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        (count,) = self.event_shape
        normals = jax.random.normal(key, (*sample_shape, 1 + _DEGREES + count))
        total, squared, z = jnp.split(normals, [1, 1 + _DEGREES], axis=-1)
        c = jax.lax.rsqrt((squared**2).mean(axis=-1, keepdims=True))
        log_shares = jax.nn.log_softmax(2 * c * z) + math.log(count)
        return jnp.maximum(jnp.exp(_SPREAD * total + log_shares / 2), jnp.finfo(z.dtype).tiny)

    def log_prob(self, value: ArrayLike) -> Array:
        (count,), logs = self.event_shape, jnp.log(value)
        power = (_DEGREES + count - 1) / 2
        deviations = -power * jnp.log1p(count * logs.var(axis=-1) / _DEGREES)
        deviations += math.lgamma(power) - math.lgamma(_DEGREES / 2)
        deviations -= (count - 1) / 2 * math.log(_DEGREES * math.pi)
        total = Normal(0.0, _SPREAD).log_prob((logsumexp(2 * logs, axis=-1) - math.log(count)) / 2)
        return deviations + total - math.log(count) / 2 - logs.sum(axis=-1)
