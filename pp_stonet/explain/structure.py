"""The edges of one sparse estimate: Theorem 1's threshold, and a tanh network's minimal form."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np

from pp_stonet.train.iro import A4_EXPONENT

# A layer's weights (source, unit) and biases (unit,). A skip path's rows follow the hidden units'.
Weights = tuple[np.ndarray, np.ndarray]


def error_rate(
    layers: Sequence[Weights], inputs: np.ndarray, variances: Sequence[float], logistic: bool
) -> float:
    """The r_n of Theorem 1, with c_1 = c_2 = c_3 = 1.

    Each power d^s, the bound on a neuron's regressors, is the most that any neuron of the layer
    has. kappa_min is the least eigenvalue of the covariance of the inputs in use, but for
    directions in which they do not vary (a full set of levels has one).
    """
    count = len(inputs)
    used = np.any(layers[0][0] != 0, axis=1)
    eigenvalues = np.ones(1)
    if used.any():
        eigenvalues = np.linalg.eigvalsh(np.atleast_2d(np.cov(inputs[:, used], rowvar=False)))
    kappa = eigenvalues[eigenvalues > 1e-8 * eigenvalues[-1]].min()
    total = 0.0
    for depth, (weight, _) in enumerate(layers):
        size = weight.shape[1] * max(int(np.count_nonzero(weight, axis=0).max()), 1)
        log_sources = math.log(max(len(weight), 2))
        below = variances[depth - 1] ** 2 if depth else kappa**2
        if logistic and depth == len(layers) - 1:
            total += size * log_sources ** (2 / 3) / count ** (2 * (1 - A4_EXPONENT) / 3) / below
        else:
            total += variances[depth] * size * log_sources / count / below
    return float(total)


def thresholded(layers: Sequence[Weights], threshold: float) -> list[Weights]:
    """Part (iii) of Theorem 1: keep the weights and biases whose size is above the threshold."""
    return [(w * (np.abs(w) > threshold), b * (np.abs(b) > threshold)) for w, b in layers]


def pruned(layers: Sequence[Weights], activation: Callable[..., Any]) -> list[Weights]:
    """The same function, without constant units and without those that feed nothing.

    A constant moves into the next layer's bias. A unit that is gone has no edges and no bias.
    """
    reduced = [(np.array(weight, float), np.array(bias, float)) for weight, bias in layers]
    pairs = list(pairwise(reduced))
    for (weight, bias), (outgoing, next_bias) in pairs:
        constant = np.flatnonzero(~weight.any(axis=0))
        next_bias += np.asarray(activation(bias))[constant] @ outgoing[constant]
        outgoing[constant] = 0
    for (weight, bias), (outgoing, _) in reversed(pairs):
        dead = ~outgoing[: len(bias)].any(axis=1)
        weight[:, dead], bias[dead] = 0, 0
    return reduced


def minimal(layers: Sequence[Weights], tolerance: float = 1e-6) -> list[Weights]:
    """The same tanh network, with its superfluous units given no edges and no bias.

    By Sussmann's theorem (Theorem 3 of Shen and Lin), one hidden layer is minimal once it is
    pruned and no two units are equal up to sign. A duplicate's outgoing weights join its twin's.
    Deeper networks are reduced in the same way, until nothing changes.
    """
    reduced = pruned(layers, np.tanh)
    for (weight, bias), (outgoing, _) in pairwise(reduced):
        live = np.flatnonzero(weight.any(axis=0))
        units = np.vstack([weight, bias]).T[live]
        for j, sign in product(range(len(live)), (1, -1)):
            twins = np.abs(units[:j] - sign * units[j]).max(axis=1) <= tolerance
            if twins.any():
                outgoing[live[np.argmax(twins)]] += sign * outgoing[live[j]]
                outgoing[live[j]] = 0
    same = all(np.array_equal(a[0], b[0]) for a, b in zip(layers, reduced, strict=True))
    return reduced if same else minimal(reduced, tolerance)
