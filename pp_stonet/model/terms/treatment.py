"""A treatment and its propensity, each under a weak normal prior that no trainer thresholds.

A sparse prior shrinks a confounder's effect, and the treatment takes up what is lost. With the
propensity as a regressor, that bias is only the product of the errors of the two models (Robinson,
1988; Hahn, Murray and Carvalho, 2020).
"""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.layout import tag
from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.terms.base import AtRows, Term
from pp_stonet.runtime.rows import TREATMENT

SITE = "treatment_coefficients"
# The prior's scale, in units of the block's output for a standard deviation of the treatment.
WEAK = 2.5


class Treatment(Term):
    """Its argument is the number of the rows' columns."""

    linear = True

    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        prefix = given.get("prefix", "")
        prior = dist.Normal(0.0, 1.0).expand((given[self.name], *shape)).to_event()
        z = numpyro.sample(prefix + SITE, prior, infer=tag("parameter"))

        def at_rows(X: Array) -> Array:
            design = WEAK * jnp.asarray(given[TREATMENT])
            if not shape:
                announce(Linear(prefix + SITE, design, None, len(prefix) > 0))
            return design @ z

        return at_rows
