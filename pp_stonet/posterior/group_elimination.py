"""Take one factor's group effects out of a regression, a group at a time.

Given the other coefficients b, the effects of a group are a small regression of their own, with
mean `own - B b` and precision L L'. What is left for b is a regression on the columns less their
part within each group, with the rows B added for the effects' prior. So the cost is linear in the
groups, as in lme4 (Bates et al., 2015).

`own` and B minimise the sums of squares that they leave, so those have no gradient through them.
That spares the backward pass every sum by group of a whole design.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.model.linear import Linear


class Eliminated(NamedTuple):
    design: Array  # (row + effect, regressor), and with it:
    curvature: Array
    score: Array
    effects: Callable[[Array], Array]  # from b to the effects (group, effect) that xi stands for
    log_determinant: Array  # of L


def eliminate(part: Linear, xi: Array, design: Array, curvature: Array, score: Array) -> Eliminated:
    """`xi` (group, effect) is L' times the effects' distance from their mean."""
    # An effect at a time: XLA is slower on arrays of (row, effect, regressor).
    (groups, width), Z, code = xi.shape, list(part.design.T), jnp.asarray(part.group).clip(0)

    def by_group(x: Array) -> Array:
        """(group, effect, ...): Z'x, for x (row, ...)."""
        sums = [jax.ops.segment_sum((z * x.T).T, code, groups, mode="clip") for z in Z]
        return jnp.stack(sums, 1)

    def at_rows(effects: Array) -> Array:
        """(row, ...): Z times effects (group, effect, ...)."""
        each = [(z * effects[:, a].at[code].get(mode="clip").T).T for a, z in enumerate(Z)]
        return sum(each[1:], each[0])

    precision = jnp.stack([by_group(curvature * z) for z in Z], 2) + jnp.eye(width)[None]
    lower = jnp.linalg.cholesky(precision)
    identity = jnp.broadcast_to(jnp.eye(width), lower.shape)
    inverse = jax.lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)
    covariance = inverse.mT @ inverse

    def mean(score: Array) -> Array:
        return jnp.einsum("gab,gb->ga", covariance, by_group(score))

    def effects(b: Array) -> Array:
        return mean(score - curvature * (design @ b)) + jnp.einsum("ga,gab->gb", xi, inverse)

    slopes = jax.lax.stop_gradient(covariance @ by_group(curvature[:, None] * design))
    own = jax.lax.stop_gradient(mean(score))
    return Eliminated(
        jnp.vstack([design - at_rows(slopes), slopes.reshape(xi.size, design.shape[1])]),
        jnp.append(curvature, jnp.ones(xi.size)),
        jnp.append(score - curvature * at_rows(own), own.ravel()),
        effects,
        jnp.log(jnp.diagonal(lower, axis1=1, axis2=2)).sum(),
    )
