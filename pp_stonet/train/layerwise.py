"""Shared by the trainers that treat each layer as a regression of its own."""

from collections.abc import Mapping, Sequence
from numbers import Real

import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet import checks
from pp_stonet.model.layout import Layout
from pp_stonet.runtime.rows import Values

ByLayer = float | Sequence[float]


def checked(name: str, value: ByLayer | None) -> ByLayer | None:
    """A setting for each layer, as a positive number or a tuple of them."""
    if value is None or isinstance(value, Real | float | str):
        return None if value is None else checks.number(name, value)
    return tuple(checks.number(f"each value in {name}", item) for item in value)


def by_layer(name: str, value: ByLayer, count: int, layers: str) -> np.ndarray:
    """A setting's value for each of `count` layers, which `layers` describes."""
    if isinstance(value, Sequence) and len(value) != count:
        raise ValueError(
            f"{name} has {len(value)} values, but the network has {count} {layers}. "
            "Give one for each, from the first layer on."
        )
    return np.broadcast_to(np.asarray(value, float), count)


def stacked(block: Layout, layer: int, by_site: Mapping[str, Array]) -> Array:
    """The arrays of the paths into a layer as one (source, unit), in the order of its design."""
    return jnp.vstack([by_site[path.weight] for path in block.into(layer)])


def as_sites(block: Layout, layer: int, weight: Array, bias: Array) -> Values:
    """A layer's weights as the values of its sites, whose scales the trainer holds at 1."""
    paths = block.into(layer)
    parts = jnp.split(weight, np.cumsum([len(path.owner) for path in paths])[:-1])
    return {path.weight: part for path, part in zip(paths, parts, strict=True)} | {
        block.bias(layer): bias
    }
