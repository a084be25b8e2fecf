"""Stochastic-gradient Hamiltonian Monte Carlo (SGHMC; Chen, Fox and Guestrin, 2014).

The mass is diagonal in a basis Q. With h = step_size / sqrt(mass), r = 1 - friction, and g the
gradient's estimate in that basis, a step is

    p' = p - h g,
    p  <- r p' + sqrt(1 - r^2 - r h^2 V) e,
    position <- position + Q h (p' + p) / 2.

Friction and the noise e act in the middle of the drift (the splitting BAOAB), so that with exact
gradients a Gaussian's positions are exact at any stable step. The error of g, whose variance is V,
already adds noise to p, so the injected noise is less by that much. There is no accept step, so the
draws are approximate.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.train.eigenbasis import Factors, MatrixLayout

_WORD_BITS = 32


class State(NamedTuple):
    position: Array  # (entry,)
    momentum: Array  # (entry,): p, in the basis; standard normal at stationarity


class Parameters(NamedTuple):
    step_size: Array | float
    friction: Array | float
    inverse_basis: Factors  # rotates a displacement back, which is the product with Q
    mass: Array  # (entry,)
    gradient_variance: Array  # (entry,): V


class Info(NamedTuple):
    displacement: Array  # (entry,): of the position, in the basis


def init(position: Array) -> State:
    return State(position, momentum=jnp.zeros_like(position))


def split(rng_key: Array, num_steps: int, state: State) -> Array:
    """(step, word): the `random_bits` of so many steps, which take the place of a key for each."""
    num_words = math.ceil(state.position.size / _WORD_BITS)
    return jax.random.bits(rng_key, (num_steps, num_words), "uint32")


def step(
    random_bits: Array,
    state: State,
    parameters: Parameters,
    *,
    gradient: Array,
    layout: MatrixLayout,
) -> tuple[State, Info]:
    """One step, given an estimate of the potential's `gradient` at the position, in the basis.

    The caller computes the gradient, since the mass is learnt from the same one.
    """
    step_size = parameters.step_size * jax.lax.rsqrt(parameters.mass)
    persistence = 1 - parameters.friction
    kicked = state.momentum - step_size * gradient
    from_gradient = persistence * step_size**2 * parameters.gradient_variance
    noise_scale = jnp.sqrt(jnp.maximum(1 - persistence**2 - from_gradient, 0))
    momentum = persistence * kicked + noise_scale * _random_signs(random_bits, like=kicked)
    displacement = step_size * (kicked + momentum) / 2
    position = state.position + layout.rotated(parameters.inverse_basis, displacement)
    return State(position, momentum), Info(displacement)


def temperature(state: State) -> Array:
    """The kinetic temperature, which is near 1 at stationarity."""
    return jnp.mean(state.momentum**2)


def _random_signs(random_bits: Array, *, like: Array) -> Array:
    """Noise of one bit an entry. The momentum sums many, and so is as good as normal."""
    bits = (random_bits[None, :] >> np.arange(_WORD_BITS, dtype=np.uint32)[:, None]) & 1
    return 2 * bits.ravel()[: like.size].astype(like.dtype) - 1
