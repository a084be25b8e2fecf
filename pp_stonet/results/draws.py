"""Draws of the global sites as ArviZ's groups."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from pp_stonet.model.compiled import compiled
from pp_stonet.model.evaluate import Draws, map_draws
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import evenly, take
from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.results.codecs import Codec
from pp_stonet.results.frames import in_units, log_density_in_units
from pp_stonet.results.labels import SAMPLE, Labels, as_dataset, dims_of, row_labels, variable_name

_PROBE_ROWS = 8


def draw_groups(
    program: Program,
    codec: Codec,
    rows: Rows,
    labels: Labels,
    draws: Draws,
    shape: tuple[int, ...],
    by_row: Pointwise,
    importances: Mapping[str, np.ndarray],
) -> dict[str, xr.Dataset]:
    """The groups of pooled `draws`, split to `shape`. `posterior` holds what is identifiable."""
    target, variable = codec.target, variable_name(codec)
    log_likelihood = log_density_in_units(by_row.log_likelihood, target)
    probes = evenly(len(by_row.kept), _PROBE_ROWS)
    means = by_row.mean[:, probes]
    if target.classes is not None and means.ndim == 3:
        means = means[:, np.arange(len(probes)), means.mean(axis=0).argmax(axis=1)]
    quantities = {
        **importances,
        "prediction": in_units(means, target),
        "total_log_likelihood": log_likelihood.sum(axis=1),
    }
    if codec.model is None or program.derived:
        quantities |= jax.device_get(_own_parameters(program, dict(draws), take(rows, slice(1))))
    if codec.model is not None and by_row.variance is not None:
        quantities["sigma"] = target.scales * np.sqrt(by_row.variance.mean(axis=1, dtype=float))

    def by_chain(arrays: Mapping[str, np.ndarray], *axes: str) -> xr.Dataset:
        split = {name: x.reshape(*shape, *x.shape[1:]) for name, x in arrays.items()}
        return as_dataset(split, (*SAMPLE, *axes), dims_of(program, codec, labels))

    probe_labels = row_labels(labels.index)[by_row.kept[probes]]
    return {
        "posterior": by_chain(quantities).assign_coords(probe_row=probe_labels),
        "log_likelihood": by_chain({variable: log_likelihood}, "row"),
        "posterior_predictive": by_chain({variable: responses(codec, by_row.replicate)}, "row"),
    }


def responses(codec: Codec, values: Any) -> np.ndarray:
    array = np.asarray(values)
    return in_units(array, codec.target) if array.dtype.kind == "f" else array.astype(int)


@compiled(static=1)
def _own_parameters(program: Program, draws: Draws, row: Rows) -> Values:
    """A user's own global sites, constrained, and the deterministic sites that no row affects."""
    own = [site.name for site in program.global_sites if site.role is None]

    def at_draw(values: Values) -> Values:
        found = program.run(values, row, draw=program.live_sites).values
        return {name: found[name] for name in (*own, *program.derived)}

    return map_draws(at_draw, dict(draws))
