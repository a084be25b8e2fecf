"""Intervals from posterior draws, which are equally weighted."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.intervals.mixture import is_invertible, mixture_quantiles
from pp_stonet.model import evaluate
from pp_stonet.model.latents import RowLatents
from pp_stonet.model.program import Program, Run
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.rows import MARGINAL, Rows, Values, count_rows, evenly, take

# New responses for each draw, where the response has no distribution function to invert.
_SIMULATIONS = 8
_ROWS_WITH_LATENTS = 32  # in a chunk; each is many passes through the model
_MANY_ROWS, _PROBED_ROWS, _LEAST_DRAWS = 20_000, 512, 25
_THINNED = 0.009  # the mean change of an end, over the width


class Interval(NamedTuple):
    """Each field is (row,), or (row, class) for probabilities."""

    mean: np.ndarray
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def posterior_interval(
    program: Program, draws: Rows, rows: Rows, level: float, of: evaluate.OneRow, seed: int
) -> Interval:
    """The equal-tailed interval of a quantity, such as `evaluate.observation`."""
    probabilities = np.array([0.5, (1 - level) / 2, (1 + level) / 2])
    on_device, shared = jax.device_put(dict(draws)), raw_key(seed)

    def summarise(chunk: Rows, keys: Array) -> Interval:
        if of is not evaluate.observation:
            own = shared if of is evaluate.mean and not program.live_sites else keys
            means = np.asarray(evaluate.on_grid(of, program, on_device, chunk, own))
            return Interval(means.mean(axis=0, dtype=float), *np.quantile(means, probabilities, 0))
        return Interval(
            *_predictive(program, on_device, chunk, keys, shared, jnp.asarray(probabilities))
        )

    keys = evaluate.row_keys(program, rows, seed, distinct=False)
    # Inverting a mixture takes many small operations, whose overhead larger chunks spread.
    size = evaluate.CHUNK_ROWS * (2 if of is evaluate.observation else 1)
    size = _ROWS_WITH_LATENTS if program.live_sites else size
    return evaluate.over_chunks(summarise, rows, keys, 0, size)


def enough_draws(program: Program, draws: Rows, rows: Rows, level: float, seed: int) -> Rows:
    """Evenly spaced draws that give many rows nearly the intervals for observations that all do."""
    count = count_rows(draws)
    if count_rows(rows) < _MANY_ROWS or count < 2 * _LEAST_DRAWS:
        return draws
    probe = take(rows, evenly(count_rows(rows), _PROBED_ROWS))

    def ends(kept: np.ndarray) -> np.ndarray:
        repeated = take(draws, np.resize(kept, count))  # so that the code is compiled once
        return np.array(
            posterior_interval(program, repeated, probe, level, evaluate.observation, seed)[2:]
        )

    whole, size = ends(np.arange(count)), _LEAST_DRAWS
    while size <= count / 2:
        kept = ((np.arange(size) + 0.5) * count / size).astype(int)
        if np.mean(np.abs(ends(kept) - whole) / np.maximum(whole[1] - whole[0], 1e-30)) < _THINNED:
            return take(draws, kept)
        size *= 2
    return draws


@compiled(static=1)
def _predictive(
    program: Program, draws: Rows, rows: Rows, keys: Array, shared: Array, probabilities: Array
) -> tuple[Array, ...]:
    at = partial(evaluate.on_grid.plain, _component, program, draws, rows)
    means, _, components = at(shared)
    if components is None:
        # Each row simulates with its own numbers, so that the rows' errors do not add up.
        means, sample, _ = at(keys)
        pooled = jnp.moveaxis(sample, 2, 1).reshape(-1, *means.shape[1:])
        pooled = pooled.astype(means.dtype)
        return means.mean(axis=0), *jnp.quantile(pooled, probabilities, 0, method="nearest")
    return means.mean(axis=0), *mixture_quantiles(components, probabilities)[:, :, 0]


def _component(program: Program, values: Values, row: Rows, key: Array) -> tuple[Any, ...]:
    """A draw's mean, and its distribution if that can be inverted, or else a sample from it."""
    if program.live_sites:

        def given(run: Run, key: Array) -> tuple[Array, Array]:
            return evaluate.mean_given(run, key), evaluate.unmasked(run.response).sample(key)[0]

        means, sample = RowLatents(program, values, row, key, _SIMULATIONS).each(given)
        rough = evaluate.rough_mean(program, values, row, key) if MARGINAL in row else means.mean(0)
        return rough, sample, None
    run = evaluate.run_row(program, values, row, key)
    fn, mean = evaluate.unmasked(run.response), evaluate.mean(program, values, row, key, run)
    if not fn.support.is_discrete and is_invertible(fn):
        return mean, None, fn
    simulate = partial(evaluate.observation, program, values, row)
    return mean, jax.vmap(simulate)(jax.random.split(key, _SIMULATIONS)), None
