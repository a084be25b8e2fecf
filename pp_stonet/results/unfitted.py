"""ArviZ's groups for draws that our chains did not make: the prior's, or another sampler's."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from numpyro import handlers
from numpyro.distributions import biject_to

from pp_stonet.model.evaluate import map_draws
from pp_stonet.model.program import HANDLERS, Program
from pp_stonet.posterior.pointwise import kept_rows, pointwise
from pp_stonet.results.arviz_groups import coords_of, data_groups, draw_groups, labelled
from pp_stonet.results.priors import prior_draws
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, take, without_weights
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import pooled
from pp_stonet.spec.training import TrainingData


def prior_predictive(
    description: Description, data: TrainingData, count: int, seed: int
) -> xr.DataTree:
    program = description.program(data.rows)
    draws = prior_draws(program, data.rows, count, seed)
    with np.errstate(all="ignore"):  # heavy-tailed priors overflow now and then
        groups = _groups(description, program, data, draws, (1, count), seed)
    del groups["log_likelihood"]
    groups["prior"] = groups.pop("posterior").drop_vars("total_log_likelihood")
    groups["prior_predictive"] = groups.pop("posterior_predictive")
    return xr.DataTree.from_dict(groups)


def from_samples(
    description: Description, data: TrainingData, samples: Mapping[str, Any]
) -> xr.DataTree:
    """`samples` are constrained, (chain, draw, ...)."""
    program = description.program(data.rows)
    names = [site.name for site in program.global_sites]
    if absent := [name for name in names if name not in samples]:
        raise ValueError(f"samples lacks the sites {absent}. Sample the model of model.numpyro().")
    shape = np.shape(samples[names[0]])[:2]
    for site in program.global_sites:
        own = np.shape(samples[site.name])
        if own[:2] != shape or len(own) < 2 + len(site.shape):
            raise ValueError(
                f"samples[{site.name!r}] has shape {own}, and must begin with (chain, draw). "
                "Pass mcmc.get_samples(group_by_chain=True)."
            )
    constrained = pooled({name: samples[name] for name in names})
    draws = jax.device_get(_unconstrained(program, constrained, take(data.rows, slice(1))))
    return xr.DataTree.from_dict(_groups(description, program, data, draws, shape, 0))


def _groups(
    description: Description,
    program: Program,
    data: TrainingData,
    draws: Values,
    shape: tuple[int, ...],
    seed: int,
) -> dict[str, xr.Dataset]:
    kept = kept_rows(program, take(draws, 0), data.rows)
    shown = take(without_weights(data.rows), kept)
    parameters = description.parameters(program, draws, data.rows)
    by_row = pointwise(program, draws, shown, seed)
    groups = draw_groups(description, program, shown, shape, by_row, parameters, {})
    constant = data.constant.isel(row=kept, missing_dims="ignore")
    groups |= data_groups(description, program, shown, constant)
    return labelled(groups, coords_of(description, program, data.labels[kept]))


@compiled(static=1, brief=True)
def _unconstrained(program: Program, samples: Rows, row: Rows) -> Values:
    """No site of the built-in model has a support that depends on another."""
    zeros = {site.name: jnp.zeros(site.shape) for site in program.global_sites}
    with HANDLERS, handlers.trace() as trace:
        program.run(zeros, row, draw=program.live_sites)

    def at_draw(values: Values) -> Values:
        return {name: biject_to(trace[name]["fn"].support).inv(x) for name, x in values.items()}

    return map_draws(at_draw, dict(samples))
