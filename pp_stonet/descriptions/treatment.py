"""A treatment, and the model of who gets it.

That model is a small sparse StoNet, which never sees the response. So the propensity is a fixed
function of the other inputs, and the response's posterior is exact given it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model import evaluate
from pp_stonet.model.program import Program
from pp_stonet.model.table import table_model
from pp_stonet.model.tracing import build_program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import DESIGN, Rows, Values, count_rows


@dataclass(frozen=True, eq=False)
class Propensity:
    """The mean of a standardised dose, or the probability of each level but the first."""

    columns: tuple[int, ...]  # of the inputs, and then
    regressors: tuple[int, ...]  # of a formula's design
    arguments: Mapping[str, Any]
    estimates: Values

    @cached_property
    def program(self) -> Program:
        kind = np.float32 if self.arguments["family"] == "gaussian" else np.int32
        rows = {"X": np.zeros((1, len(self.arguments["inputs"])), "f"), "y": np.zeros(1, kind)}
        return build_program(table_model, rows, self.arguments, "y")

    def covariates(self, rows: Rows) -> np.ndarray:
        design = rows.get(DESIGN, rows["X"])
        parts = rows["X"][:, list(self.columns)], design[:, list(self.regressors)]
        return np.hstack(parts, dtype=np.float32)

    def at(self, rows: Rows) -> np.ndarray:
        """(row, level)"""
        return self._over(_expected, rows)

    def slopes(self, rows: Rows) -> np.ndarray:
        """The derivatives (row, level, column) in all columns of the inputs."""
        own = self._over(_slopes, rows)
        found = np.zeros((*own.shape[:2], rows["X"].shape[1]), own.dtype)
        found[..., list(self.columns)] = own[..., : len(self.columns)]
        return found

    def _over(self, fn: Any, rows: Rows) -> np.ndarray:
        def at_chunk(chunk: Rows, _: Any) -> Array:
            return fn(self.program, self.estimates, chunk["X"])

        given = {"X": self.covariates(rows)}
        return evaluate.over_chunks(at_chunk, given, np.zeros(count_rows(given)), 0)


@dataclass(frozen=True, eq=False)
class Treatment:
    """Its entry of the rows holds its `own` columns, then the propensity, all standardised."""

    name: str
    levels: tuple[Any, ...]  # none for a dose
    own: tuple[int, ...]  # the columns of the inputs that get coefficients
    propensity: Propensity | None  # None if there is no other input
    centres: np.ndarray
    scales: np.ndarray
    # The share of rows in which some level is all but absent, or that of a dose's variance which
    # the other inputs explain; and for levels, the 5% and 95% quantiles of each one's probability.
    lacking: float
    ranges: tuple[tuple[float, float], ...]

    def entry(self, rows: Rows) -> np.ndarray:
        parts = [rows["X"][:, list(self.own)], *(x.at(rows) for x in [self.propensity] if x)]
        return ((np.hstack(parts) - self.centres) / self.scales).astype(np.float32)

    def slopes(self, rows: Rows) -> np.ndarray:
        """The entry's derivatives (row, regressor, column)."""
        own = np.equal.outer(self.own, np.arange(rows["X"].shape[1]))
        parts = [np.broadcast_to(own, (count_rows(rows), *own.shape))]
        parts += [x.slopes(rows) for x in [self.propensity] if x]
        return np.concatenate(parts, axis=1) / self.scales[:, None]

    def to_dict(self) -> dict[str, Any]:
        own = self.propensity and {k: x for k, x in vars(self.propensity).items() if k != "program"}
        return vars(self) | {"propensity": own}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Treatment":
        own = saved["propensity"]
        return cls(**{**saved, "propensity": own and Propensity(**own)})


def _at_row(program: Program, estimates: Values, x: Array) -> Array:
    def at_start(values: Values) -> Array:
        return evaluate.mean(program, values, {"X": x[None]}, jax.random.key(0))

    found = jnp.atleast_1d(jax.vmap(at_start)(estimates).mean(axis=0))
    return found[len(found) > 1 :]


@compiled(static=1)
def _expected(program: Program, estimates: Values, X: Array) -> Array:
    return jax.vmap(lambda x: _at_row(program, estimates, x))(X)


@compiled(static=1)
def _slopes(program: Program, estimates: Values, X: Array) -> Array:
    return jax.vmap(jax.jacrev(lambda x: _at_row(program, estimates, x)))(X)
