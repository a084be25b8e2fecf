"""The prior of one grouping factor's effects: their spreads, correlations and standard values."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from pp_stonet.model.sites import Factor, Information, tag
from pp_stonet.model.summand import Slot
from pp_stonet.model.user_priors import Named, distribution, restored
from pp_stonet.saved import saved

# A spread's joint mode with its effects is 0, so trainers hold it here.
_HELD_SPREAD = 0.5


@saved
class Population(NamedTuple):
    """One grouping factor's effects, as the model samples them."""

    groups: int
    spreads: tuple[Named, ...]  # the prior of each
    trained: bool  # whether trainers fit the effects, or leave them at 0
    centred: bool  # for one effect: whether its site is the effect itself, and not z
    widens: tuple[bool, ...] = ()  # if given, which of the spreads' priors follow the noise


def sample_effects(
    stem: str, population: Population, numbers: Any, slot: Slot
) -> tuple[Array, ...]:
    """z (group, effect, ...), the spreads (effect, ...), and L."""
    width, shape = len(population.spreads), slot.shape
    known = 2.0 * population.groups  # what the effects would say of a log spread, if they were seen
    spreads = [
        _spread(f"{stem}spread{j}", prior, numbers[j], shape, known)
        for j, prior in enumerate(population.spreads)
    ]
    for j in np.flatnonzero(population.widens):
        spreads[j] *= slot.widening
    spread = numpyro.deterministic(f"{stem}spreads", jnp.stack(spreads))
    root = jnp.eye(1)
    if width > 1:
        infer = tag("parameter", most=Information(known), replaceable=False)
        root = numpyro.sample(f"{stem}root", dist.LKJCholesky(width), infer=infer)
    numpyro.deterministic(f"{stem}correlation", root @ root.T)

    size = spread[None] if population.centred else 1.0
    factors = [Factor(f"{stem}spread0")] if width == 1 and not population.centred else []
    infer = tag("effect", None if population.trained else 0.0, factors, replaceable=False)
    prior = dist.Normal(0.0, size).expand((population.groups, width, *shape)).to_event()
    z = numpyro.sample(f"{stem}z", prior, infer=infer) / size
    numpyro.deterministic(f"{stem}effects", jnp.einsum("a...,ab,gb...->ga...", spread, root, z))
    return z, spread, root


def _spread(
    name: str, standard: Named, numbers: Any, shape: tuple[int, ...], known: float
) -> Array:
    """Chains start where trainers hold a spread, so that must not be far out in its prior."""
    with jax.ensure_compile_time_eval():
        mean, sd = float(distribution(standard).mean), float(distribution(standard).variance) ** 0.5
    hold: ArrayLike = _HELD_SPREAD
    prior, size, from_prior = restored(standard, numbers), numbers[1], 1.0
    if math.isfinite(sd):
        hold, from_prior = jnp.clip(hold, size * (mean - sd), size * (mean + sd)), (mean / sd) ** 2
    infer = tag("spread", hold, most=Information(known + from_prior), replaceable=False)
    return numpyro.sample(name, distribution(prior).expand(shape).to_event(), infer=infer)
