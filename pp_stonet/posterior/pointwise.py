"""What each posterior draw says about each training row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints

from pp_stonet.model import evaluate
from pp_stonet.model.censored import Censored
from pp_stonet.model.latents import RowLatents, log_density
from pp_stonet.model.program import Program, Run
from pp_stonet.runtime.rows import Rows, Values, observations, take

# Above this many observations, an evenly spaced subset is kept.
MOST_KEPT = 10_000
_PAIRS, _LINES = 2, 6  # with row latents, as in `latents.py`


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
    error: np.ndarray | None = None  # of a log likelihood that integrates latents out


def pointwise(program: Program, draws: Rows, rows: Rows, seed: int, judged: Any = ()) -> Pointwise:
    """Means over latents are rough, except at the rows `judged`: noise would lower R-hat."""
    found = Pointwise(*evaluate.evaluate(_one, program, draws, rows, seed))
    if program.live_sites and len(judged):
        own = take(rows, judged)
        found.mean[:, judged] = evaluate.evaluate(evaluate.mean, program, draws, own, seed, 128)
    return found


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


def kept_rows(program: Program, values: Rows, rows: Rows) -> np.ndarray:
    """The row numbers of the observations that ArviZ's groups hold, given one draw's `values`.

    They depend on neither the model's terms nor its draws, so that fits can be compared.
    """
    fn = evaluate.response_shape(program, values, rows)
    width = jax.eval_shape(lambda fn: fn.probs, fn).size if evaluate.is_categorical(fn) else 1
    # Means are kept for each class, and with many classes they are the largest array.
    return observations(rows, max(MOST_KEPT // max(width // 4, 1), 100))


def _one(program: Program, values: Values, row: Rows, key: Array) -> tuple[Any, ...]:
    y = row[program.target]
    if not program.live_sites:
        run = evaluate.run_row(program, values, row, key)
        replicate = _replicate(run, jax.random.split(key)[1])
        mean = evaluate.mean(program, values, row, key, run)
        return log_density(run, y), replicate, mean, *_traits(run, y)

    def given(run: Run, key: Array) -> Any:
        return _replicate(run, key), (evaluate.mean_given(run, key), *_traits(run, y)[1:])

    latents = RowLatents(program, values, row, key, _PAIRS, _LINES)
    (found, error), (replicates, each) = latents.integral(), latents.each(given)
    mean, *others = jax.tree.map(lambda x: x.mean(axis=0), each)
    return found, replicates[0], mean, None, *others, error


def _replicate(run: Run, key: Array) -> Array:
    """It is never censored, but it lies beyond any delayed entry."""
    seen = run.response
    return (seen if isinstance(seen, Censored) else evaluate.unmasked(seen)).sample(key)[0]


def _traits(run: Run, y: Array) -> tuple[Array | None, ...]:
    """The fields from `variance` to `seen_whole`."""
    fn, seen = evaluate.unmasked(run.response), run.response
    whole, cdf = type(fn) is type(seen), list[Any]((None, None))
    if not whole and isinstance(seen, Censored):
        cdf = [x[0] for x in seen.cdf_range(y)]
    elif whole and not fn.support.is_discrete and evaluate.offers(fn, "cdf"):
        cdf[0] = fn.cdf(y)[0]
    classes = evaluate.is_categorical(fn) or fn.support is constraints.boolean
    spread = not classes and evaluate.offers(fn, "variance")
    return (
        jnp.broadcast_to(fn.variance, fn.shape())[0] if spread else None,
        *cdf,
        jnp.broadcast_to(fn.gate, fn.shape())[0] if hasattr(fn, "gate") else None,
        jnp.ones((), bool) if whole and not classes else None,
    )
