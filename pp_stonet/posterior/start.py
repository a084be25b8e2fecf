"""Turn a sparse estimate into a chain's first state."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, count_rows, take

_NUDGE = 0.1


def chain_start(
    program: Program,
    estimate: Mapping[str, np.ndarray],
    rows: Rows,
    rng: np.random.Generator,
    afresh: bool = False,
) -> dict[str, np.ndarray]:
    """Unconstrained values of every site that chains sample.

    A user's own scale in the prior of other sites starts afresh, at 1: its joint mode with them is
    0. Any other, such as that of the noise, keeps its estimate, or the chain would lose the fit.
    `afresh` gives the blocks random weights, and the family's parameters the trainer's own start.
    """
    held = _held_values(program, dict(estimate), take(rows, slice(1)))
    values = {name: np.array(value, float) for name, value in {**estimate, **held}.items()}
    for site in program.global_sites:
        if site.role is None and site.positive and _is_a_parent(program, site.name, values, rows):
            values[site.name] = np.zeros(site.shape)
        if afresh and site.role == "parameter" and not site.held:
            values[site.name] = np.zeros(site.shape)
        if afresh and site.role == "effect" and site.factors:  # equal components would stay equal
            values[site.name] = values[site.name] + rng.normal(0, _NUDGE, site.shape)
    for block in program.blocks:
        values |= (block.prior.fresh if afresh else block.prior.start)(block, values, rng)
    return with_row_latents(program, values, rows, rng)


def with_row_latents(
    program: Program, sites: Mapping[str, np.ndarray], rows: Rows, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The global sites, and a standard normal start for each row's own."""
    values = dict(sites)
    for site in program.live_sites:
        values[site.name] = rng.standard_normal((count_rows(rows), *site.shape))
    return {name: np.asarray(value, jnp.result_type(float)) for name, value in values.items()}


def _is_a_parent(program: Program, name: str, values: Values, rows: Rows) -> bool:
    """Whether the prior of another global site changes with this one."""
    before, after = (
        _log_priors(program, values | {name: values[name] + shift}, take(rows, slice(1)))
        for shift in (0, 1)
    )
    return any(before[other] != after[other] for other in before if other != name)


@compiled(static=1, brief=True)
def _log_priors(program: Program, values: Values, row: Rows) -> Values:
    return program.run(values, row, draw=program.live_sites).log_prior


@compiled(static=1, brief=True)
def _held_values(program: Program, estimate: Values, row: Rows) -> Values:
    """The unconstrained form of the values at which the trainer held sites."""
    held = tuple(site for site in program.global_sites if site.name not in estimate)
    return program.unconstrained(estimate, row, held, draw=program.live_sites)
