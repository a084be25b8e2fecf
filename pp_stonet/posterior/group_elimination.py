"""Take one factor's group effects out of a regression, a group at a time.

Given the other coefficients b, the effects of a group are a small regression of their own, with
mean `own - B b` and precision L L'. What is left for b is a regression on the columns less their
part within each group, with the rows B added for the effects' prior. So the cost is linear in the
groups, as in lme4 (Bates et al., 2015).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.model.linear import Linear


class Eliminated(NamedTuple):
    design: Array  # (row + effect, regressor), and with it:
    curvature: Array
    score: Array
    own: Array  # (group, effect): the effects that xi stands for, where b is 0
    slopes: Array  # B (group, effect, regressor)
    log_determinant: Array  # of L


def eliminate(part: Linear, xi: Array, design: Array, curvature: Array, score: Array) -> Eliminated:
    """`xi` (group, effect) is L' times the effects' distance from their mean."""
    (groups, width), Z, code = xi.shape, part.design, jnp.asarray(part.group)
    weighted = jnp.column_stack([curvature[:, None] * jnp.hstack([Z, design]), score])
    # An effect at a time: XLA is slower on arrays of (row, effect, regressor).
    sums = jnp.stack([jax.ops.segment_sum(z[:, None] * weighted, code, groups) for z in Z.T], 1)
    lower = jnp.linalg.cholesky(sums[..., :width] + jnp.eye(width)[None])
    identity = jnp.broadcast_to(jnp.eye(width), lower.shape)
    inverse = jax.lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)
    solved = inverse.mT @ (inverse @ sums[..., width:])
    slopes, own = solved[..., :-1], solved[..., -1] + jnp.einsum("ga,gab->gb", xi, inverse)
    within = design - sum(Z[:, a, None] * slopes[:, a][code] for a in range(width))
    return Eliminated(
        jnp.vstack([within, slopes.reshape(xi.size, design.shape[1])]),
        jnp.append(curvature, jnp.ones(xi.size)),
        jnp.append(score, jnp.zeros(xi.size)),
        own,
        slopes,
        jnp.log(jnp.diagonal(lower, axis1=1, axis2=2)).sum(),
    )
