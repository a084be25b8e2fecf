"""The Bayesian Lasso: w = tau u, with u ~ Laplace(0, 1). Its penalty is sum |w|."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.priors.base import (
    Prior,
    jittered,
    mean_sizes,
    sample_layer_scale,
    sample_standard,
)
from pp_stonet.model.shape import Shape
from pp_stonet.runtime.rows import Values


class Laplace(Prior):
    def sample(self, block: Shape) -> Values:
        return {p.weight: sample_layer_scale(p) * sample_standard(p) for p in block.paths}

    def is_linear(self, block: Shape) -> bool:
        return True

    def penalty(self, block: Shape, values: Values) -> Array:
        return sum((jnp.abs(values[path.weight]).sum() for path in block.paths), jnp.zeros(()))

    def l1_weights(self, block: Shape, values: Values, relaxed: Any) -> Values:
        return {path.weight: jnp.ones_like(values[path.weight]) for path in block.paths}

    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        found = {}
        for path in block.paths:
            scale = mean_sizes(path, values[path.weight])[1]
            found[path.layer_scale] = np.log(scale)
            found[path.weight] = jittered(values[path.weight] / scale, rng)
        return found
