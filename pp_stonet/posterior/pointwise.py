"""What each posterior draw says about each training row."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model import evaluate
from pp_stonet.model.evaluate import Draws
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import count_rows, evenly, take

# Above this many values of (draw, row), an evenly spaced subset of the rows is kept.
_MOST_VALUES = 10_000_000


class Pointwise(NamedTuple):
    """Each array is (draw, kept row, ...). None marks what the response does not offer."""

    kept: np.ndarray
    log_likelihood: np.ndarray
    replicate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray | None
    cdf: np.ndarray | None  # at the observed response


def pointwise(program: Program, draws: Draws, rows: Rows, seed: int) -> Pointwise:
    kept = evenly(count_rows(rows), max(_MOST_VALUES // count_rows(draws), 100))
    return Pointwise(kept, *evaluate.evaluate(_one, program, draws, take(rows, kept), seed))


def _one(program: Program, values: Values, row: Rows, key: Array) -> tuple[Array | None, ...]:
    fn = evaluate.response(program, values, row, key)
    plain = not (fn.support.is_discrete or program.live_sites) and fn.shape() == (1,)
    return (
        evaluate.log_likelihood(program, values, row, key),
        evaluate.observation(program, values, row, key),
        evaluate.mean(program, values, row, key),
        jnp.ravel(fn.variance)[0] if plain and evaluate.offers(fn, "variance") else None,
        fn.cdf(row[program.target])[0] if plain and evaluate.offers(fn, "cdf") else None,
    )
