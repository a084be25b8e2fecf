"""A response of which some rows give only a bound."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from pp_stonet.model.tails import at_log_tail, log_tail
from pp_stonet.model.warped_weibull import WarpedWeibull

# What a row's value says of its response, which with INTERVAL lies between it and `upper`.
EXACT, LEFT, RIGHT, INTERVAL, UNBOUNDED = 0, 1, 2, 3, 4
# An interval with less than this share of a tail has the density at its middle, times its width.
_NARROW = 0.01


class Censored(Distribution):
    """NumPyro's three censored distributions in one, with the precision of `tails.py`.

    With `entry`, it is conditional on the response's being above that.
    """

    pytree_data_fields = ("base_dist", "side", "upper", "entry")

    def __init__(
        self, base_dist: Distribution, side: Array, upper: Any = None, entry: Any = None
    ) -> None:
        self.base_dist, self.side, self.upper, self.entry = base_dist, side, upper, entry
        super().__init__(base_dist.batch_shape)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return self.base_dist.support

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        if self.entry is None:
            return self.base_dist.sample(key, sample_shape)
        further = jnp.exp(-jax.random.gumbel(key, self.shape(sample_shape)))  # cumulative hazard
        return jnp.maximum(at_log_tail(self.base_dist, self._log_entered - further), self.entry)

    def log_prob(self, value: Array) -> Array:
        found = self._from_the_start(value)
        return found if self.entry is None else found - self._log_entered

    @property
    def _log_entered(self) -> Array:
        """log P(Y > entry), which is 0 for a row that says nothing."""
        fn = self.base_dist
        late = self.entry > getattr(fn.support, "lower_bound", -jnp.inf)
        late &= self.side != UNBOUNDED
        entry = jnp.where(late, self.entry, fn.support.feasible_like(self.entry))
        return jnp.where(late, log_tail(fn, entry, True), 0.0)

    def _from_the_start(self, value: Array) -> Array:
        fn, side = self.base_dist, self.side
        if isinstance(fn, WarpedWeibull):  # so that each time is warped once
            warped, log_derivative = fn.warp(value)
            upper = None if self.upper is None else fn.warp(self.upper)[0]
            found = Censored(fn.weibull, side, upper).log_prob(warped)
            return found + jnp.where(side == EXACT, log_derivative, 0.0)
        # A term that a row does not use must still have a finite gradient there.
        middle = jax.lax.stop_gradient(fn.mean)

        def tail(used: Array, x: Array, above: bool) -> Array:
            return jnp.where(used, log_tail(fn, jnp.where(used, x, middle), above), 0.0)

        def density(used: Array, x: Array) -> Array:
            return jnp.where(used, fn.log_prob(jnp.where(used, x, middle)), 0.0)

        exact, within = side == EXACT, side == INTERVAL
        if self.upper is None:
            found = density(exact, value)
            return found + tail(side == LEFT, value, False) + tail(side == RIGHT, value, True)
        # An interval is the difference of the two smaller tails.
        high, low = within & (value > middle), within & (value <= middle)
        outer = tail(high | (side == RIGHT), value, True)
        outer += tail(low | (side == LEFT), jnp.where(low, self.upper, value), False)
        inner = tail(high, self.upper, True) + tail(low, value, False)
        narrow = within & (inner - outer > -_NARROW)
        wide = within & ~narrow
        share = jnp.log(-jnp.expm1(jnp.where(wide, inner - outer, -1.0)))
        width = jnp.where(narrow, self.upper - value, 0.0)
        found = density(exact | narrow, value + width / 2)
        found += jnp.where(narrow, jnp.log(jnp.where(narrow, width, 1.0)), outer)
        return found + jnp.where(wide, share, 0.0)

    def cdf_range(self, value: Array) -> tuple[Array, Array]:
        """The least and the greatest value of the distribution function that each row allows."""

        def cdf(x: Array) -> Array:
            if self.entry is None:
                return jnp.exp(log_tail(self.base_dist, x, False))
            return -jnp.expm1(jnp.minimum(log_tail(self.base_dist, x, True) - self._log_entered, 0))

        at, end = cdf(value), cdf(value if self.upper is None else self.upper)
        no_start, no_end = ((self.side == x) | (self.side == UNBOUNDED) for x in (LEFT, RIGHT))
        most = jnp.select([no_end, self.side == INTERVAL], [1.0, end], at)
        return jnp.where(no_start, 0.0, at), most
