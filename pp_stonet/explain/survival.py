"""Survival probabilities and restricted means: a model's at one row, and Kaplan and Meier's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from pp_stonet.encoding.outputs import in_units
from pp_stonet.model import evaluate
from pp_stonet.model.censored import EXACT, INTERVAL
from pp_stonet.model.program import Program, Run
from pp_stonet.model.tails import WITH_TAILS, log_tail
from pp_stonet.model.warped_weibull import WarpedWeibull
from pp_stonet.runtime.rows import (
    CENSORING,
    ENTRY,
    UPPER,
    Rows,
    Values,
    count_rows,
    take,
    weights_of,
)
from pp_stonet.spec.fitted_model import FittedModel

# Entries beside a draw's values: times on the model's scale, and the nodes of an integral.
TIMES, NODES = "the times", "the nodes"
START = "the start"  # if it is there, survival is of those who reach this time
_ROUNDING = 1e-5  # of a time that is written with six digits, relative to the longest


class FollowUp(NamedTuple):
    """The training rows' responses, in the table's units."""

    times: np.ndarray
    events: np.ndarray  # whether each is exact
    weights: np.ndarray
    end: float
    entries: np.ndarray | None = None  # the times after which they are at risk, if those are given

    @property
    def start(self) -> float:
        """The data say nothing of the time before any row is at risk."""
        return 0.0 if self.entries is None else max(float(f"{self.entries.min():.6g}"), 0.0)

    def exceeded_by(self, times: Any) -> bool:
        return bool(np.max(times) > self.end + _ROUNDING * np.abs(self.times).max())


def follow_up(fitted: FittedModel) -> FollowUp:
    rows = fitted.rows
    sides = rows.get(CENSORING, np.full(count_rows(rows), EXACT))
    y = rows[fitted.program.target]
    ends: Any = np.where(sides == INTERVAL, rows.get(UPPER, y), y)
    end = float(in_units(ends, fitted.target).max())
    entries = in_units(rows[ENTRY], fitted.target) if ENTRY in rows else None
    return FollowUp(in_units(y, fitted.target), sides == EXACT, weights_of(rows), end, entries)


def kaplan_meier(seen: FollowUp, kept: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times of some right-censored rows, and the survival just after each."""
    times, codes = np.unique(seen.times[kept], return_inverse=True)
    leaving = np.bincount(codes, seen.weights[kept])
    events = np.bincount(codes, (seen.weights * seen.events)[kept])
    at_risk = np.cumsum(leaving[::-1])[::-1]
    if seen.entries is not None:  # a row is not yet at risk at the time of its entry
        passed = np.searchsorted(times, seen.entries[kept], side="right")
        waiting = np.bincount(passed, seen.weights[kept], len(times) + 1)
        at_risk = np.maximum(at_risk - np.cumsum(waiting[::-1])[::-1][1:], leaving)
    return times, np.cumprod(1 - events / at_risk)


def require_tails(fitted: FittedModel) -> None:
    if fitted.description.has_event_times:
        return
    fn = evaluate.response_shape(fitted.program, take(fitted.draws, 0), fitted.rows)
    if not isinstance(fn, WITH_TAILS) or fn.shape() != (1,):
        raise ValueError(
            "survival needs one continuous response, as under family='weibull'. "
            "For this fit, count the draws of predict_draws that exceed each time."
        )


def survival(
    program: Program, values: Values, row: Rows, key: Array, pairs: int = evaluate.PAIRS
) -> Array:
    """P(y > t) at each of the draw's `TIMES`. It is a function like those of `evaluate.py`."""
    return _averaged(lambda fn: _since(fn, values[TIMES], values), program, values, row, key, pairs)


def restricted_share(
    program: Program, values: Values, row: Rows, key: Array, pairs: int = evaluate.PAIRS
) -> Array:
    """The average of the survival function between the draw's two `TIMES`.

    It is the trapezoidal rule in u, where the time goes as u - sin(2 pi u) / (2 pi). That crowds
    the nodes at the ends, and so copes with a hazard that is infinite at 0.
    """
    (start, end), nodes = values[TIMES], values[NODES]

    def integral(fn: Distribution) -> Array:
        def add(k: Array, total: Array) -> Array:
            angle = 2 * np.pi * k / nodes
            time = start + (end - start) * (angle - jnp.sin(angle)) / (2 * np.pi)
            return total + (1 - jnp.cos(angle)) * _since(fn, time, values)

        return jax.lax.fori_loop(1, nodes, add, jnp.zeros(())) / nodes

    return _averaged(integral, program, values, row, key, pairs)


def beyond(fn: Distribution, times: Array) -> Array:
    """One row's survival function, at times that may lie outside its support."""
    flat = jnp.ravel(times)
    inside, anywhere = fn.support(flat), fn.support.feasible_like(flat)
    found = jnp.exp(_log_beyond(fn, jnp.where(inside, flat, anywhere)))
    return jnp.where(inside, found, flat < anywhere).reshape(jnp.shape(times))


def _log_beyond(fn: Distribution, times: Array) -> Array:
    if isinstance(fn, WarpedWeibull):  # XLA would fuse the spline into each row, and so repeat it
        fn, times = fn.weibull, jax.lax.optimization_barrier(fn.warp(times)[0])
    return log_tail(fn, times, above=True)


def _since(fn: Distribution, times: Array, values: Values) -> Array:
    """`beyond`, among those who reach any `START`."""
    if START not in values:
        return beyond(fn, times)
    logs = _log_beyond(fn, jnp.maximum(jnp.append(times, 0), values[START]))
    return jnp.exp(logs[:-1] - logs[-1]).reshape(jnp.shape(times))


def _averaged(
    of_response: Callable[[Distribution], Array],
    program: Program,
    values: Values,
    row: Rows,
    key: Array,
    pairs: int,
) -> Array:
    def given(run: Run, _: Array) -> Array:
        return of_response(evaluate.unmasked(run.response))

    own = evaluate.unshifted(row)
    return evaluate.each(given, program, values, own, key, pairs=pairs).mean(axis=0)
