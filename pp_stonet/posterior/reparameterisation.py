"""The posterior in the variables that exact HMC moves.

They are one vector of the global sites, after two changes: the output layer is whitened, as in
`output_layer.py`, and the other weights are partly centred, as in `partial_centring.py`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from pp_stonet.model.block import Pass
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.partial_centring import PartialCentring
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values


class Reparameterisation(NamedTuple):
    target: Target
    centring: PartialCentring
    centre: Array  # (row, output): around which the output layer's likelihood is expanded
    unravel_fn: Callable[[Array], Values]

    def sites(self, centred: Array) -> tuple[Values, Pass | None, Array]:
        """The program's unconstrained sites, the first block's pass, and the log Jacobian."""
        position, centring_log_jacobian = self.centring.restored(centred)
        sites = self.unravel_fn(position)
        if not output_layer.replaced_sites(self.target.program):
            return sites, None, centring_log_jacobian
        sites, called, layer_log_jacobian = output_layer.restore(self.target, self.centre, sites)
        return sites, called, centring_log_jacobian + layer_log_jacobian

    def potential(self, centred: Array) -> Array:
        """The negative log density of the vector."""
        sites, called, log_jacobian = self.sites(centred)
        return self.target.energy(sites, called) - log_jacobian


def with_zero_xi(target: Target, z: Values) -> Values:
    """The sites, with the whitened ones at the mean of the output layer's regression."""
    whitened = output_layer.replaced_sites(target.program)
    return z | {site.name: jnp.zeros(site.shape) for site in whitened}
