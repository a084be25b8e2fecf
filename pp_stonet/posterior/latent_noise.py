"""A change of variables that all but integrates a block's latent noise out.

Given its noisy layers a network's weights can hardly move, though the data may say little of them.
A row's response informs its noise z mostly along one direction d: the output's gradient at z = 0.
So split z into t d and the rest. On the line through that rest, two Gauss-Newton steps give the
posterior of t a mean m and a spread k, and

    t = m + k u

leaves u and the rest, together zeta, near a standard normal whatever the weights. The global sites
move with zeta fixed, so that z follows them. Neither m nor k depends on t, so the Jacobian is k. As
in `output_layer.py`, the approximation decides only how well the chains mix.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.model.program import Program
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values

_FLAT = 1e-12


def following_sites(program: Program) -> list[str]:
    """The layers' noise, if it reaches the response through one output that is whitened."""
    whitened = any(site.role == "bias" for site in output_layer.replaced_sites(program))
    if not whitened or program.blocks[0].outputs > 1 or program.two_parts or program.columns > 1:
        return []
    return [site.name for site in program.live_sites if site.role == "latent"]


class Line(NamedTuple):
    """Each row's line through a point, which z and zeta share. Arrays are (row, 1)."""

    direction: Values  # (row, unit), by site
    place: Array  # of the point
    mean: Array
    spread: Array
    variance: Array  # that the noise adds to the output's

    @classmethod
    def through(cls, point: Values, target: Target, centre: Array, z: Values) -> "Line":
        """`target` holds the noise at 0, and `centre` is as in `output_layer.restore`."""
        program = target.program

        def output(noise: Values) -> Array:
            return output_layer.output_of(program, target.run(z | noise))

        quiet, pull = jax.vjp(output, {name: target.latents[name] for name in point})
        (gradient,) = pull(jnp.ones_like(quiet))
        variance = _dot(gradient, gradient)
        inverse = jnp.where(variance > _FLAT, jax.lax.rsqrt(jnp.maximum(variance, _FLAT)), 0)
        direction = {name: inverse * x for name, x in gradient.items()}
        place = _dot(direction, point)
        called = target.run(z).passes[program.blocks[0].name]
        curvature, score = output_layer.expansion(target._replace(variance=0.0), centre, z, called)

        def along(t: Array) -> Array:
            return output(_moved(point, direction, t - place)) - quiet

        def posterior(intercept: Array, slope: Array) -> tuple[Array, Array]:
            spread = jax.lax.rsqrt(1 + curvature * slope**2)
            return spread**2 * slope * (score - curvature * intercept), spread

        first, _ = posterior(along(jnp.zeros_like(place)), inverse * variance)
        value, slope = jax.jvp(along, (first,), (jnp.ones_like(first),))
        return cls(direction, place, *posterior(value - slope * first, slope), variance)

    def noise(self, zeta: Values) -> tuple[Values, Array]:
        """From the point as zeta: the noise, and each row's log Jacobian."""
        t = self.mean + self.spread * self.place
        return _moved(zeta, self.direction, t - self.place), jnp.log(self.spread[:, 0])

    def zeta(self, noise: Values) -> Values:
        """From the point as the noise."""
        return _moved(noise, self.direction, (self.place - self.mean) / self.spread - self.place)


def refreshed(noise: Values, target: Target, centre: Array, z: Values, key: Array) -> Any:
    """A Metropolis step from a standard normal zeta, for each row.

    Returns zeta, the rows' log densities, and the variance as in `Line`.
    """
    for_accept, *keys = jax.random.split(key, 1 + len(noise))
    fresh = {
        name: jax.random.normal(k, noise[name].shape) for name, k in zip(noise, keys, strict=True)
    }

    def judged(point: Values, is_zeta: Array) -> Any:
        line = Line.through(point, target, centre, z)
        noise = _chosen(is_zeta, line.noise(point)[0], point)
        zeta = _chosen(is_zeta, point, line.zeta(point))
        log_rows = target.run(z | noise).log_rows[:, None]
        log_weight = log_rows + jnp.log(line.spread) + _dot(zeta, zeta) / 2
        return (zeta, log_rows, line.variance), log_weight

    both = jax.tree.map(lambda *x: jnp.stack(x), noise, fresh)
    candidates, (old, new) = jax.vmap(judged)(both, jnp.array([False, True]))
    taken = jnp.log(jax.random.uniform(for_accept, new.shape)) < new - old
    return jax.tree.map(lambda x: jnp.where(taken, x[1], x[0]), candidates)


def _chosen(condition: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda *x: jnp.where(condition, *x), first, second)


def _dot(first: Values, second: Values) -> Array:
    return jnp.stack([(x * second[name]).sum(axis=1) for name, x in first.items()]).sum(0)[:, None]


def _moved(point: Values, direction: Values, distance: Array) -> Values:
    return {name: x + distance * direction[name] for name, x in point.items()}
