"""The edges of one sparse estimate: Theorem 1's threshold, and a tanh network's minimal form."""

import math
from collections.abc import Sequence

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


def minimal(layers: Sequence[Weights], tolerance: float = 1e-6) -> list[Weights]:
    """The same tanh network, with its superfluous units given no edges and no bias.

    By Sussmann's theorem (Theorem 3 of Shen and Lin), one hidden layer is minimal once no unit is
    constant, none lacks an outgoing weight, and no two are equal up to sign. A constant moves into
    the next layer's bias, and a duplicate's outgoing weights join its twin's. Deeper networks are
    reduced in the same way, layer by layer, until nothing changes.
    """
    reduced = [(np.array(weight, float), np.array(bias, float)) for weight, bias in layers]
    while True:
        before = sum(np.count_nonzero(part) for layer in reduced for part in layer)
        for (weight, bias), (outgoing, next_bias) in zip(reduced, reduced[1:], strict=False):
            units = np.vstack([weight, bias]).T
            for j, unit in enumerate(units):
                if not weight[:, j].any():
                    next_bias += math.tanh(bias[j]) * outgoing[j]
                    outgoing[j] = 0
                    continue
                for sign in (1, -1):
                    twins = np.abs(units[:j] - sign * unit).max(axis=1) <= tolerance
                    twins &= weight[:, :j].any(axis=0)
                    if twins.any():
                        outgoing[np.argmax(twins)] += sign * outgoing[j]
                        outgoing[j] = 0
            dead = ~outgoing[: len(bias)].any(axis=1)
            weight[:, dead], bias[dead] = 0, 0
        if before == sum(np.count_nonzero(part) for layer in reduced for part in layer):
            return reduced
