"""Laplace priors on the weights of a block.

A weight from source i to unit j is, non-centred,

    w[i, j] = tau * s[i] * u[i, j],    u[i, j] ~ Laplace(0, 1),

with one scale `tau ~ HalfCauchy(1 / sqrt(sources))` for each weight matrix. The plain prior
("laplace") has s = 1. The hierarchical one has `s[i] ~ HalfCauchy(1)` for each input and unit.

With hidden layers the hierarchical prior also learns how sparse the weights within a unit are. It
replaces u by `(1 - k) u + k u^3 / 6`, with `k ~ Uniform(0, 1)`. The mean size is the same at any
k, but near 1 a few weights carry all of it.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.layout import Layout

PRIORS = ("hierarchical", "laplace")


def tag(role: str, hold: float | None = None) -> dict[str, Any]:
    """The `infer` entry that tells our algorithms a site's role.

    The trainer keeps a site at `hold`, if given, and leaves it to the chains.
    """
    return {"stonet": role, "hold": hold}


def sharpen(u: Array, sparsity: Array | float) -> Array:
    return u * (1 - sparsity + sparsity / 6 * u * u)


def unsharpen(value: np.ndarray, sparsity: float) -> np.ndarray:
    """The inverse of `sharpen`, for a sparsity between 0 and 1: a depressed cubic's one root."""
    radius = np.sqrt(2 * (1 - sparsity) / sparsity)
    return 2 * radius * np.sinh(np.arcsinh(3 * value / (sparsity * radius**3)) / 3)


def sample_weights(layout: Layout) -> dict[str, Array]:
    """Sample every weight matrix of a block, keyed by the name of its Laplace site."""
    source_scales: dict[str, Array] = {}
    weights = {}
    sparsity: Array | float = 0.0
    if layout.sparsity:
        sparsity = numpyro.sample(layout.sparsity, dist.Uniform(0.0, 1.0), infer=tag("scale", 0.0))
    for path in layout.paths:
        sources = max(path.owner) + 1
        scale = numpyro.sample(
            path.layer_scale, dist.HalfCauchy(sources**-0.5), infer=tag("scale", 1.0)
        )
        if path.source_scale is not None:
            if path.source_scale not in source_scales:
                source_scales[path.source_scale] = numpyro.sample(
                    path.source_scale,
                    dist.HalfCauchy(jnp.ones(sources)).to_event(1),
                    infer=tag("scale", 1.0),
                )
            by_source = source_scales[path.source_scale]
            if path.owner != tuple(range(sources)):
                by_source = by_source[np.array(path.owner)]
            scale = scale * by_source[:, None]
        unit = dist.Laplace(jnp.zeros((len(path.owner), path.units)), 1.0).to_event(2)
        u = numpyro.sample(path.weight, unit, infer=tag("weight"))
        weights[path.weight] = scale * (sharpen(u, sparsity) if layout.sparsity else u)
    return weights
