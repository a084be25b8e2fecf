"""Integrate one row's latents out, by simulation.

Latents are written as maps of standard normal variables z wherever their priors allow. Means use
antithetic pairs, and so are exact where the response is linear in z.

A sharp response confines z to a thin sheet, which draws from the prior would miss. So its density
uses line sampling (Koutsourelakis, Pradlwarter and Schuëller, 2004). Random lines run along the
gradient of the response's mean. On each, Gauss-Newton steps from either side find where the mean
meets the response. The normal approximations there and the prior then give one point each, for
multiple importance sampling with the approximations as a control variate (Owen and Zhou, 2000).
That is exact in a linear Gaussian model, and consistent in any.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from pp_stonet.model.distributions import is_categorical, offers, unmasked
from pp_stonet.model.program import Program, Run
from pp_stonet.runtime.rows import Rows, Values

_STARTS, _FIRST_MOVE = np.array([-0.8, 0.8], np.float32), 0.5  # on a line; and outwards, a share
_SECANT_STEPS, _REACH, _LEAST_MOVE = 3, 6.0, 1e-3
_PASSES = 8  # prior draws that cost about as much as a line
_WITHOUT_PAIRS = 2  # times as many draws, if some site has no standard form


class Integral(NamedTuple):
    log_likelihood: Array
    error: Array  # its Monte Carlo standard error


class _Row:
    def __init__(self, program: Program, values: Values, row: Rows) -> None:
        self.program, self.values, self.row = program, values, row
        zeros = {s.name: jnp.zeros((1, *s.shape)) for s in program.live_sites if s.standard}
        self.origin, self._unravel = ravel_pytree(zeros)
        self.all_standard = len(zeros) == len(program.live_sites)

    def run(self, z: Array, key: Array) -> Run:
        """`key` draws the sites that have no standard form."""
        program, standard = self.program, self._unravel(z)
        return program.run(
            self.values, self.row, key=key, draw=program.live_sites, standard=standard
        )

    def points(self, key: Array, count: int) -> tuple[Array, Array]:
        first, second = jax.random.split(key)
        return jax.random.normal(first, (count, self.origin.size)), jax.random.split(second, count)

    def moments(self, z: Array, key: Array) -> tuple[Array, Array]:
        fn = unmasked(self.run(z, key).response)
        return fn.mean.ravel()[0], jnp.ravel(fn.variance)[0]


def over_latents(
    fn: Callable[[Run, Array], Any],
    program: Program,
    values: Values,
    row: Rows,
    key: Array,
    pairs: int,
) -> Any:
    """`fn(run, key)` at draws of the latents from their prior, along a new first axis."""
    own = _Row(program, values, row)
    z, keys = own.points(key, pairs * (1 if own.all_standard else _WITHOUT_PAIRS))
    others = jax.vmap(jax.random.split)(keys)

    def at(z: Array, key: Array) -> Any:
        return fn(own.run(z, key), jax.random.fold_in(key, 1))

    return jax.vmap(at)(jnp.concatenate([z, -z]), others.ravel())


def log_density(run: Run, y: Array) -> Array:
    """Factors count, as they usually stand for a response that was only partly seen."""
    return run.response.log_prob(y).sum() + run.log_factors[0]


def integral(program: Program, values: Values, row: Rows, key: Array, lines: int) -> Integral:
    """log p(y | x), without any temperature or weight."""
    own, y = _Row(program, values, row), row[program.target]
    fn = unmasked(own.run(own.origin, key).response)
    scalar = y.size == 1 and not is_categorical(fn) and offers(fn, "mean", "variance")
    if not (scalar and own.origin.size):
        each = jax.vmap(lambda *x: log_density(own.run(*x), y))(*own.points(key, _PASSES * lines))
        return _ratio(each, jnp.ones_like(each))

    gradient = jax.grad(lambda z: own.moments(z, key)[0])(own.origin)
    gradient = jnp.nan_to_num(gradient, posinf=0, neginf=0)
    slope = jnp.linalg.norm(gradient)
    direction = jnp.where(slope > 0, gradient / slope, own.origin.at[0].set(1))

    def on_line(z: Array, key: Array) -> tuple[Array, Array]:
        def point(t: Array) -> Array:
            return z + (t - z @ direction) * direction

        centres, spreads, evidence = jax.vmap(
            lambda start: _meeting(lambda t: own.moments(point(t), key), y.ravel()[0], start)
        )(jnp.asarray(_STARTS, z.dtype))
        centres, spreads = jnp.append(centres, 0), jnp.append(spreads, 1)
        t = centres + spreads * jax.random.normal(jax.random.fold_in(key, 1), centres.shape)
        proposals = norm.logpdf(t[:, None], centres[None], spreads[None])
        weights = -logsumexp(proposals, axis=1)
        densities = jax.vmap(lambda t: log_density(own.run(point(t), key), y))(t)
        control = proposals[:, :-1] + jax.nn.log_softmax(evidence)[None] + weights[:, None]
        return logsumexp(densities + proposals[:, -1] + weights), jnp.exp(control).sum()

    return _ratio(*jax.vmap(on_line)(*own.points(key, lines)))


def _meeting(
    moments: Callable[[Array], tuple[Array, Array]], y: Array, start: Array
) -> tuple[Array, Array, Array]:
    """The mean, the spread and the log evidence of t ~ N(0, 1) given y, near `start`."""

    def step(state: Any, first: Array) -> Any:
        t, last, last_mean, slope = state
        mean, variance = moments(t)
        slope = jnp.where(jnp.abs(t - last) > _LEAST_MOVE, (mean - last_mean) / (t - last), slope)
        total, gap = variance + slope**2, y - mean + slope * t
        found = jnp.stack(
            [
                jnp.clip(slope * gap / total, -_REACH, _REACH),
                jnp.sqrt(variance / total),
                -(gap**2 / total + jnp.log(total)) / 2,
            ]
        )
        found = jnp.where(jnp.isfinite(found).all() & (found[1] > 0), found, jnp.array([0, 1, 0]))
        return (jnp.where(first, (1 + _FIRST_MOVE) * t, found[0]), t, mean, slope), found

    firsts = np.arange(1 + _SECANT_STEPS) == 0
    found = jax.lax.scan(step, (start, start, 0 * start, 0 * start), firsts)[1][-1]
    return found[0], found[1], found[2]


def _ratio(log_terms: Array, control: Array) -> Integral:
    """The log of the terms' sum over that of a control of mean 1, by the delta method."""
    total, count = logsumexp(log_terms), len(control)
    residuals = jnp.exp(log_terms - total) - control / control.sum()
    error = jnp.sqrt((residuals**2).sum() * count / (count - 1))
    return Integral(total - jnp.log(control.sum()), jnp.nan_to_num(error))
