"""A share that may be exactly 0 or 1: the ordered beta distribution (Kubinec, 2023)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid, sigmoid
from numpyro.distributions import Distribution, constraints

_EDGE = 1e-7  # single precision rounds a share that is nearer to 1


class OrderedBeta(Distribution):
    """It is 0 with the log-odds `zero`, and 1 with the log-odds -zero - `gap`.

    Otherwise it is from `base_dist`.
    """

    pytree_data_fields = ("base_dist", "zero", "gap")
    support = constraints.unit_interval

    def __init__(self, base_dist: Distribution, zero: Array, gap: Array) -> None:
        self.base_dist, self.zero, self.gap = base_dist, zero, gap
        super().__init__(base_dist.batch_shape)

    @property
    def one(self) -> Array:
        return -self.zero - self.gap

    @property
    def log_inside(self) -> Array:
        """The log probability of neither end."""
        return log_sigmoid(-self.zero) + log_sigmoid(-self.one) + jnp.log(-jnp.expm1(-self.gap))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        share = self.base_dist.sample(first, sample_shape).clip(None, 1 - _EDGE)
        latent = jax.random.logistic(second, share.shape)
        return jnp.where(latent < self.zero, 0.0, jnp.where(-latent < self.one, 1.0, share))

    def log_prob(self, value: Array) -> Array:
        inside = (value > 0) & (value < 1)
        density = self.log_inside + self.base_dist.log_prob(jnp.where(inside, value, 0.5))
        return jnp.where(inside, density, log_sigmoid(jnp.where(value == 0, self.zero, self.one)))

    @property
    def mean(self) -> Array:
        return sigmoid(self.one) + jnp.exp(self.log_inside) * self.base_dist.mean

    @property
    def variance(self) -> Array:
        mean, base = self.mean, self.base_dist
        ends = sigmoid(self.zero) * mean**2 + sigmoid(self.one) * (1 - mean) ** 2
        return ends + jnp.exp(self.log_inside) * (base.variance + (base.mean - mean) ** 2)
