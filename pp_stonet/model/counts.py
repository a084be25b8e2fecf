"""Distributions of counts, with densities that keep their digits for large ones."""

import jax.numpy as jnp
import numpy as np
from jax import Array, random
from jax.nn import log_sigmoid, sigmoid
from numpyro import distributions as dist

from pp_stonet.model.saddle_point import excess, stirling

_FEW_TRIALS = 1000  # up to which NumPyro draws, and so saved fits give the draws that they gave


class Poisson(dist.Poisson):
    def log_prob(self, value: Array) -> Array:
        return _poisson(value, self.rate, jnp.log(self.rate))


class Binomial(dist.BinomialLogits):
    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """With millions of trials NumPyro's sampler can stall a fit, so large rows use JAX's."""
        trials, chance = jnp.asarray(self.total_count, int), sigmoid(-jnp.abs(self.logits))
        few = (trials > 0) & (trials <= _FEW_TRIALS)
        stepwise = dist.BinomialLogits(self.logits, jnp.where(few, trials, 1))
        small = stepwise.sample(key, sample_shape)
        rarer = random.binomial(key, trials, chance, small.shape).astype(small.dtype)
        return jnp.where(few, small, jnp.where(self.logits > 0, trials - rarer, rarer))

    def log_prob(self, value: Array) -> Array:
        """Successes and failures are independent Poisson counts, given their total."""
        n = jnp.maximum(self.total_count, 1.0)
        successes, failures = (
            _poisson(count, n * sigmoid(logits), jnp.log(n) + log_sigmoid(logits))
            for count, logits in ((value, self.logits), (self.total_count - value, -self.logits))
        )
        total = -stirling(n) - jnp.log(2 * np.pi * n) / 2
        return jnp.where(self.total_count == 0, 0.0, successes + failures - total)


class NegativeBinomial(dist.NegativeBinomial2):
    def log_prob(self, value: Array) -> Array:
        return _negative_binomial(value, self.mean, self.concentration)


class BetaBinomial(dist.BetaBinomial):
    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        *keys, last = random.split(key, 3)
        first, second = (
            random.loggamma(own, shape, self.shape(sample_shape))
            for own, shape in zip(keys, (self.concentration1, self.concentration0), strict=True)
        )
        return Binomial(first - second, self.total_count).sample(last)

    def log_prob(self, value: Array) -> Array:
        """Successes and failures are independent negative binomial counts, given their total."""
        n, sizes = jnp.maximum(self.total_count, 1.0), (self.concentration1, self.concentration0)
        kappa = sizes[0] + sizes[1]
        successes, failures = (
            _negative_binomial(count, n * size / kappa, size)
            for count, size in zip((value, self.total_count - value), sizes, strict=True)
        )
        given = successes + failures - _negative_binomial(n, n, kappa)
        return jnp.where(self.total_count == 0, 0.0, given)


def _negative_binomial(value: Array, mean: Array, size: Array) -> Array:
    size, mean, y = jnp.broadcast_arrays(size, mean, jnp.maximum(value, 1.0))
    both, change = (y + size) / (size + mean), (y - mean) / (size + mean)
    positive = (
        stirling(y + size)
        - stirling(size)
        - stirling(y)
        - size * excess(change, jnp.log(both))
        - y * excess(-change * size / y, jnp.log(both) + jnp.log(mean / y))
        - (jnp.log(2 * np.pi * y) + jnp.log1p(y / size)) / 2
    )
    return jnp.where(value == 0, -size * jnp.log1p(mean / size), positive)


def _poisson(count: Array, mean: Array, log_mean: Array) -> Array:
    y = jnp.maximum(count, 1.0)
    deviance = y * excess((mean - y) / y, log_mean - jnp.log(y))
    return jnp.where(count == 0, -mean, -deviance - stirling(y) - jnp.log(2 * np.pi * y) / 2)
