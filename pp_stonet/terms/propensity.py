"""The model of who gets a treatment: a small sparse StoNet that never sees the response.

So the propensity is a fixed function of the other inputs, and the response's posterior is exact
given it. Where inputs are missing or mismeasured it is trained on one imputation, and the model
takes it at each draw of their true values.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers

from pp_stonet.checks import diverged
from pp_stonet.encoding.scaling import among
from pp_stonet.model import evaluate
from pp_stonet.model.program import Program
from pp_stonet.model.specification import Specification
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import (
    DESIGN,
    WEIGHT,
    Rows,
    Values,
    count_rows,
    observations,
    take,
    without_weights,
)
from pp_stonet.saved import saved
from pp_stonet.train.estimate import estimate
from pp_stonet.train.options import Options
from pp_stonet.train.search import Rule

HIDDEN = (16,)
_STARTS = 2
_MOST_WRITTEN_OUT = 20_000


@saved
@dataclass(frozen=True)
class Propensity:
    """The mean of a standardised dose, or the probability of each level but the first."""

    columns: tuple[int, ...]  # of the nets' inputs, and then
    regressors: tuple[int, ...]  # of the mean's coefficients
    specification: Specification
    estimates: Values = field(compare=False)  # (start, ...); empty until it is trained

    @cached_property
    def program(self) -> Program:
        kind = np.float32 if self.specification.family == "gaussian" else np.int32
        X = np.zeros((1, len(self.columns) + len(self.regressors)), np.float32)
        return self.specification.program({"X": X, "y": np.zeros(1, kind)})

    def trained(self, rows: Rows, t: np.ndarray, units: Any, *, progress: bool) -> Self:
        """On the treatments `t`. Its seed is fixed, as it is part of the model and not of a fit."""
        own = {"X": self._covariates(rows), "y": t} | {k: rows[k] for k in rows.keys() & {WEIGHT}}
        if WEIGHT in own and len(t) <= _MOST_WRITTEN_OUT:  # folds of few cells cannot choose lambda
            each = observations(own, _MOST_WRITTEN_OUT)
            own, units = take(without_weights(own), each), among(units, each)
        options = Options(chains=_STARTS, draws=0, progress=progress)
        with diverged():
            found = estimate(self.program, own, options, Rule(tolerance=0), units)
        return replace(self, estimates=found.trained.values)

    def at(self, rows: Rows) -> np.ndarray:
        """(row, level)"""
        return self._over(_expected, rows)

    def within_model(self, estimates: Values, rows: Rows) -> Array:
        """The same, while another model runs. That one's handlers see none of this one's sites."""
        with handlers.block():
            return jax.vmap(partial(_at_row, self.program, estimates))(self._covariates(rows, jnp))

    def slopes(self, rows: Rows) -> np.ndarray:
        """The derivatives (row, level, column) in all columns of the inputs."""
        by_covariate = self._over(_slopes, rows)
        slopes = np.zeros((*by_covariate.shape[:2], rows["X"].shape[1]), by_covariate.dtype)
        slopes[..., list(self.columns)] = by_covariate[..., : len(self.columns)]
        return slopes

    def _covariates(self, rows: Rows, module: Any = np) -> Any:
        pairs = (rows["X"], self.columns), (rows.get(DESIGN, rows["X"]), self.regressors)
        return module.hstack([x[:, np.array(at, int)] for x, at in pairs], dtype=np.float32)

    def _over(self, fn: Any, rows: Rows) -> np.ndarray:
        def at_chunk(chunk: Rows, _: Any) -> Array:
            return fn(self.program, self.estimates, chunk["X"])

        given = {"X": self._covariates(rows)}
        return evaluate.over_chunks(at_chunk, given, np.zeros(count_rows(given)), 0)


def _at_row(program: Program, estimates: Values, x: Array) -> Array:
    def at_start(values: Values) -> Array:
        return evaluate.mean(program, values, {"X": x[None]}, jax.random.key(0))

    means = jnp.atleast_1d(jax.vmap(at_start)(estimates).mean(axis=0))
    return means[len(means) > 1 :]


@compiled(static=1)
def _expected(program: Program, estimates: Values, X: Array) -> Array:
    return jax.vmap(lambda x: _at_row(program, estimates, x))(X)


@compiled(static=1)
def _slopes(program: Program, estimates: Values, X: Array) -> Array:
    return jax.vmap(jax.jacrev(lambda x: _at_row(program, estimates, x)))(X)
