"""An independence Metropolis step for the true values of missing or mismeasured cells.

Each row's cells x get a proposal x' from their prior, which is accepted with the probability

    min(1, p(y | x') / p(y | x)).

That lets a cell change its level, or jump between the values that explain the response, which HMC
cannot. The step has nothing to tune, and so takes no parameters.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class State(NamedTuple):
    cells: Array  # (row, input)


class Info(NamedTuple):
    accepted: Array  # (row,)


def init(cells: Array) -> State:
    return State(cells)


def step(
    rng_key: Array,
    state: State,
    *,
    prior_sample_fn: Callable[[Array], Array],
    log_likelihood_fn: Callable[[Array], Array],
) -> tuple[State, Info]:
    """`prior_sample_fn(key)` draws all cells, and `log_likelihood_fn(cells)` gives each row's."""
    proposal_key, accept_key = jax.random.split(rng_key)
    proposal = prior_sample_fn(proposal_key)
    # As one batch, the model is compiled once for both.
    current, proposed = jax.vmap(log_likelihood_fn)(jnp.stack([state.cells, proposal]))
    accepted = jnp.log(jax.random.uniform(accept_key, proposed.shape)) < proposed - current
    return State(jnp.where(accepted[:, None], proposal, state.cells)), Info(accepted)
