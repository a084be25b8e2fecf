"""Judge whether a mini-batch transition has diverged. SGHMC has no accept step to catch that."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

# The energy may rise by one for each entry, by so many standard deviations, and by this much more.
_MOST_DEVIATIONS = 10
_MARGIN = 50
_LAST_BATCHES = 3  # which must all be high, since one may be just an outlier


class Checkpoint(NamedTuple):
    """Of the last sound transition."""

    position: Array  # where it began; its end may already be unstable
    potential_energy: Array  # the mean over its mini-batches
    energy_spread: Array  # their standard deviation


def init(position: Array) -> Checkpoint:
    zero = jnp.zeros((), position.dtype)
    return Checkpoint(position, potential_energy=zero + jnp.inf, energy_spread=zero)


def record(start: Array, potential_energies: Array) -> Checkpoint:
    return Checkpoint(start, potential_energies.mean(), potential_energies.std())


def energy_is_bounded(checkpoint: Checkpoint, potential_energies: Array) -> Array:
    """Whether a transition's energies (step,) end near enough to the checkpoint's."""
    rise = potential_energies[-_LAST_BATCHES:].min() - checkpoint.potential_energy
    return rise < _MARGIN + checkpoint.position.size + _MOST_DEVIATIONS * checkpoint.energy_spread


def relaxed(checkpoint: Checkpoint) -> Checkpoint:
    """After a rollback the bound is wider, so that no chain stays at its checkpoint for good."""
    return checkpoint._replace(energy_spread=2 * checkpoint.energy_spread + 1)
