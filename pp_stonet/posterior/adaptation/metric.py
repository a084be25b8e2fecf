"""Estimate exact HMC's diagonal mass, and the information a of `partial_centring.py`.

At stationarity a mean squared gradient equals the mean curvature. So with g the gradient in a
standardised weight u, and c its scale,

    a = (E[g^2] - 1) / E[c^2],    mass = E[g^2] / (1 + a E[c^2]).

On the way to stationarity a gradient is far larger, and its mass would hold the site back. So a
site may state a bound on its curvature.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.posterior.partial_centring import PartialCentring, Pools


class Moments(NamedTuple):
    """(pool,): running means."""

    squared_gradient: Array  # in u
    squared_scale: Array


def init(pools: Pools) -> Moments:
    return Moments(*jnp.ones((2, len(pools.counts))))


def update(
    moments: Moments, centring: PartialCentring, centred: Array, gradient: Array, rate: Array
) -> Moments:
    """The moments, moved towards those of one position and its gradient, which are both in v."""
    pools = centring.pools
    squares = jax.ops.segment_sum(gradient**2, pools.of_entry, len(pools.counts)) / pools.counts
    position, _ = centring.restored(centred)
    latest = Moments(squares * centring.stretch(position) ** 2, pools.squared_scale(position))

    def averaged(mean: Array, value: Array) -> Array:
        return jnp.where(jnp.isfinite(value), (1 - rate) * mean + rate * value, mean)

    return jax.tree.map(averaged, moments, latest)


def centring(moments: Moments, pools: Pools) -> PartialCentring:
    """One a serves a whole site, so that inputs now near zero get that of the others."""

    def site_total(values: Array) -> Array:
        totals = jax.ops.segment_sum(pools.counts * values, pools.site, pools.site.max() + 1)
        return totals[pools.site]

    excess = site_total(jnp.maximum(moments.squared_gradient - 1, 0))
    information = jnp.where(pools.scaled, excess / site_total(moments.squared_scale), 0)
    return PartialCentring(pools, information)


def mass(moments: Moments, centring: PartialCentring, num_observations: Array | float) -> Array:
    """(entry,): the mass of v."""
    pools = centring.pools
    squared_stretch = 1 + centring.information * moments.squared_scale
    curvature = jnp.maximum(moments.squared_gradient, 1) / squared_stretch
    bound = pools.curvature_bound[:, 0] + num_observations * pools.curvature_bound[:, 1]
    return jnp.minimum(curvature, bound)[pools.of_entry]
