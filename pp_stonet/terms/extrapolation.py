"""A normal term for new rows, of which the training rows say nothing.

Each row's standard deviation comes from `intervals/extrapolation.py`, and is 0 for training rows.
It multiplies a Gaussian process of variance 1: a random slope along the row's direction. So within
a draw, equal rows get equal values, and rows that are far in other directions get others.
"""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp

from pp_stonet.model.program import key_of_draw
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.runtime.rows import EXTRAPOLATION, Rows
from pp_stonet.terms.base import Term
from pp_stonet.terms.context import Context

_STREAM = 1


@dataclass(frozen=True, kw_only=True)
class Extrapolation(Term):
    linear, after_formulas, following = False, True, "shared"

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        return [cls()] * bool(context.table.inputs.names)

    def sample(self, slot: Slot) -> AtRows:
        shape = (1 + len(slot.followers),) if slot.followers else slot.shape

        def at_rows(rows: Rows) -> Any:
            if EXTRAPOLATION not in rows:
                return None
            X = rows["X"]
            slope = jax.random.normal(key_of_draw(_STREAM), (X.shape[1] + 1, *shape))
            size = rows[EXTRAPOLATION] / jnp.sqrt(1 + (X**2).sum(axis=1))
            return (size * (X @ slope[1:] + slope[:1]).T).T

        return at_rows
