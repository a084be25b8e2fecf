"""Hamiltonian Monte Carlo with partial momentum refreshment (Horowitz, 1991).

A step first refreshes the momentum p, with the persistence r:

    p <- r p + sqrt(1 - r^2) e,    e ~ Normal(0, I).

It then runs one short trajectory of NumPyro's HMC, with its accept step. A rejection reverses p.
With r near 1 a chain travels as on a long trajectory, and loses little to a rejection.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

_JITTER = 0.2  # the standard deviation of the log step size, from one trajectory to the next


class State(NamedTuple):
    position: Array  # (entry,)
    momentum: Array  # (entry,): over the root of the mass, so standard normal at stationarity


class Parameters(NamedTuple):
    step_size: Array  # the median
    num_steps: Array  # of the leapfrog integrator
    mass: Array  # (entry,): the diagonal
    persistence: Array  # (entry,): r


class Info(NamedTuple):
    """The energies and the gradient are those of the new state."""

    potential_energy: Array
    gradient: Array  # of the potential energy
    energy: Array  # the Hamiltonian
    accept_prob: Array
    diverging: Array


def init(position: Array) -> State:
    return State(position, momentum=jnp.zeros_like(position))


def step(
    rng_key: Array, state: State, parameters: Parameters, *, potential_fn: Callable[[Array], Array]
) -> tuple[State, Info]:
    """One transition that leaves exp(-potential_fn) invariant."""
    _, noise_key, accept_key = jax.random.split(rng_key, 3)
    noise = jax.random.normal(noise_key, (1 + len(state.position),))
    step_size = parameters.step_size * jnp.exp(_JITTER * noise[0])
    persistence = parameters.persistence
    momentum = persistence * state.momentum + jnp.sqrt(1 - persistence**2) * noise[1:]

    root_mass = jnp.sqrt(parameters.mass)
    end = _numpyro_transition(
        accept_key,
        state.position,
        root_mass * momentum,
        parameters._replace(step_size=step_size),
        potential_fn,
    )
    accepted = jnp.any(end.z != state.position)
    info = Info(
        potential_energy=end.potential_energy,
        gradient=end.z_grad,
        energy=end.energy,
        accept_prob=end.accept_prob,
        diverging=end.diverging,
    )
    return State(end.z, momentum=jnp.where(accepted, end.r / root_mass, -momentum)), info


def next_key(rng_key: Array) -> Array:
    """The part of a key that `step` leaves unused, with which a chain goes on."""
    return jax.random.split(rng_key, 3)[0]


def _numpyro_transition(
    rng_key: Array,
    position: Array,
    momentum: Array,
    parameters: Parameters,
    potential_fn: Callable[[Array], Array],
) -> HMCState:
    """One transition of NumPyro's HMC, from a given momentum.

    The potential may differ from the last step's, so the first energy and gradient are computed
    afresh. A trajectory of length 0 does that, in the same loop, so that the gradient is compiled
    once.
    """

    def run(start: tuple[ParamInfo, Array], length: tuple[Array, Array]) -> tuple[Any, HMCState]:
        point, momentum = start
        step_size, num_steps = length
        init_fn, sample_fn = hmc(potential_fn, algo="HMC")
        before = init_fn(
            point,
            num_warmup=0,
            step_size=step_size,
            inverse_mass_matrix=1 / parameters.mass,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            num_steps=num_steps,
            trajectory_length=None,
        )
        after = sample_fn(before._replace(r=momentum, rng_key=rng_key))
        return (ParamInfo(after.z, after.potential_energy, after.z_grad), after.r), after

    # With an infinite energy, the trajectory of length 0 is always accepted.
    infinity = jnp.full((), jnp.inf, position.dtype)
    unevaluated = ParamInfo(position, infinity, jnp.zeros_like(position))
    step_sizes = jnp.stack([0 * parameters.step_size, parameters.step_size])
    num_steps = jnp.array([1, parameters.num_steps])
    _, both = jax.lax.scan(run, (unevaluated, momentum), (step_sizes, num_steps))
    return jax.tree.map(lambda x: x[1], both)
