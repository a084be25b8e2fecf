"""What a term of the built-in model is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from jax import Array

from pp_stonet import registry

# From the rows' inputs (row, column) to the term's value (row, ...). It may sample row latents.
AtRows = Callable[[Array], Any]


class Term(registry.Registered, ABC):
    """A summand of the linear predictor. The model has it if it gets an argument of its name."""

    # Whether it is in the units of the block's output, or else in those of the predictor itself.
    standardised = True

    @abstractmethod
    def sample(self, given: Any, shape: tuple[int, ...]) -> AtRows:
        """Sample the term's global sites, for its argument and the shape of one row's output."""
