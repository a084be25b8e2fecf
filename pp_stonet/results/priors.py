"""A fit's priors: as a table, and as ArviZ's groups for prior checks."""

import math
import warnings
from collections import OrderedDict
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpyro import handlers

from pp_stonet.model.distributions import innermost
from pp_stonet.model.evaluate import map_draws
from pp_stonet.model.program import HANDLERS, Program, Site, log_density
from pp_stonet.model.user_priors import arguments_of
from pp_stonet.posterior.pointwise import pointwise
from pp_stonet.results.arviz_groups import SAMPLE, as_dataset, draw_groups, labelled
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.keys import as_key, raw_key
from pp_stonet.runtime.rows import Rows, Values, take
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import FittedModel

_PRIOR = 6
_MOST_DRAWS = 125  # in each chain; they are independent


def prior_table(description: Description, program: Program, rows: Rows) -> pd.DataFrame:
    """Each global site's prior and shape. An argument that other sites set is shown as dots."""
    points = {s.name: np.multiply.outer([0.3, 0.7], np.ones(s.shape)) for s in program.global_sites}
    found = jax.device_get(_arguments(program, points, take(rows, slice(1))))
    named = description.named_priors()
    lines: Values = {
        name: (f"{kind}({', '.join(f'{k}={x:.3g}' for k, x in arguments)})", ())
        for name, (kind, arguments) in named.items()
    }
    for site in program.global_sites:
        if named and (site.name in named or site.role in ("coefficient", "spread")):
            continue
        ((kind, arguments),) = found[site.name].items()
        shown = [
            f"{name}={value.flat[0]:.3g}" if np.all(value == value.flat[0]) else f"{name}=..."
            for name, value in arguments.items()
            if value.size
        ]
        lines[site.name] = f"{kind}({', '.join(shown)})", site.shape
    return pd.DataFrame.from_dict(lines, "index", columns=["prior", "shape"]).rename_axis("site")


def prior_groups(fitted: FittedModel) -> dict[str, xr.Dataset]:
    """`prior` and `prior_predictive`, and `log_prior` at the posterior's draws."""
    program, tree = fitted.program, fitted.tree
    row, shape = take(fitted.rows, slice(1)), tree["sample_stats"].dataset["lp"].shape
    densities = jax.device_get(_log_priors(program, fitted.draws, row))
    groups = {"log_prior": as_dataset({k: x.reshape(shape) for k, x in densities.items()}, SAMPLE)}
    coords = {str(name): x.values for name, x in tree["posterior"].coords.items()}
    del coords["draw"]
    coords["row"] = tree["observed_data"].coords["row"].values
    fewer = shape[0], min(shape[1], _MOST_DRAWS)
    try:
        draws = prior_draws(program, row, math.prod(fewer), fitted.seed)
    except NotImplementedError:
        warnings.warn("A prior is improper, so there is no prior group to check.", stacklevel=5)
    else:
        description, rows = fitted.description, fitted.diagnosed_rows
        by_row = pointwise(program, draws, rows, fitted.seed)
        with np.errstate(all="ignore"):  # heavy-tailed priors overflow now and then
            parameters = description.parameters(program, draws, fitted.rows)
            found = draw_groups(description, program, rows, fewer, by_row, parameters, {})
        groups["prior"] = found["posterior"].drop_vars("total_log_likelihood")
        groups["prior_predictive"] = found["posterior_predictive"]
    return labelled(groups, coords)


def prior_draws(program: Program, rows: Rows, count: int, seed: int) -> Values:
    """Unconstrained draws (draw, ...) of the global sites."""
    keys = jax.random.split(as_key(raw_key(seed, _PRIOR)), count)
    return jax.device_get(_prior_draws(program, take(rows, slice(1)), keys))


def _trace(program: Program, values: Values, row: Rows) -> dict[str, Any]:
    with HANDLERS, handlers.trace() as trace:
        program.run(values, row, draw=program.live_sites)
    return trace


@compiled(static=1, brief=True)
def _arguments(program: Program, points: Rows, row: Rows) -> dict[str, Any]:
    def at_point(values: Values) -> dict[str, Any]:
        trace = _trace(program, values, row)
        priors = {site.name: innermost(trace[site.name]["fn"]) for site in program.global_sites}
        # An OrderedDict keeps its order through jit, which sorts a dict.
        return {k: {type(fn).__name__: OrderedDict(arguments_of(fn))} for k, fn in priors.items()}

    return jax.vmap(at_point)(dict(points))


@compiled(static=1, brief=True)
def _prior_draws(program: Program, row: Rows, keys: Array) -> Values:
    sites = program.global_sites
    drawn = (*sites, *program.live_sites)
    return map_draws(lambda key: program.unconstrained({}, row, sites, key=key, draw=drawn), keys)


@compiled(static=1, brief=True)
def _log_priors(program: Program, draws: Rows, row: Rows) -> Values:
    def at_draw(values: Values) -> Values:
        trace = _trace(program, values, row)
        replaced = [name for name, site in trace.items() if site.get("replaced")]
        sites = [s for s in program.global_sites if _is_top_level(s) or s.name in replaced]
        return {site.name: log_density(trace[site.name]).sum() for site in sites}

    return map_draws(at_draw, dict(draws))


def _is_top_level(site: Site) -> bool:
    """Power-scaling is for the top of a hierarchy; the weights below it would dominate."""
    return site.role in (None, "parameter", "coefficient", "spread", "noise") or (
        site.role == "scale" and not site.shape
    )
