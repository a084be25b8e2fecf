"""A Weibull distribution of warped time: the model of Royston and Parmar (2002).

    log H(t) = alpha (g(log t) - log scale).

The slope of g is positive at each knot and linear between them. So g is an increasing quadratic
spline, the hazard is continuous, and the quantiles have a closed form. Beyond the knots g is a
line.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, Weibull, constraints

_NODES = 32
# A moment's integral starts at this cumulative hazard, or at this many factors of e below its end.
_LEAST_HAZARD, _WIDEST = 3e-4, 20.0
_LARGEST_LOG_TIME = 80.0  # single precision holds no more


class WarpedWeibull(Distribution):
    """`knots` (knot,) are logarithms of times, and g has the `slopes` (..., knot) there.

    It leaves the middle knot where it is, so with slopes of 1 this is `weibull`.
    """

    pytree_data_fields = ("weibull", "knots", "slopes")
    support = constraints.positive

    def __init__(self, weibull: Weibull, knots: Array, slopes: Array) -> None:
        self.weibull, self.knots, self.slopes = weibull, knots, slopes
        super().__init__(weibull.batch_shape)

    def warp(self, time: Array) -> tuple[Array, Array]:
        """exp(g(log t)), and the logarithm of its derivative."""
        log_time = jnp.log(time)
        warped, slope = self._spline(log_time)
        bounded = warped.clip(-_LARGEST_LOG_TIME, _LARGEST_LOG_TIME)
        return jnp.exp(bounded), bounded - log_time + jnp.log(slope)

    def at_hazard(self, log_hazard: Array | float) -> Array:
        """The logarithm of the time at which the cumulative hazard has this logarithm."""
        warped = jnp.log(self.weibull.scale) + log_hazard / self.weibull.concentration
        rise, found = warped - self._start, self.knots[0]
        found = found + jnp.minimum(rise, 0) / self.slopes[..., 0]
        for _, width, slope, bend in self._pieces():
            whole = width * (slope + bend * width)
            part = jnp.clip(rise, 0, whole)
            root = jnp.sqrt(jnp.maximum(slope**2 + 4 * bend * part, 0))
            found, rise = found + 2 * part / (slope + root), rise - whole
        found += jnp.maximum(rise, 0) / self.slopes[..., -1]
        return found.clip(-_LARGEST_LOG_TIME, _LARGEST_LOG_TIME)

    def log_prob(self, value: Array) -> Array:
        warped, log_derivative = self.warp(value)
        return self.weibull.log_prob(warped) + log_derivative

    def cdf(self, value: Array) -> Array:
        return -jnp.expm1(-self._hazard(jnp.log(value)))

    def icdf(self, q: Array) -> Array:
        return jnp.exp(self.at_hazard(jnp.log(-jnp.log1p(-q))))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.exp(self.at_hazard(-jax.random.gumbel(key, self.shape(sample_shape))))

    @property
    def mean(self) -> Array:
        end, first, _ = self._moments()
        return jnp.exp(end + jnp.log(first))

    @property
    def variance(self) -> Array:
        end, first, second = self._moments()
        return jnp.exp(2 * end + jnp.log(jnp.maximum(second - first**2, 0)))

    def _moments(self) -> tuple[Array, Array, Array]:
        """A log time b, and the first two moments of t / exp(b).

        E t^k is the integral of k exp(k u) S(exp u) over all u, for which the trapezoidal rule is
        very precise. Below the first node S is constant, so that part is a geometric series.
        """
        end = self.at_hazard(jnp.log(10 + 5 / self.weibull.concentration))
        start = jnp.maximum(self.at_hazard(np.log(_LEAST_HAZARD)), end - _WIDEST)
        step = jnp.maximum(end - start, 1e-6) / (_NODES - 1)

        def add(k: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            time = jnp.exp(-k * step)
            term = time * jnp.exp(-self._hazard(end - k * step))
            first = k == _NODES - 1
            return (
                sums[0] + term * jnp.where(first, -1 / jnp.expm1(-step), 1),
                sums[1] + term * time * jnp.where(first, -1 / jnp.expm1(-2 * step), 1),
            )

        first, second = jax.lax.fori_loop(0, _NODES, add, (jnp.zeros_like(end),) * 2)
        return end, step * first, 2 * step * second

    def _hazard(self, log_time: Array) -> Array:
        above = self._spline(log_time)[0] - jnp.log(self.weibull.scale)
        return jnp.exp(self.weibull.concentration * above)

    def _spline(self, u: Array) -> tuple[Array, Array]:
        """g(u), and its slope."""
        first, last = self.slopes[..., 0], self.slopes[..., -1]
        value = self._start + first * jnp.minimum(u - self.knots[0], 0)
        value, derivative = value + last * jnp.maximum(u - self.knots[-1], 0), first
        for knot, width, slope, bend in self._pieces():
            past = jnp.clip(u - knot, 0, width)
            value += past * (slope + bend * past)
            derivative = jnp.where(u > knot, slope + 2 * bend * past, derivative)
        return value, derivative

    @property
    def _start(self) -> Array:
        """g at the first knot."""
        middle = len(self.knots) // 2 - 1
        heights = (self.slopes[..., :middle] + self.slopes[..., 1 : middle + 1]) / 2
        return self.knots[middle] - heights @ jnp.diff(self.knots[: middle + 1])

    def _pieces(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Between two knots: the start, the width, the first slope, and half of g''."""
        widths, slopes = jnp.diff(self.knots), jnp.moveaxis(self.slopes, -1, 0)
        bends = (jnp.diff(slopes, axis=0).T / (2 * widths).reshape(*[1] * (slopes.ndim - 1), -1)).T
        parts = self.knots[:-1], widths, slopes[:-1], bends
        return zip(*map(jnp.unstack, parts), strict=True)
