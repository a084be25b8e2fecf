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

from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.sites import tag
from pp_stonet.model.terms.base import AtRows, Term
from pp_stonet.runtime.rows import TREATMENT

# Each site, and where trainers hold it. Beside the propensity they would drop the confounders, and
# chains are slow to find what their start lacks.
SITES = {"treatment_coefficients": None, "propensity_coefficients": 0.0}
# The prior's scale, in units of the block's output for a standard deviation of the treatment.
WEAK = 2.5


class Treatment(Term):
    """Its argument is the number of the rows' columns for each site."""

    linear = True

    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        prefix, found = given.get("prefix", ""), {}
        for (site, hold), count in zip(SITES.items(), given[self.name], strict=True):
            if count:
                prior = dist.Normal(0.0, 1.0).expand((count, *shape)).to_event()
                infer = tag("parameter", hold)
                found[prefix + site] = numpyro.sample(prefix + site, prior, infer=infer)

        def at_rows(X: Array) -> Array:
            design, start = WEAK * jnp.asarray(given[TREATMENT]), 0
            for site, z in () if shape else found.items():
                announce(Linear(site, design[:, start : start + len(z)], None, len(prefix) > 0))
                start += len(z)
            return design @ jnp.concatenate(list(found.values()))

        return at_rows
