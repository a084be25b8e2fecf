"""Intervals from posterior draws, which are equally weighted."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jax.scipy.stats import norm

from pp_stonet.model import evaluate
from pp_stonet.model.evaluate import Draws
from pp_stonet.model.program import Program, Rows, Values

# New responses for each draw, where the response has no distribution function to invert.
_SIMULATIONS = 8
_TOLERANCE = 1e-3  # in standard normal quantiles; the step that follows squares it
_MOST_ITERATIONS = 40


class Interval(NamedTuple):
    """Each field is (row,), or (row, class) for probabilities."""

    mean: np.ndarray
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def posterior_interval(
    program: Program, draws: Draws, rows: Rows, level: float, of: str, seed: int
) -> Interval:
    """The equal-tailed interval for a new "observation", the "mean" E[y | x], or a named site."""
    probabilities = np.array([0.5, (1 - level) / 2, (1 + level) / 2])
    on_device = jax.device_put(dict(draws))

    def summarise(chunk: Rows, keys: Array) -> Interval:
        if of != "observation":
            means = np.asarray(evaluate.on_grid(quantity(of), program, on_device, chunk, keys))
            return Interval(means.mean(axis=0, dtype=float), *np.quantile(means, probabilities, 0))
        return Interval(*_predictive(program, on_device, chunk, keys, jnp.asarray(probabilities)))

    keys = evaluate.row_keys(program, rows, seed, distinct=False)
    return evaluate.over_chunks(summarise, rows, keys, axis=0)


def quantity(of: str) -> evaluate.OneRow:
    """What to evaluate for `of`."""
    own = {"observation": evaluate.observation, "mean": evaluate.mean}
    return own.get(of, evaluate.SiteValue(of))


def mixture_quantile(components: Any, probability: Array) -> Array:
    """The quantile of an equal mixture of continuous distributions, stacked on a first axis.

    Newton's method on the normal-quantile scale, where a near-normal mixture is near-linear.
    The components' own quantiles bracket the root, and a step outside the bracket bisects it.
    """
    own = jax.vmap(lambda fn: fn.icdf(jnp.full(fn.shape(), probability)))(components)
    target = ndtri(probability)

    def refine(state: Any) -> Any:
        x, low, high, _, i = state
        cdf, density = jax.vmap(lambda fn: (fn.cdf(x), jnp.exp(fn.log_prob(x))))(components)
        z = ndtri(cdf.mean(axis=0))
        low, high = jnp.where(z < target, x, low), jnp.where(z < target, high, x)
        newton = x - (z - target) * norm.pdf(z) / density.mean(axis=0)
        x = jnp.where((newton >= low) & (newton <= high), newton, (low + high) / 2)
        return x, low, high, jnp.abs(z - target).max(), i + 1

    first = jnp.median(own[:16], axis=0), own.min(0), own.max(0), jnp.array(jnp.inf, own.dtype), 0
    return jax.lax.while_loop(
        lambda state: (state[3] > _TOLERANCE) & (state[4] < _MOST_ITERATIONS), refine, first
    )[0]


@partial(jax.jit, static_argnums=0)
def _predictive(
    program: Program, draws: Draws, rows: Rows, keys: Array, probabilities: Array
) -> tuple[Array, ...]:
    means, sample, components = evaluate.on_grid(_component, program, draws, rows, keys)
    if components is None:
        pooled = jnp.moveaxis(sample, 2, 1).reshape(-1, *means.shape[1:])
        pooled = pooled.astype(means.dtype)
        return means.mean(axis=0), *jnp.quantile(pooled, probabilities, 0, method="nearest")
    by_row = jax.vmap(mixture_quantile, (1, None))
    quantiles = jax.lax.map(lambda p: by_row(components, p)[:, 0], probabilities)
    return means.mean(axis=0), *quantiles


def _component(program: Program, values: Values, row: Rows, key: Array) -> tuple[Any, ...]:
    """A draw's mean, and its distribution if that can be inverted, or else a sample from it."""
    mean = evaluate.mean(program, values, row, key)
    fn = evaluate.response(program, values, row, key)
    if not (program.live_sites or fn.support.is_discrete) and evaluate.offers(fn, "cdf", "icdf"):
        return mean, None, fn
    simulate = partial(evaluate.observation, program, values, row)
    return mean, jax.vmap(simulate)(jax.random.split(key, _SIMULATIONS)), None
