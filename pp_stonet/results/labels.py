"""The names of a fit's variables and axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.results.codecs import Codec

SAMPLE = ("chain", "draw")


@dataclass(frozen=True)
class Labels:
    """What the user calls things, and what they should see of their data."""

    index: pd.Index
    constant: xr.Dataset  # the inputs, along "row"
    coords: Mapping[str, Any] = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    groups: Sequence[str] = ()  # the training rows', where a column named them


def block_name(codec: Codec, block: Layout, name: str) -> str:
    """The name of a block's variable or axis; the built-in model's one block adds no prefix."""
    return name if codec.model is not None else f"{block.name}_{name}"


def pooled(draws: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """Arrays (chain, draw, ...) as (draw, ...)."""
    arrays = {name: np.asarray(value) for name, value in draws.items()}
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in arrays.items()}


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


def variable_name(codec: Codec) -> str:
    """The target's name, changed only where netCDF or ArviZ's axes would refuse it."""
    name = "y" if codec.target.parts else codec.target.name.replace("/", "_")
    return f"{name}_" if name in (*SAMPLE, "row", "sample", ".", "") else name


def row_labels(index: pd.Index) -> np.ndarray:
    if index.is_unique and index.dtype.kind in "iu":
        return index.to_numpy(int)
    as_text = pd.Index([str(label) for label in index])
    return as_text.to_numpy(str) if as_text.is_unique else np.arange(len(index))


def dims_of(program: Program, codec: Codec, labels: Labels) -> dict[str, Sequence[str]]:
    """The names of each variable's own axes."""
    dims = {**labels.dims, "prediction": ["probe_row"]}
    for block in program.blocks:
        dims[block_name(codec, block, "importance")] = [block_name(codec, block, "input")]
    if codec.target.parts:
        dims |= dict.fromkeys(("y", "sigma", "df"), ["target"])
        dims["prediction"] = ["probe_row", "target"]
    return dims


def labelled(
    groups: Mapping[str, xr.Dataset], program: Program, codec: Codec, labels: Labels, rows: Any
) -> dict[str, xr.Dataset]:
    """The groups with their coordinates; `rows` labels the rows that they hold."""
    coords = {**labels.coords, "row": rows}
    if codec.target.parts:
        coords["target"] = list(codec.target.labels)
    for block in program.blocks:
        coords[block_name(codec, block, "input")] = list(block.inputs)
    result = {}
    for title, group in groups.items():
        numbered = {dim: np.arange(group.sizes[dim]) for dim in SAMPLE if dim in group.dims}
        named = {dim: values for dim, values in coords.items() if dim in group.dims}
        result[title] = group.assign_coords(numbered | named).assign_attrs(
            inference_library="numpyro", modeling_interface="pp-stonet"
        )
    return result
