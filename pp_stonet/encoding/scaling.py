"""Centring and scaling in float64, so that neither units nor an outlier change the rest."""

import numpy as np

LINEAR_RANGE = 20.0
# Against the 90th percentile of the distances from the median: 33 sd for Gaussian data.
_OUTLIER_FACTOR = 20.0


def is_constant(values: np.ndarray) -> bool:
    """Whether finite values are all the same, but for rounding in their last bits."""
    low, high = float(values.min()), float(values.max())
    return high - low <= 2 * float(np.spacing(max(abs(low), abs(high))))


def moments(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Mean and standard deviation, without overflow or underflow in the squares."""
    exponent = int(np.frexp(np.abs(values).max())[1])
    shrunk = np.ldexp(values, -exponent)
    mean = np.average(shrunk, weights=weights)
    sd = np.sqrt(np.average((shrunk - mean) ** 2, weights=weights))
    return float(np.ldexp(mean, exponent)), float(np.ldexp(sd, exponent))


def find_outliers(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Mask the values so far out that their variance would flatten all the others.

    Values at the median are left out of the yardstick, so the few non-zero cells of a sparse
    column are measured against each other and not against zero.
    """
    median = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    distance = np.abs(values / 2 - median / 2)
    away = distance > 0
    if not away.any():
        return away
    outliers = distance / _OUTLIER_FACTOR > _lower_quantile(distance[away], among(weights, away))
    return np.zeros_like(outliers) if is_constant(values[~outliers]) else outliers


def among(weights: np.ndarray | None, kept: np.ndarray) -> np.ndarray | None:
    return None if weights is None else weights[kept]


def _lower_quantile(values: np.ndarray, weights: np.ndarray | None) -> float:
    """The 90th percentile, rounded down so that a lone outlier among few values is never it."""
    if weights is None:
        return np.quantile(values, 0.9, method="lower")
    order = np.argsort(values)
    ends = np.cumsum(weights[order])
    return values[order[np.searchsorted(ends[:-1], 0.9 * (ends[-1] - 1), side="right")]]


def standardise(values: np.ndarray, centre: float, scale: float) -> np.ndarray:
    """z = (value - centre) / scale up to |z| = 20, and ±(20 + log(1 + |z| - 20)) beyond."""
    with np.errstate(over="ignore"):
        z = (values - centre) / scale
    far = np.abs(z) > LINEAR_RANGE
    if far.any():
        excess = np.minimum(np.abs(z[far]), np.finfo(np.float64).max) - LINEAR_RANGE
        z[far] = np.sign(z[far]) * (LINEAR_RANGE + np.log1p(excess))
    return z
