"""Turn a sparse estimate into a chain's first state."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, count_rows, take


def chain_start(
    program: Program, estimate: Mapping[str, np.ndarray], rows: Rows, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Unconstrained values of every site that chains sample.

    A user's own scales start afresh, at 1: their joint mode with the effects they scale is 0.
    """
    held = _held_values(program, dict(estimate), take(rows, slice(1)))
    values = {name: np.array(value, float) for name, value in {**estimate, **held}.items()}
    for site in program.global_sites:
        if site.role is None and site.positive:
            values[site.name] = np.zeros(site.shape)
    for block in program.blocks:
        values |= block.prior.start(block, values, rng)
    return with_row_latents(program, values, rows, rng)


def with_row_latents(
    program: Program, sites: Mapping[str, np.ndarray], rows: Rows, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The global sites, and a standard normal start for each row's own."""
    values = dict(sites)
    for site in program.live_sites:
        values[site.name] = rng.standard_normal((count_rows(rows), *site.shape))
    return {name: np.asarray(value, jnp.result_type(float)) for name, value in values.items()}


@compiled(static=1)
def _held_values(program: Program, estimate: Values, row: Rows) -> Values:
    """The unconstrained form of the values at which the trainer held sites."""
    held = tuple(site for site in program.global_sites if site.name not in estimate)
    return program.unconstrained(estimate, row, held, draw=program.live_sites)
