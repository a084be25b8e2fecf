"""Hamiltonian Monte Carlo on every row's latents at once.

Given the global sites the rows are independent. So each takes a transition of NumPyro's HMC, with a
step size, a mass and an accept step of its own, and the cost is linear in the rows.
"""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from pp_stonet.runtime.rows import Rows, Values
from pp_stonet.train.impute import hmc_transitions


class State(NamedTuple):
    latents: Values  # (row, ...), by site


class Parameters(NamedTuple):
    step_size: Array  # (row,)
    num_steps: int  # of the leapfrog integrator
    mass: Values  # the diagonal, in the shapes of the latents


class Info(NamedTuple):
    """The density and the gradient are those of the new state."""

    accept_prob: Array  # (row,)
    log_density: Array  # (row,)
    gradient: Values  # of the negative log density, in the shapes of the latents


def init(latents: Values) -> State:
    return State(latents)


def step(
    rng_key: Array,
    state: State,
    parameters: Parameters,
    *,
    log_density_fn: Callable[[Values, Rows], Array],
    rows: Rows,
) -> tuple[State, Info]:
    """One transition of each row. `log_density_fn(latents, row)` takes a batch of one row."""
    moved = hmc_transitions(
        log_density_fn,
        state.latents,
        dict(rows),
        parameters.step_size,
        rng_key,
        mass=parameters.mass,
        steps=parameters.num_steps,
    )
    return State(moved.z), Info(moved.accept_prob, moved.log_density, moved.gradient)
