"""The log probability of either tail of a continuous distribution.

One minus the distribution function is lost in single precision beyond five standard deviations, and
JAX's incomplete beta function has no derivative in its parameters.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammainc, gammaincc, gammaln, log_ndtr

from pp_stonet.model.johnson_su import JohnsonSU
from pp_stonet.model.normal_mixture import NormalMixture
from pp_stonet.model.warped_weibull import WarpedWeibull

WITH_TAILS = dist.Normal, dist.LogNormal, JohnsonSU, NormalMixture, dist.StudentT
WITH_TAILS += dist.Weibull, WarpedWeibull, dist.Gamma, dist.Beta  # type: ignore[assignment]
_FRACTION_TERMS = 40  # pairs; enough for single precision up to parameters of some thousands
_LEAST = 1e-30
_FAR_LOG_HAZARD = 40.0  # beyond it a lower tail is the hazard itself, or 1
_LEAST_T = 1e-3  # the fraction's derivative is singular at 0
_REACH, _BISECTIONS = 30.0, 24  # on the scale of a logarithm, down to single precision


def log_tail(fn: dist.Distribution, x: Array, above: bool) -> Array:
    """log P(Y > x), or else log P(Y <= x)."""
    sign = -1 if above else 1
    if isinstance(fn, dist.Normal | dist.LogNormal):
        value = jnp.log(x) if isinstance(fn, dist.LogNormal) else x
        return log_ndtr(sign * (value - fn.loc) / fn.scale)
    if isinstance(fn, JohnsonSU):
        return log_ndtr(sign * fn.to_normal(x)[0])
    if isinstance(fn, NormalMixture):
        return fn.log_tail(x, sign)
    if isinstance(fn, WarpedWeibull):
        return log_tail(fn.weibull, fn.warp(x)[0], above)
    if isinstance(fn, dist.Weibull):
        log_hazard = fn.concentration * (jnp.log(x) - jnp.log(fn.scale))
        if above:
            return -jnp.exp(log_hazard)
        bounded = log_hazard.clip(-_FAR_LOG_HAZARD, _FAR_LOG_HAZARD)
        return jnp.log(-jnp.expm1(-jnp.exp(bounded))) + jnp.minimum(log_hazard - bounded, 0)
    if isinstance(fn, dist.Gamma):
        share = (gammaincc if above else gammainc)(fn.concentration, fn.rate * x)
        return jnp.log(jnp.maximum(share, _LEAST))
    if isinstance(fn, dist.Beta):
        a, b = fn.concentration1, fn.concentration0
        return _log_beta_cdf(b, a, 1 - x, x) if above else _log_beta_cdf(a, b, x, 1 - x)
    t = sign * (x - fn.loc) / fn.scale
    square = jnp.maximum(t**2, _LEAST_T**2)
    both = _log_beta_cdf(fn.df / 2, 0.5, fn.df / (fn.df + square), square / (fn.df + square))
    return jnp.where(t < 0, both - jnp.log(2), jnp.log1p(-jnp.exp(both) / 2))


def at_log_tail(fn: dist.Distribution, log_share: Array) -> Array:
    """The x at which log P(Y > x) has this value."""
    if isinstance(fn, WarpedWeibull):
        return jnp.exp(fn.at_hazard(jnp.log(-log_share)))
    if isinstance(fn, dist.Weibull):
        return fn.scale * (-log_share) ** (1 / fn.concentration)
    return bisected(lambda x: -log_tail(fn, x, True), fn, -log_share)


def bisected(rising: Callable[[Array], Array], like: dist.Distribution, goals: Array) -> Array:
    """The least values at which a function reaches the goals, on the support of `like`."""
    onto: Any = jnp.sinh if like.support is dist.constraints.real else dist.biject_to(like.support)

    def halve(k: Array, middle: Array) -> Array:
        step = _REACH / 2 * 0.5**k
        return middle + jnp.where(rising(onto(middle)) < goals, step, -step)

    found = jax.lax.fori_loop(0, _BISECTIONS, halve, jnp.zeros_like(goals))
    # A goal that an end reaches by itself, as a hurdle's 0 may, never turns the search back.
    return onto(jnp.where(jnp.abs(found) > _REACH - 1e-3, found * jnp.inf, found))


def _log_beta_cdf(a: Array, b: Array | float, x: Array, rest: Array) -> Array:
    """By the continued fraction 8.17.22 of the DLMF, on the side where it converges quickly.

    `rest` is 1 - x, without its rounding error.
    """
    direct = x < (a + 1) / (a + b + 2)
    a, b = jnp.where(direct, a, b), jnp.where(direct, b, a)
    x, rest = jnp.where(direct, x, rest), jnp.where(direct, rest, x)

    def inwards(below: Array, m: Array) -> tuple[Array, None]:
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        return 1 + odd / (1 + even / below), None

    steps = jnp.arange(_FRACTION_TERMS, dtype=float)
    fraction = jax.lax.scan(inwards, jnp.ones(x.shape), steps, reverse=True)[0]
    log_beta = gammaln(a) + gammaln(b) - gammaln(a + b)
    near = a * jnp.log(x) + b * jnp.log(rest) - log_beta - jnp.log(a * fraction)
    return jnp.where(direct, near, jnp.log(-jnp.expm1(jnp.where(direct, -1.0, near))))
