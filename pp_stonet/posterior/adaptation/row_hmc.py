"""Each row's step size and diagonal mass, for the HMC that moves its latents."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.posterior.adaptation.warmup import Warmup, running_mean
from pp_stonet.runtime.rows import Values
from pp_stonet.train.impute import TARGET_ACCEPTANCE

# Three of the longest steps turn a standard normal a quarter of a period.
NUM_STEPS = 3
_LONGEST_STEP = 0.6
_FIRST_STEP_SIZE = 0.2
_JITTER = 0.3  # of the log step size, since a row's curvature changes as the weights move
_LEAST_MASS = 1e-4


class State(NamedTuple):
    step_size: Array  # (row,)
    mass: Values  # by latent site: the mean squared gradient


def init(latents: Values, row_weight: Array) -> State:
    step_size = jnp.full_like(row_weight, _FIRST_STEP_SIZE)
    return State(step_size, mass=jax.tree.map(jnp.ones_like, latents))


def update(state: State, warmup: Warmup, *, gradient: Values, accept_prob: Array) -> State:
    rate = warmup.averaging_rate(initial_count=1)

    def averaged(mass: Array, gradient: Array) -> Array:
        mean_square = jnp.maximum(running_mean(mass, gradient**2, rate), _LEAST_MASS)
        return jnp.where(jnp.isfinite(mean_square), mean_square, mass)

    step_size = warmup.tuned_step_size(
        state.step_size, accept_prob, target_accept_prob=TARGET_ACCEPTANCE, gain=1
    )
    mass = jax.tree.map(averaged, state.mass, gradient)
    return State(jnp.minimum(step_size, _LONGEST_STEP), mass)


def jittered_step_size(rng_key: Array, state: State) -> Array:
    return state.step_size * jnp.exp(_JITTER * jax.random.normal(rng_key, state.step_size.shape))
