"""A known part of each row's linear predictor."""

from jax import Array

from pp_stonet.model.terms.base import AtRows, Term


class Offset(Term):
    standardised = False

    def sample(self, given: Array, shape: tuple[int, ...]) -> AtRows:
        return lambda X: given
