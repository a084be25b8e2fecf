"""Invert the distribution function of a mixture, with one component for each draw."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from jax.scipy.stats import norm
from numpyro.distributions import Distribution, constraints

from pp_stonet.model.evaluate import offers
from pp_stonet.model.normal_mixture import NormalMixture
from pp_stonet.runtime.compiled import accelerated

# Newton's step is the last if it moves the components' log-odds by less than this, on average. Its
# own error is then about the square of that, but not where a density may jump.
_TOLERANCE, _TOLERANCE_AT_EDGES = 0.05, 2e-3
_EXACT = 1e-4  # in standard normal quantiles
_PILOT_DRAWS = 64  # the components that place the first guess
_NEWTON_STEPS, _MOST_ITERATIONS = 6, 60
_REDUCTIONS = {"sum": (jnp.add, 0.0), "min": (jnp.minimum, jnp.inf), "max": (jnp.maximum, -jnp.inf)}


def mixture_quantiles(components: Any, probabilities: Array) -> Array:
    """Quantiles (probability, row, ...) of equal mixtures of distributions stacked as (draw, row).

    Newton's method on the normal-quantile scale, where a near-normal mixture is near-linear.
    The components' own quantiles bracket the root, and a step outside the bracket bisects it.
    Of many components a few place the first guess, so that all of them are seldom read twice.
    """
    count, rows = jax.tree.leaves(components)[0].shape[:2]
    shape = (len(probabilities), rows, *components.shape())
    levels = probabilities.reshape(-1, *[1] * (len(shape) - 2))
    target = ndtri(levels)[:, None]
    tolerance = _TOLERANCE if type(components).support is constraints.real else _TOLERANCE_AT_EDGES

    def own_quantiles(mixture: Any) -> Any:
        """The least, the greatest and the mean of the components' own quantiles."""

        def of_one(draw: Any) -> Any:
            own = jax.vmap(partial(_bounds, levels), out_axes=1)(draw)
            return [jnp.broadcast_to(x, shape) for x in own]

        low, high, total = _over_draws(of_one, ("min", "max", "sum"), mixture)
        return low, high, total / len(jax.tree.leaves(mixture)[0])

    def at(x: Array, draw: Any) -> Any:
        cdf, density = jax.vmap(_cdf_and_density, (0, 1), 1)(draw, x)
        return cdf, density, cdf * (1 - cdf)

    def solve(mixture: Any, first: Array) -> Array:
        size = len(jax.tree.leaves(mixture)[0])

        def refine(state: Any) -> Any:
            x, low, high, settled, i = state
            cdf, density, variance = _over_draws(partial(at, x), ("sum",) * 3, mixture)
            z = ndtri(jnp.minimum(cdf / size, 1))
            low, high = jnp.where(z < target, x, low), jnp.where(z < target, high, x)
            excess = (z - target) * norm.pdf(z) * size
            newton = x - excess / density
            inside = (newton >= low) & (newton <= high)
            # Between narrow components the density is next to nothing, and the step means nothing.
            last = inside & (jnp.abs(excess) < tolerance * variance)
            # A settled value stays, so that it does not depend on the others beside it.
            stays = settled | (~last & (jnp.abs(z - target) < _EXACT))
            # Newton's method is slow in one component's tail, so later steps bisect in turn.
            accepted = last | (inside & ((i < _NEWTON_STEPS) | (i % 2 == 0)))
            moved = jnp.where(stays, x, jnp.where(accepted, newton, (low + high) / 2))
            return moved, low, high, stays | last | ~(low < high), i + 1

        start = first, lowest, highest, jnp.zeros(shape, bool), 0
        return jax.lax.while_loop(
            lambda state: ~state[3].all() & (state[4] < _MOST_ITERATIONS), refine, start
        )[0]

    lowest, highest, guess = own_quantiles(components)
    if (stride := count // _PILOT_DRAWS) > 2:
        pilot = jax.tree.map(lambda x: x[::stride], components)
        pilot_mean = own_quantiles(pilot)[2]
        # A control variate: the subsample's error shows in its mean quantile too.
        guess += solve(pilot, pilot_mean) - pilot_mean
    return solve(components, jnp.clip(guess, lowest, highest))


def _over_draws(fn: Callable[[Any], Any], kinds: Sequence[str], draws: Any) -> list[Array]:
    """The sum, min or max of each result: at once on an accelerator, or else draw by draw."""
    if accelerated():
        return [getattr(x, kind)(0) for x, kind in zip(jax.vmap(fn)(draws), kinds, strict=True)]

    def join(found: list[Array], draw: Any) -> Any:
        parts = zip(kinds, found, fn(draw), strict=True)
        return [_REDUCTIONS[kind][0](old, new) for kind, old, new in parts], None

    like = jax.eval_shape(jax.vmap(fn), draws)[0]
    first = [jnp.full(like.shape[1:], _REDUCTIONS[kind][1], like.dtype) for kind in kinds]
    return jax.lax.scan(join, first, draws)[0]


def is_invertible(fn: Distribution) -> bool:
    return isinstance(fn, NormalMixture) or offers(fn, "cdf", "icdf")


def _bounds(levels: Array, fn: Distribution) -> tuple[Array, ...]:
    """Below a draw's own quantiles, above them, and near them."""
    return fn.quantile_bounds(levels) if isinstance(fn, NormalMixture) else (fn.icdf(levels),) * 3


def _cdf_and_density(fn: Distribution, x: Array) -> tuple[Array, Array]:
    cdf, density = fn.cdf(x), jnp.exp(fn.log_prob(x))
    if fn.support is constraints.real:
        return cdf, density
    # Outside their supports, NumPyro's formulas give anything.
    inside = fn.support(x)
    return jnp.where(inside, cdf, x > fn.icdf(jnp.array(0.5))), jnp.where(inside, density, 0)
