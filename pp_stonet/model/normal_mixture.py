"""A mixture of a few normal distributions."""

import math
from collections.abc import Sequence
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, ndtri
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

Parts = tuple[Array, ...]


class NormalMixture(Distribution):
    """Each argument but `loc` has one array for each component, whose mean is `loc + offset`.

    A short last axis of components, as in NumPyro's own mixtures, would keep a CPU from
    vectorising over the rows.
    """

    pytree_data_fields = ("loc", "offsets", "scales", "log_weights")
    support = constraints.real

    def __init__(self, loc: Array, offsets: Parts, scales: Parts, logits: Parts) -> None:
        total = _log_sum(logits)
        self.loc, self.scales, self.log_weights = loc, scales, tuple(x - total for x in logits)
        self.offsets = offsets
        super().__init__(batch_shape=jnp.shape(loc))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        left = jax.random.uniform(jax.random.fold_in(key, 1), sample_shape + self.batch_shape)
        z, value = jax.random.normal(key, left.shape), jnp.zeros(left.shape)
        for offset, scale, weight in zip(self.offsets, self.scales, self.log_weights, strict=True):
            value, left = jnp.where(left >= 0, offset + scale * z, value), left - jnp.exp(weight)
        return self.loc + value

    def log_prob(self, value: ArrayLike) -> Array:
        return _log_sum(self._log_terms(value)) - math.log(2 * math.pi) / 2

    def residual(self, value: ArrayLike) -> Array:
        """The expected distance of a value above the mean of the component that it came from."""
        terms = self._log_terms(value)
        parts, total = zip(terms, self.offsets, strict=True), _log_sum(terms)
        return value - self.loc - reduce(jnp.add, (jnp.exp(t - total) * x for t, x in parts))

    def cdf(self, value: ArrayLike) -> Array:
        erfs = [jax.lax.erf(z / math.sqrt(2)) for z in self._standardised(value)]
        return jnp.clip((1 + self._average(erfs)) / 2, 0, 1)

    def log_tail(self, value: ArrayLike, sign: int) -> Array:
        """log P(Y <= value), or with a `sign` of -1 log P(Y > value)."""
        parts = zip(self._standardised(value), self.log_weights, strict=True)
        return _log_sum([weight + log_ndtr(sign * z) for z, weight in parts])

    def quantile_bounds(self, q: ArrayLike) -> Parts:
        """The least, the greatest and the mean of the components' quantiles."""
        own = [self.loc + x + s * ndtri(q) for x, s in zip(self.offsets, self.scales, strict=True)]
        return reduce(jnp.minimum, own), reduce(jnp.maximum, own), self._average(own)

    @property
    def mean(self) -> Array:
        return self.loc + self.mean_offset

    @property
    def mean_offset(self) -> Array:
        return self._average(self.offsets)

    @property
    def variance(self) -> Array:
        parts, centre = zip(self.offsets, self.scales, strict=True), self.mean_offset
        return self._average([(x - centre) ** 2 + s**2 for x, s in parts])

    def _log_terms(self, value: ArrayLike) -> list[Array]:
        parts = zip(self._standardised(value), self.scales, self.log_weights, strict=True)
        return [weight - jnp.log(scale) - z**2 / 2 for z, scale, weight in parts]

    def _standardised(self, value: ArrayLike) -> list[Array]:
        return [(value - self.loc - x) / s for x, s in zip(self.offsets, self.scales, strict=True)]

    def _average(self, parts: Sequence[Array]) -> Array:
        terms = (jnp.exp(w) * x for w, x in zip(self.log_weights, parts, strict=True))
        return reduce(jnp.add, terms)


def _log_sum(terms: Sequence[Array]) -> Array:
    top = jax.lax.stop_gradient(reduce(jnp.maximum, terms))
    return top + jnp.log(reduce(jnp.add, (jnp.exp(x - top) for x in terms)))
