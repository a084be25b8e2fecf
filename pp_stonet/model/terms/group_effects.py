"""Intercepts and slopes that vary by group, from a normal population.

A group's effects are `diag(spread) L z`, where L is the Cholesky factor of their correlations,
under the uniform LKJ prior, and z is standard normal. A row whose code is -1 is of a new group,
whose z is drawn afresh in each posterior draw, and shared by the rows with its number.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.special import ndtri

from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.program import key_of_draw
from pp_stonet.model.sites import Factor, Information, tag
from pp_stonet.model.terms.base import AtRows, Term
from pp_stonet.model.user_priors import Named, distribution
from pp_stonet.runtime.rows import GROUP, NEW_GROUP, POINT, POINTS, SLOPES

# A spread's joint mode with its effects is 0, so trainers hold it here.
_HELD_SPREAD = 0.5


class Population(NamedTuple):
    """One grouping factor's effects. Its columns of the rows' slopes follow the last one's."""

    groups: int
    spreads: tuple[Named, ...]  # the prior of each
    trained: bool  # whether trainers fit the effects, or leave them at 0
    centred: bool = False  # for one effect: whether its site is the effect itself, and not z


def stem(prefix: str, population: int) -> str:
    """How the names of a population's sites begin."""
    return f"{prefix}group{population}_"


class GroupEffects(Term):
    linear = True

    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        populations, prefix = (
            [Population(*own) for own in given[self.name]],
            given.get("prefix", ""),
        )
        each = [_sample(stem(prefix, k), own, shape) for k, own in enumerate(populations)]

        def at_rows(X: Array) -> Any:
            summands, start = [], 0
            for k, (z, spread, root) in enumerate(each):
                code, slopes = given[GROUP][:, k], given[SLOPES][:, start : start + len(root)]
                start += len(root)
                design = jnp.einsum("ra,a...,ab->rb...", slopes, spread, root)
                if not (shape or populations[k].centred):
                    announce(Linear(f"{stem(prefix, k)}z", design, code, len(prefix) > 0))
                own = z[jnp.maximum(code, 0)]
                if POINT in given:
                    own = _points(stem(prefix, k), z.shape[1:])[given[POINT]]
                elif NEW_GROUP in given:
                    fresh = _fresh(stem(prefix, k), given[NEW_GROUP][:, k], z.shape[1:])
                    own = jnp.where(code < 0, fresh.T, own.T).T
                summands.append((design * own).sum(axis=1))
            return sum(summands[1:], summands[0])

        return at_rows


def _sample(stem: str, population: Population, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """z (group, effect, ...), the spreads (effect, ...), and L."""
    width, hold = len(population.spreads), None if population.trained else 0.0
    known = 2.0 * population.groups  # what the effects would say of a log spread, if they were seen
    spreads = [
        _spread(f"{stem}spread{j}", prior, shape, known)
        for j, prior in enumerate(population.spreads)
    ]
    spread, root = numpyro.deterministic(f"{stem}spreads", jnp.stack(spreads)), jnp.eye(1)
    if width > 1:
        lkj = dist.LKJCholesky(width)
        root = numpyro.sample(f"{stem}root", lkj, infer=tag("parameter", most=Information(known)))
    numpyro.deterministic(f"{stem}correlation", root @ root.T)
    size = spread[None] if population.centred else 1.0
    factors = [Factor(f"{stem}spread0")] if width == 1 and not population.centred else []
    prior = dist.Normal(0.0, size).expand((population.groups, width, *shape)).to_event()
    z = numpyro.sample(f"{stem}z", prior, infer=tag("effect", hold, factors)) / size
    numpyro.deterministic(f"{stem}effects", jnp.einsum("a...,ab,gb...->ga...", spread, root, z))
    return z, spread, root


def _spread(name: str, prior: Named, shape: tuple[int, ...], known: float) -> Array:
    """Chains start where trainers hold a spread, so that must not be far out in its prior."""
    with jax.ensure_compile_time_eval():
        mean, sd = float(distribution(prior).mean), float(distribution(prior).variance) ** 0.5
    hold, own = _HELD_SPREAD, 1.0
    if math.isfinite(sd):
        hold, own = min(max(_HELD_SPREAD, mean - sd), mean + sd), (mean / sd) ** 2
    infer = tag("spread", hold, most=Information(known + own))
    return numpyro.sample(name, distribution(prior).expand(shape).to_event(), infer=infer)


def _points(stem: str, shape: tuple[int, ...]) -> Array:
    """A Latin hypercube (point, ...) of normal quantiles, of mean 0 and variance 1."""
    quantiles = ndtri((np.arange(POINTS) + 0.5) / POINTS)
    table = np.multiply.outer(quantiles / quantiles.std(), np.ones(shape))
    return jnp.asarray(np.random.default_rng(list(stem.encode())).permuted(table, axis=0))


def _fresh(stem: str, code: Array, shape: tuple[int, ...]) -> Array:
    key = key_of_draw(zlib.crc32(stem.encode()) >> 1)
    return jax.vmap(lambda own: jax.random.normal(jax.random.fold_in(key, own), shape))(code)
