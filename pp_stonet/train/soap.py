"""SOAP: Adam in the Kronecker-factored eigenbasis of the gradients (Vyas et al., 2025).

With g the gradient in the basis Q, and v its running mean square, a step is

    m <- 0.9 m + 0.1 g,
    position <- position - learning_rate Q m / sqrt(1 + v).

The loss is a negative log posterior in standardised weights, so the prior's curvature, about 1,
takes the place of Adam's epsilon. `preconditioner.py` learns Q and v, and gives g. A loop calls
its `observe` before each step, and now and then its `accumulate` and `refresh`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.train.eigenbasis import Factors, MatrixLayout

_MEAN_FORGETTING = 0.1  # Adam's 1 - beta_1
SQUARE_FORGETTING = 0.05  # Adam's 1 - beta_2, for `preconditioner.observe`


class State(NamedTuple):
    position: Array  # (entry,)
    momentum: Array  # (entry,): m, in the basis


class Parameters(NamedTuple):
    learning_rate: Array | float
    inverse_basis: Factors  # rotates a displacement back, which is the product with Q
    mean_square: Array  # (entry,): v


class Info(NamedTuple):
    displacement: Array  # (entry,): of the position, in the basis


def init(position: Array) -> State:
    return State(position, momentum=jnp.zeros_like(position))


def step(
    state: State, parameters: Parameters, *, gradient: Array, layout: MatrixLayout
) -> tuple[State, Info]:
    """One step down the loss, whose `gradient` at the position is given in the basis."""
    momentum = (1 - _MEAN_FORGETTING) * state.momentum + _MEAN_FORGETTING * gradient
    displacement = -parameters.learning_rate * momentum * jax.lax.rsqrt(1 + parameters.mean_square)
    position = state.position + layout.rotated(parameters.inverse_basis, displacement)
    return State(position, momentum), Info(displacement)
