"""The centre: the outputs (row, output) around which `output_layer.py` expands the likelihood.

It starts at the trainer's estimate, and is then the running mean of the outputs in warm-up. A
model with no whitened site needs none, and carries a scalar 0 in its place.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from pp_stonet.model.block import Pass
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.adaptation.warmup import running_mean
from pp_stonet.posterior.reparameterisation import with_zero_xi
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values

_NEWTON_STEPS = 8


def init(target: Target, z: Values, dtype: DTypeLike) -> Array:
    """The outputs at the sites `z`; with linear terms, at the output layer's mode given the rest.

    The trainer may have left group effects at 0, so Newton's method finds that mode.
    """
    if not output_layer.replaced_sites(target.program):
        return jnp.zeros((), dtype)
    centre = _outputs(target, z)
    if not target.program.linear:
        return centre
    at_mode = with_zero_xi(target, z)

    def newton_step(_: int, centre: Array) -> Array:
        sites, called, _log_jacobian = output_layer.restore(target, centre, at_mode)
        return centre + (_outputs(target, sites, called) - centre).clip(-1, 1)

    return jax.lax.fori_loop(0, _NEWTON_STEPS, newton_step, centre)


def update(centre: Array, target: Target, z: Values, called: Pass | None, rate: Array) -> Array:
    if not output_layer.replaced_sites(target.program):
        return centre
    return running_mean(centre, _outputs(target, z, called), rate)


def _outputs(target: Target, z: Values, called: Pass | None = None) -> Array:
    run = target.run(z, called)
    outputs = output_layer.output_of(target.program, run)
    origin, unit = output_layer.frame_of(run, outputs.shape[1])
    return (outputs - origin) / unit
