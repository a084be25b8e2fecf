"""The prior of a block that is monotone in some inputs, by the signs of its weights.

A weight out of a monotone input has that input's sign, and every weight out of a unit is positive
(Zhang and Zhang, 1999). Tanh is odd, so a free input can still have any effect. As in `shares.py`,

    w[i, j] = tau s[i] g(u),    u ~ SoftLaplace(0, 1),

where g is linear for a free input. From a monotone input to a hidden unit, g(u) = u^2, so that some
units ignore the input, some are nearly linear in it and some are steps. Otherwise g is a softplus.
Positive weights do not cancel, so that of a unit is shifted, to leave many of them near 0.

A unit's bias grows with the norm of its weights, so that a steep unit can lie anywhere in the data.
The levels of an ordered factor add up their weights. Trainers move the weights themselves, within
their signs, under the hierarchical prior's penalty.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.holding import Holding
from pp_stonet.model.priors.base import (
    first_input_scales,
    input_scale,
    mean_sizes,
    sample_standard,
    usual_scale,
)
from pp_stonet.model.priors.hierarchical import Hierarchical
from pp_stonet.model.shape import Path, Shape
from pp_stonet.model.shared_scales import SharedScales
from pp_stonet.model.sites import tag
from pp_stonet.runtime.rows import Values

# The median of tau, and the standard deviation of its logarithm. The median is in units of
# 1 / sqrt(sources) for the inputs, and of 1 / sources for a layer.
_FIRST, _LINEAR, _INNER, _OUTPUT = (1.0, 0.7), (0.1, 1.2), (32.0, 0.7), (8.0, 0.7)
_SHIFT, _BIAS = 0.4, 1.7
_FREE = 0.6  # a free input's first weights are smaller by this factor, as under "shares"
_LEAST_START = 0.02  # of g, for weights that training set to 0


class Monotone(Hierarchical):
    stiff = True

    def sample_with(self, block: Shape, biases: Sequence[Array]) -> tuple[Values, Sequence[Array]]:
        with (trainer := Holding()):
            weights = self.sample(block)
        if trainer.any:
            return weights, biases
        hidden = zip(biases[:-1], block.paths, strict=False)
        return weights, [*(b * _reach(weights[path.weight]) for b, path in hidden), biases[-1]]

    def sample(self, block: Shape) -> Values:
        name, weights = input_scale(block), {}
        with (trainer := Holding()):
            s = numpyro.sample(name, SharedScales(len(block.inputs)), infer=tag("scale", 1.0))
        for path in block.paths:
            by_layer = dist.LogNormal(*_log_scale(block, path))
            tau = numpyro.sample(path.layer_scale, by_layer, infer=tag("scale", 1.0))
            u = sample_standard(path, dist.SoftLaplace, name if path.from_inputs else None)
            weight = tau * (u if trainer.any else _signed(block, path, u))
            if path.from_inputs:
                weight = _over_levels(block, s[np.array(block.owner), None] * weight)
            weights[path.weight] = weight
        return weights

    def feasible(self, block: Shape, values: Values) -> Values:
        each = ((path.weight, _signs(block, path)) for path in block.paths)
        return {site: jnp.where(signs * values[site] < 0, 0, values[site]) for site, signs in each}

    def repays_patience(self, block: Shape) -> bool:
        return True

    def is_linear(self, block: Shape) -> bool:
        return False

    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        s = first_input_scales({x: mean_sizes(x, values[x.weight]) for x in block.paths})
        s /= np.sqrt(np.mean(s**2))
        found = {input_scale(block): np.log(s)}
        for layer, path in enumerate(block.paths, 1):
            found[path.layer_scale] = np.array(_log_scale(block, path)[0])
            g = values[path.weight] / np.exp(found[path.layer_scale])
            g = g / s[np.array(block.owner), None] if path.from_inputs else g
            found[path.weight] = _standard(block, path, g)
            if layer <= block.depth:
                found[block.bias(layer)] = values[block.bias(layer)] / _reach(values[path.weight])
        return found


def _signs(block: Shape, path: Path) -> np.ndarray:
    """(source, 1)."""
    return np.array(block.signs if path.from_inputs else [1] * len(path.owner))[:, None]


def _signed(block: Shape, path: Path, u: Array) -> Array:
    """g(u), with its sign."""
    signs = _signs(block, path)
    if block.is_first(path):
        return jnp.where(signs == 0, _FREE * u, signs * u**2)
    size = jax.nn.softplus(2 * (u - _SHIFT * (not path.from_inputs))) / 2
    return jnp.where(signs == 0, u, signs * size)


def _standard(block: Shape, path: Path, g: np.ndarray) -> np.ndarray:
    """The inverse of `_signed`."""
    is_free, size = _signs(block, path) == 0, np.maximum(abs(g), _LEAST_START)
    if block.is_first(path):
        return np.where(is_free, g / _FREE, np.sqrt(size))
    u = _SHIFT * (not path.from_inputs) + size + np.log(-np.expm1(-2 * size)) / 2
    return np.where(is_free, g, u)


def _reach(weight: Any) -> Any:
    return _BIAS * (1 + (weight**2).sum(axis=0)) ** 0.5


def _over_levels(block: Shape, steps: Array) -> Array:
    """Each column's weight is its own step, and those of a monotone input's earlier columns."""
    for owner in set(np.array(block.owner)[np.flatnonzero(block.signs)].tolist()):
        own = np.flatnonzero(np.equal(block.owner, owner) & np.not_equal(block.signs, 0))
        if len(own) > 1:
            steps = steps.at[own].set(jnp.cumsum(steps[own], axis=0))
    return steps


def _log_scale(block: Shape, path: Path) -> tuple[float, float]:
    """The mean and the standard deviation of log tau."""
    if path.from_inputs:
        median, spread = _FIRST if block.is_first(path) or not block.hidden else _LINEAR
        return math.log(median * usual_scale(path)), spread
    median, spread = _INNER if path.source < block.depth else _OUTPUT
    return math.log(median / len(path.owner)), spread
