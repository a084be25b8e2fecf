"""An amount that is 0, or else from a distribution of positive numbers."""

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints


class Hurdle(Distribution):
    """NumPyro has this only from version 0.22. `gate_logits` are the log-odds of a 0."""

    pytree_data_fields = ("base_dist", "gate_logits")
    support = constraints.nonnegative

    def __init__(self, base_dist: Distribution, gate_logits: Array) -> None:
        self.base_dist, self.gate_logits = base_dist, gate_logits
        super().__init__(base_dist.batch_shape)

    @property
    def gate(self) -> Array:
        return jax.nn.sigmoid(self.gate_logits)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        amount = self.base_dist.sample(first, sample_shape)
        return jnp.where(jax.random.bernoulli(second, self.gate, amount.shape), 0.0, amount)

    def log_prob(self, value: Array) -> Array:
        amount = self.base_dist.log_prob(jnp.where(value == 0, 1.0, value))
        return jnp.where(value == 0, self.gate_logits, amount) - jax.nn.softplus(self.gate_logits)

    @property
    def mean(self) -> Array:
        return jax.nn.sigmoid(-self.gate_logits) * self.base_dist.mean

    @property
    def variance(self) -> Array:
        base = self.base_dist
        return jax.nn.sigmoid(-self.gate_logits) * (base.variance + self.gate * base.mean**2)
