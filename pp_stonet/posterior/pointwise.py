"""What each posterior draw says about each training row."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model import evaluate
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import Rows, Values, count_rows, evenly

# Above this many values of (draw, row), an evenly spaced subset of the rows is kept.
_MOST_VALUES = 10_000_000


class Pointwise(NamedTuple):
    """Each array is (draw, row, ...). None marks what the response does not offer."""

    log_likelihood: np.ndarray
    replicate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray | None
    cdf: np.ndarray | None  # at the observed response


def pointwise(program: Program, draws: Rows, rows: Rows, seed: int) -> Pointwise:
    return Pointwise(*evaluate.evaluate(_one, program, draws, rows, seed))


def affordable_rows(program: Program, values: Rows, rows: Rows, draws: int) -> np.ndarray:
    """The numbers of the rows to keep, at so many draws like `values`."""
    fn = evaluate.response_shape(program, values, rows)
    width = jax.eval_shape(lambda fn: fn.probs, fn).size if evaluate.is_categorical(fn) else 1
    # Means are kept for each class, and with many classes they are the largest array.
    return evenly(count_rows(rows), max(_MOST_VALUES // draws // max(width // 4, 1), 100))


def _one(program: Program, values: Values, row: Rows, key: Array) -> tuple[Array | None, ...]:
    fn = evaluate.response(program, values, row, key)
    seen_whole = type(fn) is type(evaluate.run_row(program, values, row, key).response)
    plain = not (fn.support.is_discrete or program.live_sites)
    return (
        evaluate.log_likelihood(program, values, row, key),
        evaluate.observation(program, values, row, key),
        evaluate.mean(program, values, row, key),
        jnp.broadcast_to(fn.variance, fn.shape())[0]
        if plain and evaluate.offers(fn, "variance")
        else None,
        fn.cdf(row[program.target])[0]
        if plain and seen_whole and evaluate.offers(fn, "cdf")
        else None,
    )
