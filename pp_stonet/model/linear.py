"""How a model tells effect handlers which of its sites enter the predictor linearly.

Exact HMC then all but integrates those sites out. The messages have no name, so NumPyro's own
handlers pass over them.
"""

from typing import NamedTuple

from jax import Array
from numpyro.primitives import apply_stack

LINEAR, TOTAL = "linear summand", "sum of summands"


class Linear(NamedTuple):
    """The summand `design @ site`, or with groups the sum over k of `design * site[group]`.

    The site's prior has location 0 and scale 1.
    """

    site: str
    design: Array  # (row, k)
    group: Array | None = None  # (row,)
    # The column of the total that it adds to. HMC leaves a summand of no column as it is.
    output: int | None = 0
    prefix: str = ""  # of the parameter that it adds to, which is empty for the mean


class Total(NamedTuple):
    value: Array  # (row, column)
    holds_first_block: bool  # whether its first columns hold the outputs of the first block


def announce(part: Linear) -> None:
    apply_stack({"type": LINEAR, "value": part})


def total(value: Array, *, holds_first_block: bool) -> Array:
    """Mark the sums (row, column) that hold the announced summands."""
    return apply_stack({"type": TOTAL, "value": Total(value, holds_first_block)})["value"].value
