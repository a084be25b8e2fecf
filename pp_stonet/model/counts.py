"""Distributions of counts, with densities that keep their digits for large ones.

The usual ones are small differences of huge log gamma functions. These have Loader's (2000)
saddle-point form, in which each term is of the size of the result.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid, sigmoid
from jax.scipy.special import gammaln
from numpyro import distributions as dist


class Poisson(dist.Poisson):
    def log_prob(self, value: Array) -> Array:
        return _poisson(value, self.rate, jnp.log(self.rate))


class Binomial(dist.BinomialLogits):
    def log_prob(self, value: Array) -> Array:
        """Successes and failures are independent Poisson counts, given their total."""
        n = jnp.maximum(self.total_count, 1.0)
        successes, failures = (
            _poisson(count, n * sigmoid(logits), jnp.log(n) + log_sigmoid(logits))
            for count, logits in ((value, self.logits), (self.total_count - value, -self.logits))
        )
        total = -_stirling(n) - jnp.log(2 * np.pi * n) / 2
        return jnp.where(self.total_count == 0, 0.0, successes + failures - total)


class NegativeBinomial(dist.NegativeBinomial2):
    def log_prob(self, value: Array) -> Array:
        size, mean, y = jnp.broadcast_arrays(self.concentration, self.mean, jnp.maximum(value, 1.0))
        both, change = (y + size) / (size + mean), (y - mean) / (size + mean)
        positive = (
            _stirling(y + size)
            - _stirling(size)
            - _stirling(y)
            - size * _excess(change, jnp.log(both))
            - y * _excess(-change * size / y, jnp.log(both) + jnp.log(mean / y))
            - (jnp.log(2 * np.pi * y) + jnp.log1p(y / size)) / 2
        )
        return jnp.where(value == 0, -size * jnp.log1p(mean / size), positive)


def _poisson(count: Array, mean: Array, log_mean: Array) -> Array:
    y = jnp.maximum(count, 1.0)
    deviance = y * _excess((mean - y) / y, log_mean - jnp.log(y))
    return jnp.where(count == 0, -mean, -deviance - _stirling(y) - jnp.log(2 * np.pi * y) / 2)


def _stirling(x: Array) -> Array:
    """What Stirling's formula lacks of log(x!)."""
    small, r = jnp.minimum(x, 5.0), 1 / jnp.maximum(x, 5.0)
    exact = gammaln(small + 1) - (small + 0.5) * jnp.log(small) + small - np.log(2 * np.pi) / 2
    return jnp.where(x < 5, exact, r * (1 / 12 - r**2 * (1 / 360 - r**2 / 1260)))


def _excess(d: Array, logarithm: Array) -> Array:
    """d - log(1 + d), given that logarithm."""
    near = jnp.clip(d, -0.25, 0.25)
    v = near / (2 + near)
    series = v * near - 2 * v**3 * (1 / 3 + v**2 * (1 / 5 + v**2 / 7))
    return jnp.where(jnp.abs(d) < 0.25, series, d - logarithm)
