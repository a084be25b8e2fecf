"""What each posterior draw says about each training row."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints

from pp_stonet.model import evaluate
from pp_stonet.model.censored import Censored
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import Rows, Values, observations

# Above this many values of (draw, row), an evenly spaced subset of the rows is kept.
_MOST_VALUES = 10_000_000
_MOST_WORK, _ENOUGH_ROWS = 10**10, 2500  # likewise of those times the parameters


class Pointwise(NamedTuple):
    """Each array is (draw, row, ...). None marks what the response does not offer."""

    log_likelihood: np.ndarray
    replicate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray | None
    cdf: np.ndarray | None  # at the observed response, or the least that its censoring allows
    most_cdf: np.ndarray | None = None  # of a censored response
    gate: np.ndarray | None = None  # the chance that a two-part family adds a 0
    seen_whole: np.ndarray | None = None  # not None if the responses are numbers, and all are known


def pointwise(program: Program, draws: Rows, rows: Rows, seed: int) -> Pointwise:
    return Pointwise(*evaluate.evaluate(_one, program, draws, rows, seed))


def randomised_pit(found: Pointwise, y: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """Each row's probability integral transform, under `weights` (draw, row) that sum to 1.

    Ties, and the range that censoring leaves, are split at random (Dunn and Smyth, 1996). A
    response that is only partly seen in some other way has none.
    """
    if found.cdf is not None:
        least, most = found.cdf, found.cdf if found.most_cdf is None else found.most_cdf
    elif found.seen_whole is not None:
        least, most = found.replicate < y, found.replicate <= y
    else:
        return None
    least, most = (np.einsum("dr,dr...->r...", weights, x) for x in (least, most))
    return least + np.random.default_rng(0).random(least.shape) * (most - least)


def affordable_rows(program: Program, values: Rows, rows: Rows, draws: int) -> np.ndarray:
    """The row numbers of the observations to keep, at so many draws like `values`."""
    fn = evaluate.response_shape(program, values, rows)
    width = jax.eval_shape(lambda fn: fn.probs, fn).size if evaluate.is_categorical(fn) else 1
    # Means are kept for each class, and with many classes they are the largest array.
    most = max(_MOST_VALUES // draws // max(width // 4, 1), 100)
    return observations(rows, min(most, max(_MOST_WORK // draws // program.size, _ENOUGH_ROWS)))


def _one(program: Program, values: Values, row: Rows, key: Array) -> tuple[Array | None, ...]:
    run = evaluate.run_row(program, values, row, key)
    fn, seen, y = evaluate.unmasked(run.response), run.response, row[program.target]
    whole = type(fn) is type(seen)
    plain, cdf = (whole or isinstance(seen, Censored)) and not program.live_sites, [None, None]
    if plain and not whole:
        cdf = [x[0] for x in seen.cdf_range(y)]
    elif plain and not fn.support.is_discrete and evaluate.offers(fn, "cdf"):
        cdf[0] = fn.cdf(y)[0]
    classes = evaluate.is_categorical(fn) or fn.support is constraints.boolean
    return (
        evaluate.log_likelihood(program, values, row, key, run),
        fn.sample(jax.random.split(key)[1])[0],
        evaluate.mean(program, values, row, key, run),
        jnp.broadcast_to(fn.variance, fn.shape())[0]
        if not (classes or program.live_sites) and evaluate.offers(fn, "variance")
        else None,
        *cdf,
        jnp.broadcast_to(fn.gate, fn.shape())[0] if hasattr(fn, "gate") else None,
        jnp.ones((), bool) if whole and not classes else None,
    )
