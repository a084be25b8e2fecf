"""Ordinary coefficients, on the columns of a design matrix. No trainer thresholds them."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.sites import tag
from pp_stonet.model.terms.base import AtRows, Term
from pp_stonet.model.user_priors import Named, distribution
from pp_stonet.runtime.rows import DESIGN

VALUES = "standard_coefficients"


class Coefficients(Term):
    """Its argument is each column's prior, of a kind that has a location and a scale."""

    linear = True

    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        priors: tuple[Named, ...] = given[self.name]
        prefix = given.get("prefix", "")
        loc, scale = (np.array([dict(x)[key] for _, x in priors]) for key in ("loc", "scale"))
        by_kind: dict[Named, list[int]] = {}
        for column, (kind, arguments) in enumerate(priors):
            standard = dict(arguments) | {"loc": 0.0, "scale": 1.0}
            by_kind.setdefault((kind, tuple(standard.items())), []).append(column)
        sites = {f"{prefix}{self.name}_{k}": pair for k, pair in enumerate(by_kind.items())}
        z = jnp.zeros((len(priors), *shape))
        for site, (prior, columns) in sites.items():
            fn = distribution(prior).expand((len(columns), *shape)).to_event()
            z = z.at[np.array(columns)].set(numpyro.sample(site, fn, infer=tag("coefficient")))
        wide = (slice(None), *[None] * len(shape))
        values = numpyro.deterministic(prefix + VALUES, loc[wide] + scale[wide] * z)

        def at_rows(X: Array) -> Array:
            design = jnp.asarray(given[DESIGN])
            for site, (_, columns) in () if shape else sites.items():
                own = design[:, np.array(columns)] * scale[None, columns]
                announce(Linear(site, own, None, len(prefix) > 0))
            return design @ values

        return at_rows
