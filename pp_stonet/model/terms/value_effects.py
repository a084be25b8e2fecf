"""Random effects for the exact values of numeric inputs, as in fits of format 1.

A new fit has them in place of embeddings only if its prior names their sites."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.embedding import SPARE, positions
from pp_stonet.model.sites import tag
from pp_stonet.model.terms.base import AtRows, Term

# For each column that gets effects: its position, and its distinct encoded values, rising.
Repeated = tuple[tuple[int, np.ndarray], ...]

EFFECTS = "value_effect"


class ValueEffects(Term):
    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        repeated: Repeated = given[self.name]
        starts = np.cumsum([0, *(len(values) + SPARE for _, values in repeated)])
        prior = dist.HalfCauchy(0.05).expand((len(repeated),)).to_event()
        scale = numpyro.sample("value_scale", prior, infer=tag("parameter", 0.05))
        unit = dist.Normal(0.0, 1.0).expand((int(starts[-1]), *shape)).to_event()
        effect = numpyro.sample(EFFECTS, unit, infer=tag("effect", 0.0))

        def total(X: Array) -> Array:
            columns, values = zip(*repeated, strict=True)
            at = positions(values, X[:, np.array(columns)])
            terms = [scale[k] * effect[starts[k] + at[:, k]] for k in range(len(columns))]
            return sum(terms[1:], terms[0])

        return total
