"""A normal term for new rows, of which the training rows say nothing.

Each row's standard deviation comes from `intervals/extrapolation.py`, and is 0 for training rows.
It multiplies a Gaussian process of variance 1: a random slope along the row's direction. So within
a draw, equal rows get equal values, and rows that are far in other directions get others.
"""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.layout import tag
from pp_stonet.model.terms.base import AtRows, Term


class Extrapolation(Term):
    def is_in(self, given: Mapping[str, Any]) -> bool:
        return self.name in given or "far_columns" in given

    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        size, standard = given.get(self.name), dist.Normal(0.0, 1.0)
        if "far_columns" not in given:  # the model of format 1, with a variable for each row
            unit = standard.expand((len(given[self.name]), *shape)).to_event(len(shape))
            return lambda X: (size * numpyro.sample("extrapolation_z", unit).T).T
        unit = standard.expand((given["far_columns"] + 1, *shape)).to_event()
        slope = numpyro.sample("extrapolation_slope", unit, infer=tag("effect", 0.0))

        def at_rows(X: Array) -> Any:
            if size is None:
                return 0.0
            length = jnp.sqrt(1 + (X**2).sum(axis=1))
            return (size / length * (X @ slope[1:] + slope[:1]).T).T

        return at_rows
