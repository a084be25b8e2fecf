"""A normal term for new rows, of which the training rows say nothing.

Each row's standard deviation comes from `intervals/extrapolation.py`, and is 0 for training rows.
It multiplies a Gaussian process of variance 1: a random slope along the row's direction. So within
a draw, equal rows get equal values, and rows that are far in other directions get others.
Monotone inputs have no part in that direction. Their own term is 0 in half of the draws.
"""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from pp_stonet.model.program import key_of_draw
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.runtime.rows import EXTRAPOLATION, ONWARD, Rows
from pp_stonet.terms.base import Term
from pp_stonet.terms.context import Context
from pp_stonet.terms.net import signs_in

_STREAM = 1


@dataclass(frozen=True, kw_only=True)
class Extrapolation(Term):
    linear, after_formulas, following = False, True, "shared"

    monotone: tuple[int, ...] = ()  # columns of X

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        signs = signs_in(context.earlier, context.table.X.shape[1])
        return [cls(monotone=tuple(np.flatnonzero(signs).tolist()))] * bool(
            context.table.inputs.names
        )

    def sample(self, slot: Slot) -> AtRows:
        shape = (1 + len(slot.followers),) if slot.followers else slot.shape

        def at_rows(rows: Rows) -> Any:
            if not rows.keys() & {EXTRAPOLATION, ONWARD}:
                return None
            X = rows["X"] * ~np.isin(np.arange(rows["X"].shape[1]), self.monotone)[None]
            slope = jax.random.normal(key_of_draw(_STREAM), (X.shape[1] + 1, *shape))
            size = rows.get(EXTRAPOLATION, 0.0) / jnp.sqrt(1 + (X**2).sum(axis=1))
            found = (size * (X @ slope[1:] + slope[:1]).T).T
            if ONWARD not in rows:
                return found
            return found + jnp.tensordot(rows[ONWARD], jax.nn.relu(slope[1 + self.monotone[0]]), 0)

        return at_rows
