"""A partial centring, which keeps HMC's mass right as the prior's scales move.

A standardised weight u under the scale c has a precision near 1 + a c^2, where a is the data's
information about the weight c u. So chains move

    v = u sqrt(1 + a c^2),

whose precision does not depend on c. That is the non-centred form where the data say little, and
the centred form where they say much (Papaspiliopoulos, Roberts and Skold, 2007). Any a gives an
exact change of variables. `adaptation/metric.py` estimates it. Scales that share a total are moved
in their standard form, as `model/shared_scales.py` has it.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.program import Program, Site
from pp_stonet.model.shared_scales import contracted, dilated

_POOLED_ROLES = ("weight", "bias", "effect")


class Pools:
    """The global sites in one vector, sorted by name, and the pools that its entries fall into.

    Hidden units swap roles, so the entries of a site that lie under the same scales make one pool,
    and share their mass. The sites that are `whitened` lie under no scale.
    """

    def __init__(self, program: Program, whitened: Collection[Site]) -> None:
        sites = sorted(program.global_sites, key=lambda site: site.name)
        self.size = 0
        places = {}
        for site in sites:
            places[site.name] = self.size + np.arange(math.prod(site.shape)).reshape(site.shape)
            self.size += math.prod(site.shape)

        self.shares = [slice(places[x.name][0], places[x.name][-1] + 1) for x in sites if x.shares]

        # An entry's key is its site, its own place unless it is pooled, and its scales' places.
        most_factors = max(len(site.factors) for site in sites)
        keys = []
        for number, site in enumerate(sites):
            scale_places = [
                places[name]
                if at is None
                else places[name][list(at)].reshape(-1, *[1] * (len(site.shape) - 1))
                for name, at in (() if site in whitened else site.factors)
            ]
            padding = [self.size] * (most_factors - len(scale_places))
            place = -1 if site.role in _POOLED_ROLES else places[site.name]
            parts = [number, place, *scale_places, *padding]
            keys.append(np.column_stack([np.broadcast_to(x, site.shape).ravel() for x in parts]))
        pools, self.of_entry, self.counts = np.unique(
            np.vstack(keys), axis=0, return_inverse=True, return_counts=True
        )

        self.site = pools[:, 0]
        # (pool, factor): the places of the log scales. One past the end stands for none.
        self.scale_places = pools[:, 2:]
        self.scaled = (self.scale_places < self.size).any(axis=1)
        self.curvature_bound = np.array([site.most for site in sites])[self.site]
        # By entry, unlike the three above.
        self.whitened = np.array([site in whitened for site in sites])[self.site][self.of_entry]

    def squared_scale(self, position: Array) -> Array:
        """(pool,): c^2."""
        return jnp.exp(2 * jnp.append(position, 0.0)[self.scale_places].sum(axis=1))


class PartialCentring(NamedTuple):
    """The map between vectors of u and of v."""

    pools: Pools
    information: Array  # (pool,): a

    def centred(self, position: Array) -> Array:
        """From u to v."""
        centred = position * self.stretch(position)[self.pools.of_entry]
        for own in self.pools.shares:
            centred = centred.at[own].set(contracted(position[own])[0])
        return centred

    def restored(self, centred: Array) -> tuple[Array, Array]:
        """From v to u, with the log Jacobian."""
        log_jacobian = jnp.zeros(())
        for own in self.pools.shares:
            logs, more = dilated(centred[own])
            centred, log_jacobian = centred.at[own].set(logs), log_jacobian + more
        stretch = self.stretch(centred)
        log_jacobian -= jnp.log(stretch) @ self.pools.counts
        return centred / stretch[self.pools.of_entry], log_jacobian

    def stretch(self, position: Array) -> Array:
        """(pool,): v / u. It reads the scales alone."""
        return jnp.sqrt(1 + self.information * self.pools.squared_scale(position))
