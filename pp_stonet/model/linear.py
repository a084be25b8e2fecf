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
    output: int = 0  # the column of the total that it adds to


def announce(part: Linear) -> None:
    apply_stack({"type": LINEAR, "value": part})


def total(value: Array) -> Array:
    """Mark the sums (row, output) that hold the announced summands and the blocks' outputs."""
    return apply_stack({"type": TOTAL, "value": value})["value"]
