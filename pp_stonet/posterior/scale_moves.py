"""Move the priors' scales while the weights under them stay as they are.

Chains move standardised weights, beside which a scale is all but fixed by the data. Here a scale
is multiplied and its standardised weights are divided, so the likelihood does not change and no
row is read. Taking both kinds of step is interweaving (Yu and Meng, 2011).
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.program import Program, Site
from pp_stonet.runtime.rows import Rows, Values, take

# A Langevin step, in units of a log scale's variance given its weights; and its greatest length.
_STEP = 0.3
_LONGEST = 0.3


def parents(program: Program) -> list[Site]:
    """The sites that are a factor of another."""
    names = {factor.site for site in program.global_sites for factor in site.factors}
    return [site for site in program.global_sites if site.name in names]


def move_scales(program: Program, rows: Rows, z: Values, key: Array) -> Values:
    """Every site with factors must enter the model only as its product with them."""
    children = [site for site in program.global_sites if site.factors]

    def shifted(shifts: Values) -> tuple[Values, Array]:
        logs = {site.name: _log_factor(site, shifts) for site in children}
        moved = {name: z[name] * jnp.exp(-x) for name, x in logs.items()}
        moved |= {name: z[name] + x for name, x in shifts.items()}
        return z | moved, sum((x.sum() for x in logs.values()), jnp.zeros(()))

    def potential(shifts: Values) -> Array:
        values, log_volume = shifted(shifts)
        return log_volume - sum(program.run(values, take(rows, slice(1))).log_prior.values())

    zeros = {site.name: jnp.zeros_like(z[site.name]) for site in parents(program)}
    slopes = jax.grad(potential)(zeros)
    counts = jax.grad(lambda x: shifted(x)[1])(zeros)
    ends = np.cumsum([math.prod(x.shape) for x in zeros.values()])
    noises = jnp.split(jax.random.normal(key, (int(ends[-1]),)), ends[:-1])
    shifts = {}
    for name, noise in zip(zeros, noises, strict=True):
        step = _STEP / (1 + counts[name])
        drift = jnp.clip(-step * slopes[name], -_LONGEST, _LONGEST)
        shifts[name] = drift + jnp.sqrt(2 * step) * noise.reshape(step.shape)
    return shifted(shifts)[0]


def _log_factor(site: Site, logs: Values) -> Array:
    total = jnp.zeros(site.shape)
    for name, at in site.factors:
        log_scale = logs[name]
        if at is not None:
            log_scale = log_scale[np.array(at)].reshape(-1, *[1] * (len(site.shape) - 1))
        total += jnp.broadcast_to(log_scale, site.shape)
    return total
