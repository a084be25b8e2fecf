"""Automatic relevance determination: smooth Laplace weights, with a scale for each input.

From input i to unit j, and with s = 1 between later layers,

    w[i, j] = tau s[i] u,    u ~ SoftLaplace(0, 1),    s[i] ~ HalfCauchy(1).

The density of u, 1 / (pi cosh u), has the Laplace's tails without its kink, which would shorten
HMC's steps. In the first hidden layer u is sharpened as in the hierarchical prior, so that a unit
can read few inputs. Training uses that prior's penalty.

Each matrix has its own tau ~ HalfNormal(1 / sqrt(sources)), except between hidden layers. There tau
is log-normal around that scale: the layers before and after can already make the network linear or
flat, and a third way to do so is a funnel.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pp_stonet.model.priors.base import (
    first_input_scales,
    input_scale,
    mean_sizes,
    sample_standard,
    usual_scale,
)
from pp_stonet.model.priors.hierarchical import (
    Hierarchical,
    sample_sparsity,
    sharpen,
    sparsity_start,
    unsharpen,
)
from pp_stonet.model.shape import Path, Shape
from pp_stonet.model.sites import tag
from pp_stonet.runtime.rows import Values

_INNER_SPREAD = 0.4  # of log tau, between hidden layers


class RelevanceDetermination(Hierarchical):
    def sample(self, block: Shape) -> Values:
        by_input = dist.HalfCauchy(jnp.ones(len(block.inputs))).to_event(1)
        s = numpyro.sample(input_scale(block), by_input, infer=tag("scale", 1.0))
        s = s if len(block.owner) == len(s) else s[np.array(block.owner)]
        weights = {}
        for path in block.paths:
            by_layer: dist.Distribution = dist.HalfNormal(usual_scale(path))
            if _is_inner(block, path):
                by_layer = dist.LogNormal(np.log(usual_scale(path)), _INNER_SPREAD)
            tau = numpyro.sample(path.layer_scale, by_layer, infer=tag("scale", 1.0))
            scale, name = (
                (tau * s[:, None], input_scale(block)) if path.from_inputs else (tau, None)
            )
            u = sample_standard(path, dist.SoftLaplace, name)
            sharp = _is_sharpened(block, path)
            weights[path.weight] = scale * (sharpen(u, sample_sparsity(block)) if sharp else u)
        return weights

    def is_linear(self, block: Shape) -> bool:
        return True

    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        sizes = {path: mean_sizes(path, values[path.weight]) for path in block.paths}
        s = first_input_scales(sizes)
        found = {input_scale(block): np.log(s)} | sparsity_start(block)
        for path, (_, estimated) in sizes.items():
            # A pruned layer's own size would be far out in the log-normal's tail.
            tau = usual_scale(path) if _is_inner(block, path) else estimated
            scale = tau * s[np.array(path.owner), None] if path.from_inputs else tau
            u = values[path.weight] / scale
            found[path.layer_scale] = np.log(tau)
            found[path.weight] = unsharpen(u) if _is_sharpened(block, path) else u
        return found


def _is_inner(block: Shape, path: Path) -> bool:
    return 0 < path.source < block.depth


def _is_sharpened(block: Shape, path: Path) -> bool:
    return bool(block.hidden) and path == block.paths[0]
