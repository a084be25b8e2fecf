"""What exact HMC learns in warm-up, and the length and persistence that follow from it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from pp_stonet.model.block import Pass
from pp_stonet.posterior.adaptation import centre, metric
from pp_stonet.posterior.adaptation.warmup import Warmup
from pp_stonet.posterior.partial_centring import Pools
from pp_stonet.posterior.reparameterisation import Reparameterisation
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values

STEPS_A_QUARTER = 16  # the most that a quarter of a period may take
_FIRST_STEP_SIZE = 0.02
_TARGET_ACCEPT_PROB = 0.9  # high, since a rejection reverses the chain's direction
_STEP_SIZE_GAIN = 2
_DECORRELATING_STEP_SIZE = 0.25  # at which a transition keeps 1 / e of its momentum
# In this share of warm-up less momentum is kept, which sheds the start's excess energy.
_DAMPED_SHARE = 0.1
_DAMPED_PERSISTENCE = 0.5


class State(NamedTuple):
    step_size: Array
    moments: metric.Moments
    centre: Array  # (row, output)


def init(target: Target, pools: Pools, z: Values, dtype: DTypeLike) -> State:
    """For a chain that starts at the sites `z`."""
    return State(
        step_size=jnp.asarray(_FIRST_STEP_SIZE, dtype),
        moments=metric.init(pools),
        centre=centre.init(target, z, dtype),
    )


def update(
    state: State,
    warmup: Warmup,
    variables: Reparameterisation,
    *,
    centred: Array,
    gradient: Array,
    accept_prob: Array,
    z: Values,
    called: Pass | None,
) -> State:
    """After a transition to `centred`, whose sites and pass are `z` and `called`."""
    rate = warmup.averaging_rate(initial_count=0)
    step_size = warmup.tuned_step_size(
        state.step_size, accept_prob, target_accept_prob=_TARGET_ACCEPT_PROB, gain=_STEP_SIZE_GAIN
    )
    moments = metric.update(state.moments, variables.centring, centred, gradient, rate)
    return State(step_size, moments, centre.update(state.centre, variables.target, z, called, rate))


def step_size(state: State, warmup: Warmup) -> Array:
    """The first transition stands still, and only measures the gradient for the mass."""
    return (warmup.i > 0) * state.step_size


def num_steps(state: State, max_num_steps: int) -> Array:
    """A quarter of a period, pi / 2, takes a standard normal variable to an independent draw.

    A net's scales are slower, and get further quarters if `max_num_steps` has room for them.
    """
    length = jnp.pi / 2 * _quarters(max_num_steps)
    return jnp.minimum(jnp.ceil(length / state.step_size), max_num_steps).astype(int)


def slowing(pools: Pools, max_num_steps: int) -> Array:
    """(entry,): a factor of the mass, with which the whitened layer still turns just a quarter.

    Half a period would only change its sign.
    """
    return jnp.where(pools.whitened, _quarters(max_num_steps) ** 2, 1)


def _quarters(max_num_steps: int) -> int:
    return max(max_num_steps // STEPS_A_QUARTER, 1)


def persistence(state: State, warmup: Warmup, pools: Pools) -> Array:
    """(entry,): the shorter the step, the more momentum is kept for the next transition.

    The whitened output layer is nearly independent of the rest, and keeps none.
    """
    kept = jnp.exp(-((state.step_size / _DECORRELATING_STEP_SIZE) ** 2))
    return jnp.where(warmup.share_done < _DAMPED_SHARE, _DAMPED_PERSISTENCE, kept) * ~pools.whitened
