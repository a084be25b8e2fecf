"""Johnson's S_U distribution, with its mean as the location."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes


class JohnsonSU(Distribution):
    """A normal variable transformed to have skew and heavy tails.

    With z standard normal, t = `tail` and k = `skew`,

        y = loc + scale * (sinh(t z + k) / cosh(k) - tanh(k) exp(t^2 / 2)) / t.

    Its mean is `loc`. It tends to Normal(loc, scale) as t falls to 0, and to a shifted
    log-normal as |k| grows.
    """

    arg_constraints = dict.fromkeys(("loc", "skew"), constraints.real)
    arg_constraints |= dict.fromkeys(("scale", "tail"), constraints.positive)
    support = constraints.real

    def __init__(self, loc: ArrayLike, scale: ArrayLike, tail: ArrayLike, skew: ArrayLike) -> None:
        self.loc, self.scale, self.tail, self.skew = promote_shapes(loc, scale, tail, skew)
        shape = jax.lax.broadcast_shapes(*map(jnp.shape, (loc, scale, tail, skew)))
        super().__init__(batch_shape=shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._from_normal(jax.random.normal(key, sample_shape + self.batch_shape))

    def log_prob(self, value: ArrayLike) -> Array:
        z, sinh = self.to_normal(value)
        log_slope = jnp.log(jnp.cosh(self.skew) / self.scale) - 0.5 * jnp.log1p(sinh**2)
        return log_slope - 0.5 * (z**2 + math.log(2 * math.pi))

    def cdf(self, value: ArrayLike) -> Array:
        return ndtr(self.to_normal(value)[0])

    def icdf(self, q: ArrayLike) -> Array:
        return self._from_normal(ndtri(q))

    @property
    def mean(self) -> Array:
        return jnp.broadcast_to(self.loc, self.batch_shape)

    @property
    def variance(self) -> Array:
        t2 = self.tail**2
        spread = 0.5 * jnp.expm1(t2) * (jnp.exp(t2) * jnp.cosh(2 * self.skew) + 1)
        variance = (self.scale / jnp.cosh(self.skew)) ** 2 * spread / t2
        return jnp.broadcast_to(variance, self.batch_shape)

    def _from_normal(self, z: Array) -> Array:
        sinh = jnp.sinh(self.tail * z + self.skew) - self._mean_sinh()
        return self.loc + self.scale * sinh / (self.tail * jnp.cosh(self.skew))

    def to_normal(self, value: ArrayLike) -> tuple[Array, Array]:
        """z, and sinh(t z + k)."""
        slope = self.tail * jnp.cosh(self.skew) / self.scale
        sinh = slope * (value - self.loc) + self._mean_sinh()
        return (jnp.arcsinh(sinh) - self.skew) / self.tail, sinh

    def _mean_sinh(self) -> Array:
        return jnp.sinh(self.skew) * jnp.exp(0.5 * self.tail**2)
