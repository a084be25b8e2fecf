"""The tags by which a model tells our algorithms the role of each sample site."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from jax.typing import ArrayLike


class Factor(NamedTuple):
    """A positive site that multiplies a standardised one."""

    site: str
    entry: tuple[int, ...] | None = None  # for each index of the first axis; else it broadcasts


class Information(NamedTuple):
    """A bound on the Fisher information of an unconstrained entry."""

    constant: float = math.inf
    by_observation: float = 0.0


UNBOUNDED = Information()


def tag(
    role: str,
    hold: ArrayLike | None = None,
    factors: Sequence[Factor] = (),
    most: Information = UNBOUNDED,
    *,
    replaceable: bool = True,
) -> dict[str, Any]:
    """The `infer` entry that tells our algorithms a site's role, as `Site` lists them.

    The trainer keeps a site at `hold`, if given, and leaves it to the chains. HMC adapts to a
    site's `factors`, and to the `most` information that it can have. A site that is not
    `replaceable` takes no prior of the user's under its own name.
    """
    traits = {"hold": hold, "factors": tuple(factors), "most": most, "replaceable": replaceable}
    return {"stonet": role, **traits}
