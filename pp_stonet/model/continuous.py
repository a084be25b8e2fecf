"""Continuous distributions, with densities that keep their digits at large shape parameters."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import distributions as dist

from pp_stonet.model.saddle_point import excess, stirling

_LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


class Gamma(dist.Gamma):
    def log_prob(self, value: Array) -> Array:
        shape, mean = self.concentration, self.mean
        deviance = shape * excess((value - mean) / mean, jnp.log(value) - jnp.log(mean))
        return jnp.log(shape) / 2 - stirling(shape) - _LOG_ROOT_TWO_PI - deviance - jnp.log(value)


class Beta(dist.Beta):
    def log_prob(self, value: Array) -> Array:
        a, b = self.concentration1, self.concentration0
        total, surplus = a + b, value * b - (1 - value) * a
        log_value, log_rest = jnp.log(value), jnp.log1p(-value)
        deviance = a * excess(surplus / a, log_value + jnp.log(total / a))
        deviance += b * excess(-surplus / b, log_rest + jnp.log(total / b))
        at_mean = jnp.log(a / total * b) / 2 + stirling(total) - stirling(a) - stirling(b)
        return at_mean - _LOG_ROOT_TWO_PI - deviance - log_value - log_rest


class StudentT(dist.StudentT):
    def log_prob(self, value: Array) -> Array:
        half, z = self.df / 2, (value - self.loc) / self.scale
        over_normal = stirling(half + 0.5) - stirling(half) + half * jnp.log1p(0.5 / half) - 0.5
        at_centre = over_normal - _LOG_ROOT_TWO_PI - jnp.log(self.scale)
        return at_centre - (half + 0.5) * jnp.log1p(z**2 / self.df)
