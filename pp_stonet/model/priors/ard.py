"""Automatic relevance determination: smooth Laplace weights, with a scale for each input.

From input i to unit j, and with s = 1 between later layers,

    w[i, j] = tau s[i] u,    u ~ SoftLaplace(0, 1),    s[i] ~ HalfCauchy(1),

and each matrix has its own tau ~ HalfNormal(1 / sqrt(sources)). The density of u, 1 / (pi cosh u),
has the Laplace's tails without its kink, which would shorten HMC's steps. Training uses the
hierarchical prior's penalty.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pp_stonet.model.layout import Layout, tag
from pp_stonet.model.priors.base import LEAST_SCALE, mean_sizes, sample_standard
from pp_stonet.model.priors.hierarchical import Hierarchical
from pp_stonet.runtime.rows import Values


class RelevanceDetermination(Hierarchical):
    def sample(self, block: Layout) -> Values:
        by_input = dist.HalfCauchy(jnp.ones(len(block.inputs))).to_event(1)
        s = numpyro.sample(_input_scale(block), by_input, infer=tag("scale", 1.0))
        s = s if len(block.owner) == len(s) else s[np.array(block.owner)]
        weights = {}
        for path in block.paths:
            by_layer = dist.HalfNormal((max(path.owner) + 1) ** -0.5)
            tau = numpyro.sample(path.layer_scale, by_layer, infer=tag("scale", 1.0))
            scale, name = (
                (tau * s[:, None], _input_scale(block)) if path.from_inputs else (tau, None)
            )
            weights[path.weight] = scale * sample_standard(path, dist.SoftLaplace, name)
        return weights

    def is_linear(self, block: Layout) -> bool:
        return True

    def start(self, block: Layout, values: Values, rng: np.random.Generator) -> Values:
        sizes = {path: mean_sizes(path, values[path.weight]) for path in block.paths}
        shares = [size / tau for path, (size, tau) in sizes.items() if path.from_inputs]
        s = np.maximum(np.max(shares, axis=0), LEAST_SCALE)
        found = {_input_scale(block): np.log(s)}
        for path, (_, tau) in sizes.items():
            scale = tau * s[np.array(path.owner), None] if path.from_inputs else tau
            found[path.layer_scale], found[path.weight] = np.log(tau), values[path.weight] / scale
        return found


def _input_scale(block: Layout) -> str:
    return f"{block.name}_input_scale"
