"""HMC's diagonal mass, and a partial centring that keeps it right as the prior's scales move.

A standardised weight u under the scale c has a precision near 1 + a c^2, where a is the data's
information about the weight c u. So chains move v = u sqrt(1 + a c^2), whose precision does not
depend on c. That is the non-centred form where the data say little, and the centred form where they
say much (Papaspiliopoulos, Roberts and Skold, 2007). Any a gives an exact change of variables.

Masses are mean squared gradients, which equal mean curvatures at stationarity. Hidden units swap
roles, so the entries of a site that lie under the same scales pool theirs. On the way to
stationarity a gradient is far larger, and its mass would hold the site back. So a site may state a
bound on its curvature.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.program import Program, Site

_POOLED_ROLES = ("weight", "bias", "effect")


class Moments(NamedTuple):
    """Running means, for each pool."""

    gradient: Array  # its square, in u
    scale: Array  # its square


class Pools:
    """The global sites in one vector, sorted by name. `whitened` ones lie under no scale."""

    def __init__(self, program: Program, whitened: Collection[Site]) -> None:
        sites, self.size = sorted(program.global_sites, key=lambda site: site.name), 0
        places = {}
        for site in sites:
            places[site.name] = self.size + np.arange(math.prod(site.shape)).reshape(site.shape)
            self.size += math.prod(site.shape)
        depth, keys = max(len(site.factors) for site in sites), []
        for number, site in enumerate(sites):
            above = [
                places[name]
                if at is None
                else places[name][list(at)].reshape(-1, *[1] * (len(site.shape) - 1))
                for name, at in (() if site in whitened else site.factors)
            ]
            alone = -1 if site.role in _POOLED_ROLES else places[site.name]
            parts = [number, alone, *above, *[self.size] * (depth - len(above))]
            keys.append(np.column_stack([np.broadcast_to(x, site.shape).ravel() for x in parts]))
        pools, self.of_entry, self.counts = np.unique(
            np.vstack(keys), axis=0, return_inverse=True, return_counts=True
        )
        # The places of each pool's log scales. One past the end stands for none.
        self.site, self.above = pools[:, 0], pools[:, 2:]
        self.whitened = np.array([site in whitened for site in sites])[self.site][self.of_entry]
        self.most = np.array([site.most for site in sites])[self.site]
        self.scaled = (self.above < self.size).any(axis=1)

    def first_moments(self) -> Moments:
        return Moments(*jnp.ones((2, len(self.counts))))

    def squared_scale(self, position: Array) -> Array:
        return jnp.exp(2 * jnp.append(position, 0.0)[self.above].sum(axis=1))


class Metric:
    """The change of variables and the mass that some moments imply."""

    def __init__(self, pools: Pools, moments: Moments, observations: Array | float) -> None:
        self.pools, self.moments = pools, moments
        # One a serves a whole site, so that inputs now near zero get that of the others.
        excess, scale = (
            jax.ops.segment_sum(pools.counts * x, pools.site, pools.site.max() + 1)[pools.site]
            for x in (jnp.maximum(moments.gradient - 1, 0), moments.scale)
        )
        self.information = jnp.where(pools.scaled, excess / scale, 0)
        mass = jnp.maximum(moments.gradient, 1) / (1 + self.information * moments.scale)
        most = pools.most[:, 0] + observations * pools.most[:, 1]
        self.mass = jnp.minimum(mass, most)[pools.of_entry]

    def centred(self, position: Array) -> Array:
        return position * self._stretch(position)[self.pools.of_entry]

    def restored(self, centred: Array) -> tuple[Array, Array]:
        """The inverse of `centred`, and its log Jacobian."""
        stretch = self._stretch(centred)
        return centred / stretch[self.pools.of_entry], -jnp.log(stretch) @ self.pools.counts

    def updated(self, centred: Array, gradient: Array, rate: Array) -> Moments:
        """The moments, moved towards those of one state."""
        pools = self.pools
        squares = jax.ops.segment_sum(gradient**2, pools.of_entry, len(pools.counts)) / pools.counts
        now = Moments(squares * self._stretch(centred) ** 2, pools.squared_scale(centred))

        def moved(old: Array, new: Array) -> Array:
            return jnp.where(jnp.isfinite(new), (1 - rate) * old + rate * new, old)

        return jax.tree.map(moved, self.moments, now)

    def _stretch(self, position: Array) -> Array:
        """It reads the scales alone, which are the same in both forms."""
        return jnp.sqrt(1 + self.information * self.pools.squared_scale(position))
