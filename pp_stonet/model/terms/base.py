"""What a term of the built-in model is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from jax import Array

from pp_stonet import registry

# From the rows' inputs (row, column) to the term's value (row, ...). It may sample row latents.
AtRows = Callable[[Array], Any]

# The argument that holds the linear terms of a two-part family's second predictor, and the prefix
# of their sites. Those terms get it as `given["prefix"]`.
PSI_TERMS, PSI = "psi_terms", "psi_"


class Term(registry.Registered, ABC):
    """A summand of the linear predictor. The model has it if it gets an argument of its name."""

    # Whether it is in the units of the block's output, or else in those of the predictor itself.
    standardised = True
    linear = False  # whether it announces its sites, and feeds only the family's `linear_outputs`

    def is_in(self, given: Mapping[str, Any]) -> bool:
        return self.name in given

    @abstractmethod
    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        """Sample its global sites, given all terms' arguments and the shape of a row's output."""
