"""What a term must tell the NumPyro model: how to sample it. `terms/` adds the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from pp_stonet.runtime.rows import Rows, Values

# The parameter that a model's first formula is for, whatever the family's link.
MEAN = "mean"
# From a batch of rows to a term's value (row, ...), or None for 0. It may sample row latents.
AtRows = Callable[[Rows], Any]


def prefix_of(parameter: str) -> str:
    """How the names of a parameter's sites and results begin."""
    return "" if parameter == MEAN else f"{parameter}_"


class Slot(NamedTuple):
    """Where a term's value goes."""

    prefix: str  # for the names of its sites
    shape: tuple[int, ...]  # of one row's value: (), or (output,) for classes and several targets
    column: int | None  # for `linear.announce`
    followers: tuple["Slot", ...] = ()
    numbers: Any = None  # the term's own
    widening: Any = 1.0  # of the scales of its default priors, as in `widening.py`


@dataclass(frozen=True, kw_only=True)
class Summand(ABC):
    """One summand of a parameter's linear predictor.

    Equal summands share compiled code. So a field that `sample` does not read, such as a label,
    is declared with `compare=False`, and the others must be hashable.
    """

    # Whether it is linear in its sites. Among classes it then leaves the first one's logit alone.
    linear: ClassVar[bool] = True
    # Whether its value is on the standardised scale, or else in the units of the predictor itself.
    standardised: ClassVar[bool] = True

    parameter: str = MEAN
    # Further parameters that it adds to. Its value then has a last axis: `parameter`, and these.
    followers: tuple[str, ...] = ()

    @abstractmethod
    def sample(self, slot: Slot) -> AtRows:
        """Sample its global sites."""

    @property
    def blocks(self) -> tuple[str, ...]:
        """The names of the StoNets that it calls."""
        return ()

    def widened(self) -> Self:
        """The summand that multiplies its default priors' scales by the slot's `widening`."""
        return self

    @property
    def widening_priors(self) -> int:
        """How many numbers have such priors."""
        return 0

    @property
    def numbers(self) -> Any:
        """Arrays that compiled code takes as data, and hands back in the slot and the rows."""
        return None

    def without_numbers(self) -> Self:
        """The summand that is compiled. It differs if a compared field holds some `numbers`."""
        return self

    def true_rows(self, rows: Rows) -> Values:
        """The entries that it samples, and that every term reads in place of the given ones."""
        return {}
