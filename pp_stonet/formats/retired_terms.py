"""Terms that no new model has."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.embedding import SPARE, positions, side_by_side
from pp_stonet.model.sites import tag
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.runtime.rows import EXTRAPOLATION, Rows
from pp_stonet.terms.base import Term
from pp_stonet.terms.context import Context

_EFFECTS = "value_effect"


@dataclass(frozen=True, kw_only=True)
class _Retired(Term):
    linear = False

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        return []


@dataclass(frozen=True, kw_only=True)
class ValueEffects(_Retired):
    """Random effects for the exact values of numeric inputs. Embeddings have taken their place."""

    repeated: tuple[tuple[int, tuple[float, ...]], ...]  # a column, and its values, rising

    @property
    def numbers(self) -> np.ndarray:
        return side_by_side([values for _, values in self.repeated])

    def sample(self, slot: Slot) -> AtRows:
        shape = (1 + len(slot.followers),) if slot.followers else slot.shape
        columns, values = zip(*self.repeated, strict=True)
        starts = np.cumsum([0, *(len(own) + SPARE for own in values)])
        prior = dist.HalfCauchy(0.05).expand((len(columns),)).to_event()
        scale = numpyro.sample("value_scale", prior, infer=tag("parameter", 0.05))
        unit = dist.Normal(0.0, 1.0).expand((int(starts[-1]), *shape)).to_event()
        effect = numpyro.sample(_EFFECTS, unit, infer=tag("effect", 0.0))

        def at_rows(rows: Rows) -> Array:
            at = positions(slot.numbers, map(len, values), rows["X"][:, np.array(columns)])
            terms = [scale[k] * effect[starts[k] + at[:, k]] for k in range(len(columns))]
            return sum(terms[1:], terms[0])

        return at_rows

    def describe(self) -> str:
        return f"effects for the single values of {len(self.repeated)} inputs"

    @property
    def jump_sites(self) -> list[str]:
        return [_EFFECTS]


@dataclass(frozen=True, kw_only=True)
class IndependentExtrapolation(_Retired):
    """The term for far rows in format 1, with a normal variable for each row."""

    def sample(self, slot: Slot) -> AtRows:
        def at_rows(rows: Rows) -> Any:
            if (size := rows.get(EXTRAPOLATION)) is None:
                return None
            unit = dist.Normal(0.0, 1.0).expand((len(size), *slot.shape)).to_event(len(slot.shape))
            return (size * numpyro.sample("extrapolation_z", unit).T).T

        return at_rows
