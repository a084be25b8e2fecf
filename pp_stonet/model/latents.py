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
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from pp_stonet.model.cells import ROLE
from pp_stonet.model.distributions import is_categorical, offers, unmasked
from pp_stonet.model.program import Program, Run
from pp_stonet.runtime.rows import Rows, Values

_STARTS, _FIRST_MOVE = np.array([-0.8, 0.8], np.float32), 0.5  # on a line; and outwards, a share
_SECANT_STEPS, _REACH, _LEAST_MOVE = 3, 6.0, 1e-3
_PASSES = 8  # prior draws that cost about as much as a line
_FIRST_STREAM = 2**20
_WITHOUT_PAIRS = 2  # times as many draws, if some site has no standard form


class Integral(NamedTuple):
    log_likelihood: Array
    error: Array  # its Monte Carlo standard error


class RowLatents:
    """Those of a row's latents that `values` lack, and the random numbers of their integrals."""

    def __init__(
        self,
        program: Program,
        values: Values,
        row: Rows,
        key: Array,
        pairs: int = 0,
        lines: int = 0,
    ) -> None:
        self.program, self.values, self.row, self.key = program, values, row, key
        sites = [site for site in program.live_sites if site.name not in values]
        self.origin, self._unravel = ravel_pytree(
            {site.name: jnp.zeros((1, *site.shape)) for site in sites if site.standard}
        )
        self.pairs = pairs * (1 if all(site.standard for site in sites) else _WITHOUT_PAIRS)
        self.lines, self.drawn = lines, tuple(site for site in sites if site.role != ROLE)
        # The cells' distribution is costly, and no other latent changes it. So it is found once.
        first = program.run(values, row, key=key, draw=tuple(sites))
        self.cells = {site.name: first.prior(site.name) for site in sites if site.role == ROLE}
        fn = unmasked(first.response)
        scalar = fn.shape() == (1,) and not is_categorical(fn) and offers(fn, "mean", "variance")
        self.on_lines = bool(scalar and self.origin.size)
        count = self.pairs + lines * (1 if self.on_lines else _PASSES)
        more = (len(_STARTS) + 1) * bool(lines)
        self._normals = jax.random.normal(key, (count, self.origin.size + more))

    def each(self, fn: Callable[[Run, Array], Any]) -> Any:
        """`fn(run, key)` at the antithetic draws, along a new first axis."""
        z = self._normals[: self.pairs, : self.origin.size]

        def at(z: Array, number: Array) -> Any:
            return fn(self._run(z, -1 - number), self._key(-1 - number - 2 * self.pairs))

        return jax.vmap(at)(jnp.concatenate([z, -z]), jnp.arange(2 * self.pairs))

    def integral(self) -> Integral:
        """log p(y | x), without any temperature or weight."""
        y = self.row[self.program.target]
        z, noises = jnp.split(self._normals[self.pairs :], [self.origin.size], axis=1)
        numbers = jnp.arange(len(z))
        if not self.on_lines:
            each = jax.vmap(lambda *x: log_density(self._run(*x), y))(z, numbers)
            return _ratio(each, jnp.ones_like(each))
        gradient = jax.grad(lambda z: self._moments(z, 0)[0])(self.origin)
        gradient = jnp.nan_to_num(gradient, posinf=0, neginf=0)
        slope = jnp.linalg.norm(gradient)
        direction = jnp.where(slope > 0, gradient / slope, self.origin.at[0].set(1))

        def on_line(z: Array, noise: Array, number: Array) -> tuple[Array, Array]:
            def point(t: Array) -> Array:
                return z + (t - z @ direction) * direction

            meet = partial(_meeting, lambda t: self._moments(point(t), number), y.ravel()[0])
            centres, spreads, evidence = jax.vmap(meet)(jnp.asarray(_STARTS, z.dtype))
            centres, spreads = jnp.append(centres, 0), jnp.append(spreads, 1)
            t = centres + spreads * noise
            proposals = norm.logpdf(t[:, None], centres[None], spreads[None])
            weights = -logsumexp(proposals, axis=1)
            densities = jax.vmap(lambda t: log_density(self._run(point(t), number), y))(t)
            control = proposals[:, :-1] + jax.nn.log_softmax(evidence)[None] + weights[:, None]
            return logsumexp(densities + proposals[:, -1] + weights), jnp.exp(control).sum()

        return _ratio(*jax.vmap(on_line)(z, noises, numbers))

    def _key(self, number: Any) -> Array:
        return jax.random.fold_in(self.key, _FIRST_STREAM + number)

    def _run(self, z: Array, number: Any) -> Run:
        """The key of this `number` draws the sites that have no standard form."""
        standard = self._unravel(z)
        cells = {name: fn.from_standard(standard.pop(name)) for name, fn in self.cells.items()}
        return self.program.run(
            self.values | cells, self.row, key=self._key(number), draw=self.drawn, standard=standard
        )

    def _moments(self, z: Array, number: Any) -> tuple[Array, Array]:
        fn = unmasked(self._run(z, number).response)
        return fn.mean.ravel()[0], jnp.ravel(fn.variance)[0]


def log_density(run: Run, y: Array) -> Array:
    """Factors count, as they usually stand for a response that was only partly seen."""
    return run.response.log_prob(y).sum() + run.log_factors[0]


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
