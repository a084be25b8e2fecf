"""A normal term for new rows, of which the training rows say nothing.

Each row's standard deviation comes from `intervals/extrapolation.py`, and is 0 for training rows.
It multiplies a Gaussian process of variance 1: a random slope along the row's direction. So within
a draw, equal rows get equal values, and rows that are far in other directions get others.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from pp_stonet.model.program import key_of_draw
from pp_stonet.model.terms.base import AtRows, Term

_STREAM = 1


class Extrapolation(Term):
    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        size = given[self.name]
        if "far_columns" not in given:  # the model of format 1, with a variable for each row
            unit = dist.Normal(0.0, 1.0).expand((len(size), *shape)).to_event(len(shape))
            return lambda X: (size * numpyro.sample("extrapolation_z", unit).T).T
        slope = jax.random.normal(key_of_draw(_STREAM), (given["far_columns"] + 1, *shape))
        return lambda X: (size / jnp.sqrt(1 + (X**2).sum(axis=1)) * (X @ slope[1:] + slope[:1]).T).T
