"""Intervals of a peer whose predictive distribution is an equal mixture of normals."""

import math

import numpy as np

_DRAWS = 16_000


def mixture_intervals(means, sds, level):
    """Each row's mean, and central interval by simulation, from arrays (component, row)."""
    shape = (math.ceil(_DRAWS / len(means)), *means.shape)
    draws = np.random.default_rng(0).normal(means, sds, shape)
    return means.mean(axis=0), *np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))
