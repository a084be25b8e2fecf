"""Centring and scaling in float64, so that neither units nor an outlier change the rest."""

import numpy as np

LINEAR_RANGE = 20.0
# Against the 90th percentile of the distances from the median: 33 sd for Gaussian data.
_OUTLIER_FACTOR = 20.0


def is_constant(values: np.ndarray) -> bool:
    """Whether finite values are all the same, but for rounding in their last bits."""
    low, high = float(values.min()), float(values.max())
    return high - low <= 2 * float(np.spacing(max(abs(low), abs(high))))


def moments(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation, without overflow or underflow in the squares."""
    exponent = int(np.frexp(np.abs(values).max())[1])
    shrunk = np.ldexp(values, -exponent)
    return float(np.ldexp(shrunk.mean(), exponent)), float(np.ldexp(shrunk.std(), exponent))


def find_outliers(values: np.ndarray) -> np.ndarray:
    """Mask the values so far out that their variance would flatten all the others.

    Values at the median are left out of the yardstick, so the few non-zero cells of a sparse
    column are measured against each other and not against zero.
    """
    middle = len(values) // 2
    distance = np.abs(values / 2 - np.partition(values, middle)[middle] / 2)
    away = distance[distance > 0]
    if not away.size:
        return np.zeros(len(values), dtype=bool)
    rank = int(0.9 * (len(away) - 1))
    outliers = distance / _OUTLIER_FACTOR > np.partition(away, rank)[rank]
    return np.zeros_like(outliers) if is_constant(values[~outliers]) else outliers


def standardise(values: np.ndarray, centre: float, scale: float) -> np.ndarray:
    """z = (value - centre) / scale up to |z| = 20, and ±(20 + log(1 + |z| - 20)) beyond."""
    with np.errstate(over="ignore"):
        z = (values - centre) / scale
    far = np.abs(z) > LINEAR_RANGE
    if far.any():
        excess = np.minimum(np.abs(z[far]), np.finfo(np.float64).max) - LINEAR_RANGE
        z[far] = np.sign(z[far]) * (LINEAR_RANGE + np.log1p(excess))
    return z
