"""A response of which some rows give only a bound."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import polygamma
from numpyro.distributions import Distribution, Gamma, Weibull, constraints

from pp_stonet.model.tails import log_tail

# What a row's value says of its response, which with INTERVAL lies between it and `upper`.
EXACT, LEFT, RIGHT, INTERVAL, UNBOUNDED = 0, 1, 2, 3, 4
# An interval with less than this share of a tail has the density at its middle, times its width.
_NARROW = 0.01


def noise_scale(fn: Distribution) -> Array:
    """The scale of a response's noise, or of its logarithm's if the response is positive."""
    if isinstance(fn, Gamma):
        return jnp.sqrt(polygamma(1, fn.concentration))
    return 1 / fn.concentration if isinstance(fn, Weibull) else fn.scale


class Censored(Distribution):
    """NumPyro's three censored distributions in one, with the precision of `tails.py`."""

    pytree_data_fields = ("base_dist", "side", "upper")

    def __init__(self, base_dist: Distribution, side: Array, upper: Array | None = None) -> None:
        self.base_dist, self.side, self.upper = base_dist, side, upper
        super().__init__(base_dist.batch_shape)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return self.base_dist.support

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.base_dist.sample(key, sample_shape)

    def log_prob(self, value: Array) -> Array:
        fn, side = self.base_dist, self.side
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
        at, end = (
            jnp.exp(log_tail(self.base_dist, x, False))
            for x in (value, value if self.upper is None else self.upper)
        )
        no_start, no_end = ((self.side == x) | (self.side == UNBOUNDED) for x in (LEFT, RIGHT))
        most = jnp.select([no_end, self.side == INTERVAL], [1.0, end], at)
        return jnp.where(no_start, 0.0, at), most
