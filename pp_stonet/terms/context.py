"""What a term is given when it is learnt from the training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pp_stonet.encoding.completion import Completion
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.model.embedding import Embedded
from pp_stonet.model.user_priors import Named, distribution, require_range, rescaled
from pp_stonet.runtime.rows import Values
from pp_stonet.saved import saved
from pp_stonet.terms.labels import Scale
from pp_stonet.terms.side import RightSide

# A default prior's scale: standard deviations of the response, for one of a column.
WEAK = 2.5


@saved
class Network(NamedTuple):
    """The arguments of `ps.stonet` that a model's nets share."""

    hidden: tuple[int, ...]
    activation: str
    prior: str
    skip: bool
    noise: tuple[float, ...] | float | str = DEFAULT_NOISE
    embedded: Embedded | None = None


class Priors:
    """Chooses between the user's prior and the default, and keeps each in the table's units."""

    def __init__(self, stated: Mapping[str, Named]) -> None:
        self.stated = stated
        self.chosen: dict[str, Named] = {}
        self.offered: set[str] = set()  # the names that a user could have given

    def choose(
        self, names: Sequence[str], default: Named, *, unit: float, centre: float = 0.0
    ) -> Named:
        """The prior of (x - centre) / unit. A user may state that of x under any of `names`."""
        if names[0] in self.chosen:
            raise ValueError(f"Two of the results would be named {names[0]!r}. Rename a column.")
        self.offered.update(names)
        prior = default
        if name := next((name for name in names if name in self.stated), None):
            prior = self.stated[name]
            require_range(name, distribution(prior), distribution(default))
        self.chosen[names[0]] = prior
        kind, arguments = rescaled(prior, centre, unit)
        return kind, tuple((key, float(value)) for key, value in arguments)


def normal(loc: float, scale: float) -> Named:
    return "Normal", (("loc", float(loc)), ("scale", float(scale)))


def half_normal(scale: float) -> Named:
    return "HalfNormal", (("scale", float(scale)),)


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    side: RightSide  # with the dot written out
    scale: Scale  # of the parameter that the terms are for
    table: Prepared
    columns: Columns
    priors: Priors
    network: Network
    entry_prefix: str = ""  # keeps the entries of one formula apart from another's
    link: str = "identity"  # of the parameter
    # Whether the model is one net, whose own bias is the intercept.
    lone_net: bool = False
    mini_batches: bool = False  # whether its chains will draw mini-batches of rows
    piloted: bool = False  # whether held-out rows will choose its nets' widths
    cautions: list[str] = field(default_factory=list)

    # For the terms that come after the formulas: theirs, and the arguments of `ps.Model`.
    earlier: Sequence[Any] = ()
    rows: Values = field(default_factory=dict)
    treatment: Any = None
    completion: Completion | None = None

    def entry(self, name: str) -> str:
        """The name of a term's array among the model's rows."""
        return self.entry_prefix + name

    @property
    def reach(self) -> float:
        """The scale of a weak prior. With no intercept, terms must reach the response's level."""
        centre = 0.0 if self.side.has_intercept else self.scale.centre
        return WEAK * math.hypot(np.ravel(self.scale.unit)[0], centre)
