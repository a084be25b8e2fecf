"""Intercepts and slopes that vary by group, from a normal population.

A group's effects are `diag(spread) L z`, where L is the Cholesky factor of their correlations,
under the uniform LKJ prior, and z is standard normal. A row whose code is -1 is of a new group,
whose z is drawn afresh in each posterior draw, and shared by the rows with its number.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.layout import Factor, tag
from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.program import key_of_draw
from pp_stonet.model.terms.base import AtRows, Term
from pp_stonet.model.user_priors import Named, distribution
from pp_stonet.runtime.rows import GROUP, NEW_GROUP, SLOPES

_FIRST_STREAM = 100
# A spread's joint mode with its effects is 0, so trainers hold it here.
_HELD_SPREAD = 0.5


class Population(NamedTuple):
    """One grouping factor's effects. Its columns of the rows' slopes follow the last one's."""

    groups: int
    spreads: tuple[Named, ...]  # the prior of each
    trained: bool  # whether trainers fit the effects, or leave them at 0


def site(population: int, name: str) -> str:
    return f"group{population}_{name}"


class GroupEffects(Term):
    linear = True

    def sample(self, given: Mapping[str, Any], shape: tuple[int, ...]) -> AtRows:
        each = [_sample(k, Population(*own), shape) for k, own in enumerate(given[self.name])]

        def at_rows(X: Array) -> Any:
            summands, start = [], 0
            for k, (z, spread, root) in enumerate(each):
                code, slopes = given[GROUP][:, k], given[SLOPES][:, start : start + len(root)]
                start += len(root)
                design = jnp.einsum("ra,a...,ab->rb...", slopes, spread, root)
                if not shape:
                    announce(Linear(site(k, "z"), design, code))
                own = z[jnp.maximum(code, 0)]
                if NEW_GROUP in given:
                    fresh = _fresh(k, given[NEW_GROUP][:, k], z.shape[1:])
                    own = jnp.where(code < 0, fresh.T, own.T).T
                summands.append((design * own).sum(axis=1))
            return sum(summands[1:], summands[0])

        return at_rows


def _sample(k: int, population: Population, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """z (group, effect, ...), the spreads (effect, ...), and L."""
    width = len(population.spreads)
    names = [site(k, f"spread{j}") for j in range(width)]
    spreads = [
        numpyro.sample(name, distribution(prior).expand(shape).to_event(), infer=_held(prior))
        for name, prior in zip(names, population.spreads, strict=True)
    ]
    spread, root = numpyro.deterministic(site(k, "spreads"), jnp.stack(spreads)), jnp.eye(1)
    if width > 1:
        root = numpyro.sample(site(k, "root"), dist.LKJCholesky(width), infer=tag("parameter"))
        numpyro.deterministic(site(k, "correlation"), root @ root.T)
    unit = dist.Normal(0.0, 1.0).expand((population.groups, width, *shape)).to_event()
    factors = [Factor(names[0])] if width == 1 else []
    infer = tag("effect", None if population.trained else 0.0, factors)
    z = numpyro.sample(site(k, "z"), unit, infer=infer)
    numpyro.deterministic(site(k, "effects"), jnp.einsum("a...,ab,gb...->ga...", spread, root, z))
    return z, spread, root


def _held(prior: Named) -> dict[str, Any]:
    """Chains start where trainers hold a spread, so that must not be far out in its prior."""
    with jax.ensure_compile_time_eval():
        mean, sd = float(distribution(prior).mean), float(distribution(prior).variance) ** 0.5
    near = min(max(_HELD_SPREAD, mean - sd), mean + sd) if math.isfinite(sd) else _HELD_SPREAD
    return tag("parameter", near)


def _fresh(k: int, code: Array, shape: tuple[int, ...]) -> Array:
    key = key_of_draw(_FIRST_STREAM + k)
    return jax.vmap(lambda own: jax.random.normal(jax.random.fold_in(key, own), shape))(code)
