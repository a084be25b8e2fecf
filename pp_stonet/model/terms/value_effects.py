"""Random effects for the exact values of numeric inputs.

An input that keeps returning to the same values, such as a machine's setting or a price, can mark
rows that share more than its size says. Trees find that, and smooth units cannot. So each value
gets an effect, under a scale that shrinks to nothing where there is none. Trainers leave
the effects at 0.
"""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.layout import tag
from pp_stonet.model.terms.base import AtRows, Term

# For each column that gets effects: its position, and its distinct encoded values, rising.
Repeated = tuple[tuple[int, np.ndarray], ...]

# New values share this many further effects, which no training row informs.
_SPARE = 64
EFFECTS = "value_effect"


class ValueEffects(Term):
    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        repeated: Repeated = given[self.name]
        starts = np.cumsum([0, *(len(values) + _SPARE for _, values in repeated)])
        prior = dist.HalfCauchy(0.05).expand((len(repeated),)).to_event()
        scale = numpyro.sample("value_scale", prior, infer=tag("parameter", 0.05))
        unit = dist.Normal(0.0, 1.0).expand((int(starts[-1]), *shape)).to_event()
        effect = numpyro.sample(EFFECTS, unit, infer=tag("effect", 0.0))

        def total(X: Array) -> Array:
            terms = []
            for k, (column, values) in enumerate(repeated):
                known, x = jnp.asarray(values), X[:, column]
                at = jnp.minimum(jnp.searchsorted(known, x, method="scan_unrolled"), len(known) - 1)
                at = jnp.where(known[at] == x, at, len(known) + at % _SPARE)
                terms.append(scale[k] * effect[starts[k] + at])
            return sum(terms[1:], terms[0])

        return total
