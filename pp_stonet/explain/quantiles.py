"""The quantiles of one row's response, at one draw."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import Distribution

from pp_stonet.explain.survival import beyond
from pp_stonet.model import evaluate
from pp_stonet.model.distributions import innermost, offers
from pp_stonet.model.hurdle import Hurdle
from pp_stonet.model.normal_mixture import NormalMixture
from pp_stonet.model.ordered_beta import OrderedBeta
from pp_stonet.model.program import Program, Run
from pp_stonet.model.tails import WITH_TAILS, bisected
from pp_stonet.runtime.rows import MARGINAL, Rows, Values

SHARES = "the shares"  # an entry beside a draw's values
_BELOW_THE_MEAN = 8  # standard deviations, under which a count has no probability to speak of
_SINGLE_COUNTS, _MOST_CELLS = 64, 4096


def quantiles(program: Program, values: Values, row: Rows, key: Array) -> Array:
    """At the draw's `SHARES`. Latents and a population of groups make the response a mixture."""
    shares = values[SHARES]

    def response(run: Run, _: Array) -> Distribution:
        fn = evaluate.unmasked(run.response)
        return fn if fn.event_shape else innermost(fn)

    stacked = evaluate.each(response, program, values, evaluate.unshifted(row), key)
    first = jax.tree.map(lambda x: x[0], stacked)
    if first.support.is_discrete:
        return _of_counts(stacked, shares)
    if not (program.live_sites or MARGINAL in row):
        return _of_one(first, shares)
    return bisected(lambda x: jax.vmap(_cdf, (0, None))(stacked, x).mean(axis=0), first, shares)


def _of_one(fn: Distribution, shares: Array) -> Array:
    """Two families are solved at a scale of 1, so that rows of one shape share the costly part."""
    if isinstance(fn, dist.StudentT):
        standard = dist.StudentT(fn.df)
        return fn.loc + fn.scale * bisected(lambda x: _cdf(standard, x), standard, shares)
    if isinstance(fn, dist.Gamma):
        standard = dist.Gamma(fn.concentration)
        return bisected(lambda x: _cdf(standard, x), standard, shares) / fn.rate
    if isinstance(fn, OrderedBeta):
        inside = bisected(lambda x: _cdf(fn, x), fn, shares)
        zero, one = jax.nn.sigmoid(fn.zero), jax.nn.sigmoid(fn.one)
        return jnp.where(shares <= zero, 0.0, jnp.where(shares > 1 - one, 1.0, inside))
    if not isinstance(fn, dist.Beta) and offers(fn, "icdf"):
        return fn.icdf(shares)
    return bisected(lambda x: _cdf(fn, x), fn, shares)


def _cdf(fn: Distribution, x: Array) -> Array:
    if isinstance(fn, Hurdle):
        return fn.gate + (1 - fn.gate) * _cdf(fn.base_dist, x)
    if isinstance(fn, OrderedBeta):  # without the 1s, so that a search for them runs to the end
        return jax.nn.sigmoid(fn.zero) + jnp.exp(fn.log_inside) * _cdf(fn.base_dist, x)
    if isinstance(fn, WITH_TAILS) and not isinstance(fn, NormalMixture):
        return 1 - beyond(fn, x)
    if not offers(fn, "cdf"):
        raise ValueError(
            f"{type(fn).__name__} has no distribution function to invert. Take the quantiles of "
            "predict_draws."
        )
    return fn.cdf(x)


def _of_counts(stacked: Distribution, shares: Array) -> Array:
    """By adding up probabilities. Far from the start, a cell of counts has its middle one's."""
    lows = jax.vmap(lambda fn: fn.mean - _BELOW_THE_MEAN * jnp.sqrt(fn.variance))(stacked)
    start = jnp.maximum(jnp.floor(lows.min()), 0)

    def probability(fn: Distribution, count: Array) -> Array:
        inside = fn.support(count)
        return jnp.where(inside, jnp.exp(fn.log_prob(jnp.where(inside, count, 0))), 0)

    def add(state: Any) -> Any:
        passed, total, found, cells = state
        half = jnp.floor(passed / (4 * _SINGLE_COUNTS))
        each = jax.vmap(probability, (0, None))(stacked, (start + passed + half)[None]).mean()
        after = total + (2 * half + 1) * each
        within = start + passed + jnp.ceil((shares - total) / each) - 1
        found = jnp.where((total < shares) & (shares <= after), within, found)
        return passed + 2 * half + 1, after, found, cells + 1

    state = jnp.zeros(()), jnp.zeros(()), jnp.full_like(shares, jnp.nan), 0
    return jax.lax.while_loop(lambda x: (x[1] < shares.max()) & (x[3] < _MOST_CELLS), add, state)[2]
