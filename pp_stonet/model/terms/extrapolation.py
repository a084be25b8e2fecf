"""A normal term for a new row, of which the training rows say nothing.

Its argument is each row's standard deviation, from `intervals/extrapolation.py`.
"""

import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.terms.base import AtRows, Term


class Extrapolation(Term):
    def sample(self, given: Array, shape: tuple[int, ...]) -> AtRows:
        unit = dist.Normal(0.0, 1.0).expand((len(given), *shape)).to_event(len(shape))
        return lambda X: (given * numpyro.sample("extrapolation_z", unit).T).T
