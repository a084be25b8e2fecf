"""Draws of the global sites as ArviZ's groups, under the user's names and in the user's units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.encoding.outputs import in_units, log_density_in_units
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.model.censored import EXACT
from pp_stonet.model.program import Program
from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.runtime.rows import CENSORING, Rows, Values, evenly
from pp_stonet.spec.description import Description
from pp_stonet.terms.labels import Variable

SAMPLE = ("chain", "draw")
PROBE_ROWS = 8
_PROBE_DRAWS, _LOST = 100, 1e-3


def draw_groups(
    description: Description,
    program: Program,
    rows: Rows,
    shape: tuple[int, ...],
    by_row: Pointwise,
    parameters: Mapping[str, Variable],
    importances: Mapping[str, np.ndarray],
) -> dict[str, xr.Dataset]:
    """The groups of pooled draws, split to `shape`. `by_row` is of `rows`."""
    target, variable = description.target, target_variable(description.target)
    log_likelihood = log_density_in_units(by_row.log_likelihood, target, rows)
    means = by_row.mean[:, evenly(by_row.mean.shape[1], PROBE_ROWS)]
    if target.classes is not None and means.ndim == 3:
        means = means[:, np.arange(means.shape[1]), means.mean(axis=0).argmax(axis=1)]
    quantities = {
        **importances,
        "prediction": in_units(means, target),
        "total_log_likelihood": log_likelihood.sum(axis=1),
        **{name: own.draws for name, own in parameters.items()},
    }
    quantities |= description.row_averages(by_row.variance, by_row.gate)
    dims = dims_of(description, program) | {
        k: list(x.axes) for k, x in parameters.items() if x.axes
    }
    labels = {dim: np.array(x) for own in parameters.values() for dim, x in own.axes.items()}

    # These two arrays are most of a fit. A centre far from 0 would take their digits.
    computed, replicates = by_row.log_likelihood.dtype, responses(target, by_row.replicate)
    if replicates.dtype.kind == "f" and _loses_little(replicates, computed):
        replicates = replicates.astype(computed)

    def by_chain(arrays: Mapping[str, np.ndarray], *axes: str) -> xr.Dataset:
        split = {name: x.reshape(*shape, *x.shape[1:]) for name, x in arrays.items()}
        return as_dataset(split, (*SAMPLE, *axes), dims)

    return {
        "posterior": by_chain(quantities).assign_coords(labels),
        "log_likelihood": by_chain({variable: log_likelihood.astype(computed)}, "row"),
        "posterior_predictive": by_chain({variable: replicates}, "row"),
    }


def _loses_little(draws: np.ndarray, dtype: np.dtype) -> bool:
    """Whether that type holds draws (draw, ...) to a small share of the spread of each entry."""
    some = draws[evenly(len(draws), _PROBE_DRAWS)]
    with np.errstate(all="ignore"):
        lost = np.abs(some.astype(dtype) - some).max(axis=0)
        in_range = np.abs(draws).max() <= np.finfo(dtype).max
        return bool(in_range and (lost <= _LOST * some.std(axis=0)).all())


def data_groups(
    description: Description, program: Program, rows: Rows, constant: xr.Dataset
) -> dict[str, xr.Dataset]:
    target = description.target
    observed = {target_variable(target): responses(target, rows[program.target])}
    dims = dims_of(description, program)
    if CENSORING in rows:  # ArviZ's survival curves look for the events under the response's name
        events = ("row", (rows[CENSORING] == EXACT).astype(int))
        constant = constant.assign(dict.fromkeys(observed, events))
    return {"observed_data": as_dataset(observed, ("row",), dims), "constant_data": constant}


def responses(target: TargetEncoder, values: Any) -> np.ndarray:
    array = np.asarray(values)
    return in_units(array, target) if array.dtype.kind == "f" else array.astype(int)


def target_variable(target: TargetEncoder) -> str:
    """The target's name, changed only where netCDF or ArviZ's axes would refuse it."""
    name = "y" if target.parts else target.name.replace("/", "_")
    return f"{name}_" if name in (*SAMPLE, "row", "sample", ".", "") else name


def dims_of(description: Description, program: Program) -> dict[str, Sequence[str]]:
    """The names of each variable's own axes."""
    dims = {**description.dims, "prediction": ["probe_row"]}
    for block in program.blocks:
        dims[description.variable(block, "importance")] = [description.variable(block, "input")]
    if description.target.parts:
        dims |= dict.fromkeys(("y", "sigma", "df"), ["target"])
        dims["prediction"] = ["probe_row", "target"]
    return dims


def coords_of(description: Description, program: Program, index: pd.Index) -> Values:
    """The labels of our own axes. `index` labels the rows that the groups hold."""
    if index.is_unique and index.dtype.kind in "iu":
        rows = index.to_numpy(int)
    else:
        as_text = pd.Index([str(label) for label in index])
        rows = as_text.to_numpy(str) if as_text.is_unique else np.arange(len(index))
    coords = {"row": rows, "probe_row": rows[evenly(len(rows), PROBE_ROWS)]}
    if description.target.parts:
        coords["target"] = list(description.target.labels)
    return coords | {description.variable(b, "input"): list(b.inputs) for b in program.blocks}


def labelled(groups: Mapping[str, xr.Dataset], coords: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    """The groups with their coordinates."""
    result = {}
    for title, group in groups.items():
        numbered = {dim: np.arange(group.sizes[dim]) for dim in SAMPLE if dim in group.dims}
        named = {dim: values for dim, values in coords.items() if dim in group.dims}
        result[title] = group.assign_coords(numbered | named).assign_attrs(
            inference_library="numpyro", modeling_interface="pp-stonet"
        )
    return result


def as_dataset(
    arrays: Mapping[str, Any], leading: Sequence[str], dims: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """Name each array's axes: `leading`, then those in `dims`, then ArviZ's default names."""
    variables = {}
    for name, value in arrays.items():
        extra = np.ndim(value) - len(leading)
        known = [dim for dim in (dims or {}).get(name, ()) if dim != "row"][:extra]
        rest = [f"{name}_dim_{k}" for k in range(len(known), extra)]
        variables[name] = (*leading, *known, *rest), np.asarray(value)
    return xr.Dataset(variables)
