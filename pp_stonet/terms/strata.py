"""strata(g): a baseline hazard for each level, under which the other terms' hazard ratios hold.

The term gives each level its height. The family reads the same entry, and gives each its shape.
"""

from dataclasses import dataclass, field
from typing import Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.groups import known_groups, with_factor
from pp_stonet.io.cells import listing
from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.sites import tag
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.runtime.rows import STRATA, Rows, Values
from pp_stonet.terms.base import Term, Wants
from pp_stonet.terms.context import WEAK, Context
from pp_stonet.terms.side import Call, RightSide

_SITE = "strata_level"
_MOST_STRATA = 50


@dataclass(frozen=True, kw_only=True)
class Strata(Term):
    """One for each combination of the columns' levels that some row has."""

    call, following = "strata", None

    shares: tuple[float, ...] = field(compare=False)  # of the rows, in each
    labels: tuple[str, ...] = field(compare=False)

    @classmethod
    def check_call(cls, call: Call) -> None:
        if not call.arguments or any(x.computed or not x.columns for x in call.arguments):
            raise ValueError("strata(...) takes the names of columns")

    @classmethod
    def written_in(cls, side: RightSide) -> list[str]:
        names = (x.name for call in side.calls_of(cls.call) for x in call.arguments)
        return list(dict.fromkeys(names))

    @classmethod
    def wants(cls, side: RightSide) -> Wants:
        if not (names := cls.written_in(side)):
            return Wants()
        known = [Expression(name, as_levels=True) for name in names]
        return Wants(known=known, factors=[*names, ":".join(names)])

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        if not (names := cls.written_in(context.side)):
            return []
        text, title = f"strata({', '.join(names)})", ":".join(names)
        for call in (x for x in context.side.calls if x.by and x.by.name in names):
            raise ValueError(
                f"{text} gives each level a baseline. In {call.text}, leave out `by=`."
            )
        for product in context.side.products:
            if product and {name for part in product for name in part.columns} <= set(names):
                term = ":".join(part.text for part in product)
                raise ValueError(
                    f"{text} gives each level a baseline, so {term} has no hazard ratio. Leave "
                    f"out {term}; for an effect that differs by stratum, write x:C({names[0]})."
                )
        levels = with_factor(context.columns, names).factor(title)
        if not 2 <= len(levels.levels) <= _MOST_STRATA:
            raise ValueError(
                f"{text} needs from 2 to {_MOST_STRATA} levels, and has {len(levels.levels):,}. "
                f"Cut a number into ranges, or give many groups effects with (1 | {title})."
            )
        expressions = tuple(Expression(name, as_levels=True) for name in names)
        return [cls(text=text, expressions=expressions, shares=levels.shares, labels=levels.levels)]

    def encode(self, columns: Columns) -> Values:
        for expression in self.expressions:
            columns.require(expression, columns.absent(expression.name), self.text)
        codes = known_groups(columns, tuple(self.columns))
        if (codes < 0).any():
            where = with_factor(columns, self.columns).column(":".join(self.columns))
            raise ValueError(
                f"{where.locate(codes < 0)}, a stratum that has no baseline. Use the training "
                f"strata: {listing(self.labels)}."
            )
        return {STRATA: np.eye(len(self.labels))[codes]}

    @property
    def numbers(self) -> np.ndarray:
        return np.array(self.shares, np.float32)

    @property
    def widening_priors(self) -> int:
        return len(self.shares) - 1

    def sample(self, slot: Slot) -> AtRows:
        prior = dist.Normal(0.0, 1.0).expand((len(slot.numbers) - 1,)).to_event()
        z = numpyro.sample(_SITE, prior, infer=tag("coefficient", replaceable=False))

        def at_rows(rows: Rows) -> Array:
            centred = jnp.asarray(rows[STRATA]) - slot.numbers[None]
            design = 2 * WEAK * slot.widening * centred[:, 1:]  # as for a column of even odds
            announce(Linear(_SITE, design, None, slot.column, slot.prefix))
            return design @ z

        return at_rows

    def describe(self) -> str:
        return f"{self.text}: a baseline hazard for each of {len(self.labels)} strata"
