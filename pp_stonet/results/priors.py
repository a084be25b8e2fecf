"""A fit's priors: as a table, and as ArviZ's groups for prior checks."""

import warnings
from collections import OrderedDict
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpyro import handlers

from pp_stonet.model.compiled import compiled
from pp_stonet.model.evaluate import Draws, map_draws
from pp_stonet.model.keys import as_key, raw_key
from pp_stonet.model.program import Program, Rows, Site, Values, innermost, log_density
from pp_stonet.model.replace import arguments_of
from pp_stonet.model.rows import count_rows, take
from pp_stonet.model.values import VALUE_EFFECT
from pp_stonet.posterior.pointwise import pointwise
from pp_stonet.results.contents import Contents
from pp_stonet.results.draws import draw_groups
from pp_stonet.results.labels import SAMPLE, Labels, as_dataset, labelled

_PRIOR = 6


def prior_table(contents: Contents) -> pd.DataFrame:
    """Each global site's prior and shape. An argument that other sites set is shown as dots."""
    program = contents.program
    points = {s.name: np.multiply.outer([0.3, 0.7], np.ones(s.shape)) for s in program.global_sites}
    found = jax.device_get(_arguments(program, points, take(contents.rows, slice(1))))
    lines = {}
    for site in program.global_sites:
        ((kind, arguments),) = found[site.name].items()
        shown = [
            f"{name}={value.flat[0]:.3g}" if np.all(value == value.flat[0]) else f"{name}=..."
            for name, value in arguments.items()
            if value.size
        ]
        lines[site.name] = f"{kind}({', '.join(shown)})", site.shape
    return pd.DataFrame.from_dict(lines, "index", columns=["prior", "shape"]).rename_axis("site")


def prior_groups(contents: Contents) -> dict[str, xr.Dataset]:
    """`prior` and `prior_predictive`, and `log_prior` at the posterior's draws."""
    program, codec, tree = contents.program, contents.codec, contents.tree
    row, shape = take(contents.rows, slice(1)), tree["sample_stats"].dataset["lp"].shape
    densities = jax.device_get(_log_priors(program, codec.model is not None, contents.draws, row))
    groups = {"log_prior": as_dataset({k: x.reshape(shape) for k, x in densities.items()}, SAMPLE)}
    coords = {str(name): x.values for name, x in tree["posterior"].coords.items()}
    kept = tree["observed_data"].coords["row"].values
    labels = Labels(
        pd.RangeIndex(count_rows(contents.rows)), xr.Dataset(), coords, contents.about["dims"]
    )
    keys = jax.random.split(as_key(raw_key(contents.seed, _PRIOR)), count_rows(contents.draws))
    try:
        draws = jax.device_get(_prior_draws(program, row, keys))
    except NotImplementedError:
        warnings.warn("A prior is improper, so there is no prior group to check.", stacklevel=4)
    else:
        by_row = pointwise(program, draws, contents.rows, contents.seed)
        with np.errstate(all="ignore"):  # heavy-tailed priors overflow now and then
            found = draw_groups(program, codec, contents.rows, labels, draws, shape, by_row, {})
        groups["prior"] = found["posterior"].drop_vars("total_log_likelihood")
        groups["prior_predictive"] = found["posterior_predictive"]
    return labelled(groups, program, codec, labels, kept)


def _trace(program: Program, values: Values, row: Rows) -> dict[str, Any]:
    with handlers.trace() as trace:
        program.run(values, row, draw=program.live_sites)
    return trace


@compiled(static=1)
def _arguments(program: Program, points: Draws, row: Rows) -> dict[str, Any]:
    def at_point(values: Values) -> dict[str, Any]:
        trace = _trace(program, values, row)
        priors = {site.name: innermost(trace[site.name]["fn"]) for site in program.global_sites}
        # An OrderedDict keeps its order through jit, which sorts a dict.
        return {k: {type(fn).__name__: OrderedDict(arguments_of(fn))} for k, fn in priors.items()}

    return jax.vmap(at_point)(dict(points))


@compiled(static=1)
def _prior_draws(program: Program, row: Rows, keys: Array) -> Values:
    sites = program.global_sites
    drawn = (*sites, *program.live_sites)
    return map_draws(lambda key: program.unconstrained({}, row, sites, key=key, draw=drawn), keys)


@compiled(static=2)
def _log_priors(program: Program, built_in: bool, draws: Draws, row: Rows) -> Values:
    def at_draw(values: Values) -> Values:
        trace = _trace(program, values, row)
        replaced = [name for name, *_ in program.fixed.get("replaced", ())] if built_in else []
        sites = [s for s in program.global_sites if _is_top_level(s) or s.name in replaced]
        return {site.name: log_density(trace[site.name]).sum() for site in sites}

    return map_draws(at_draw, dict(draws))


def _is_top_level(site: Site) -> bool:
    """Power-scaling is for the top of a hierarchy; the weights below it would swamp the sum."""
    if site.role in ("scale", "noise"):
        return (
            site.name not in ("noise_w", VALUE_EFFECT) if site.role == "noise" else not site.shape
        )
    return site.role is None
