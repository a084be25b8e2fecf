"""Turn a sparse estimate into a chain's first state."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from pp_stonet.model.compiled import compiled
from pp_stonet.model.layout import Layout, Path
from pp_stonet.model.priors import unsharpen
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import count_rows, take

# A pruned input or unit starts at this scale: too small to change the fit, yet quick to revive.
_LEAST_SCALE = 0.1
_JITTER = 0.3
_SPARSITY = 0.7


def chain_start(
    program: Program, estimate: Mapping[str, np.ndarray], rows: Rows, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Unconstrained values of every site that chains sample.

    The trainer holds a block's scales at 1, so its Laplace sites are the weights themselves.
    Here the scales take the weights' size, and the network stays nearly the same function.
    A user's own scales start afresh, at 1: their joint mode with the effects they scale is 0.
    """
    held = _held_values(program, dict(estimate), take(rows, slice(1)))
    values = {name: np.array(value, float) for name, value in {**estimate, **held}.items()}
    for site in program.global_sites:
        if site.role is None and site.positive:
            values[site.name] = np.zeros(site.shape)
    for block in program.blocks:
        _split_weights(block, values, rng)
    for site in program.live_sites:
        values[site.name] = rng.standard_normal((count_rows(rows), *site.shape))
    return {name: np.asarray(value, jnp.result_type(float)) for name, value in values.items()}


@compiled(static=1)
def _held_values(program: Program, estimate: Values, row: Rows) -> Values:
    """The unconstrained form of the values at which the trainer held sites."""
    held = tuple(site for site in program.global_sites if site.name not in estimate)
    return program.unconstrained(estimate, row, held, draw=program.live_sites)


def _split_weights(block: Layout, values: dict[str, np.ndarray], rng: np.random.Generator) -> None:
    layer_scales: dict[Path, float] = {}
    source_scales: dict[str, np.ndarray] = {}
    for path in block.paths:
        owner = np.array(path.owner)
        size = np.bincount(owner, np.abs(values[path.weight]).mean(axis=1)) / np.bincount(owner)
        layer_scales[path] = max(size.mean(), _LEAST_SCALE / len(size))
        if path.source_scale is not None:
            so_far = source_scales.get(path.source_scale, _LEAST_SCALE)
            source_scales[path.source_scale] = np.maximum(so_far, size / layer_scales[path])
    if block.sparsity:
        values[block.sparsity] = np.log(_SPARSITY / (1 - _SPARSITY))
    for path, scale in layer_scales.items():
        values[path.layer_scale] = np.log(scale)
        if path.source_scale is not None:
            values[path.source_scale] = np.log(source_scales[path.source_scale])
            scale = scale * source_scales[path.source_scale][np.array(path.owner), None]
        u = values[path.weight] / scale
        moved = unsharpen(u, _SPARSITY) if block.sparsity else u
        values[path.weight] = np.where(u == 0, rng.laplace(0, _JITTER, u.shape), moved)
