"""A known part of each row's linear predictor."""

from collections.abc import Mapping
from typing import Any

from pp_stonet.model.terms.base import AtRows, Term


class Offset(Term):
    standardised = False

    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        return lambda X: given[self.name]
