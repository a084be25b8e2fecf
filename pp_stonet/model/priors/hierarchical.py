"""Laplace weights with a scale for each input and unit. From source i to unit j,

    w[i, j] = tau s[i] ((1 - k) u + k u^3 / 6),    u ~ Laplace(0, 1),    s[i] ~ HalfCauchy(1).

The mean size is the same at any k ~ Uniform(0, 1), but near 1 a few weights carry all of it. With
no hidden layer k is 0. The joint mode of weights and scales is degenerate, so training uses a
concave penalty like the one that integrating the scales out leaves, by reweighted l1:

    sum log(1 + |w| / c)  +  sum over inputs of log(1 + ||w_input||_2 / c),    c = 0.1.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.priors.base import (
    LEAST_SCALE,
    Prior,
    input_scale,
    jittered,
    mean_sizes,
    sample_layer_scale,
    sample_standard,
)
from pp_stonet.model.shape import Path, Shape
from pp_stonet.model.sites import tag
from pp_stonet.runtime.rows import Values

_C = 0.1
# The last steps keep the zeros and ease the penalty on the rest, as in the relaxed Lasso. A lambda
# strong enough to drop false inputs then leaves true ones unshrunk.
_RELAXED_SHARE = 0.1
_FIRST_SPARSITY = 0.7


class Hierarchical(Prior):
    steepness = 5.0

    def sample(self, block: Shape) -> Values:
        weights, scales = {}, {}
        if block.hidden:
            k = sample_sparsity(block)
        for path in block.paths:
            tau, sources = sample_layer_scale(path), max(path.owner) + 1
            if (name := source_scale(block, path)) not in scales:
                prior = dist.HalfCauchy(jnp.ones(sources)).to_event(1)
                scales[name] = numpyro.sample(name, prior, infer=tag("scale", 1.0))
            s = scales[name] if len(path.owner) == sources else scales[name][np.array(path.owner)]
            scale, u = tau * s[:, None], sample_standard(path, by_source=name)
            weights[path.weight] = scale * (sharpen(u, k) if block.hidden else u)
        return weights

    def is_linear(self, block: Shape) -> bool:
        return not block.hidden

    def penalty(self, block: Shape, values: Values) -> Array:
        sizes = [*(jnp.abs(values[p.weight]) for p in block.paths), _input_norms(block, values)]
        return sum((jnp.log1p(size / _C).sum() for size in sizes), jnp.zeros(()))

    def l1_weights(self, block: Shape, values: Values, relaxed: Any) -> Values:
        by_input, found = 1 / (_input_norms(block, values) + _C), {}
        for path in block.paths:
            own = 1 / (jnp.abs(values[path.weight]) + _C)
            if path.from_inputs:
                own += by_input[np.array(block.owner), None]
            eased = jnp.where(values[path.weight] == 0, jnp.inf, _RELAXED_SHARE)
            found[path.weight] = own * jnp.where(relaxed, eased, 1.0)
        return found

    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        taus, scales = {}, dict[str, Any]()
        for path in block.paths:
            size, taus[path] = mean_sizes(path, values[path.weight])
            name = source_scale(block, path)
            scales[name] = np.maximum(scales.get(name, LEAST_SCALE), size / taus[path])
        found = {name: np.log(s) for name, s in scales.items()} | sparsity_start(block)
        for path, tau in taus.items():
            s = scales[source_scale(block, path)][np.array(path.owner), None]
            u = values[path.weight] / (tau * s)
            found[path.layer_scale] = np.log(tau)
            found[path.weight] = jittered(unsharpen(u) if block.hidden else u, rng)
        return found


def sample_sparsity(block: Shape) -> Array:
    return numpyro.sample(_sparsity(block), dist.Uniform(0.0, 1.0), infer=tag("scale", 0.0))


def sparsity_start(block: Shape) -> Values:
    """The unconstrained first value of k, at which `unsharpen` works by default."""
    first = np.log(_FIRST_SPARSITY / (1 - _FIRST_SPARSITY))
    return {_sparsity(block): first} if block.hidden else {}


def sharpen(u: Array, sparsity: Array | float) -> Array:
    return u * (1 - sparsity + sparsity / 6 * u * u)


def unsharpen(value: np.ndarray, sparsity: float = _FIRST_SPARSITY) -> np.ndarray:
    """The inverse of `sharpen`, for a sparsity between 0 and 1: a depressed cubic's one root."""
    radius = np.sqrt(2 * (1 - sparsity) / sparsity)
    return 2 * radius * np.sinh(np.arcsinh(3 * value / (sparsity * radius**3)) / 3)


def _sparsity(block: Shape) -> str:
    return f"{block.name}_sparsity"


def source_scale(block: Shape, path: Path) -> str:
    return f"{block.name}_unit_scale{path.source}" if path.source else input_scale(block)


def _input_norms(block: Shape, values: Values) -> Array:
    squares = sum((values[p.weight] ** 2).sum(axis=1) for p in block.paths if p.from_inputs)
    return jnp.sqrt(jax.ops.segment_sum(squares, np.array(block.owner), len(block.inputs)))
