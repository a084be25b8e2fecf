"""Residuals at each posterior draw. Under the model each has mean 0, whatever the row's inputs.

Where the response has a distribution function F, t = 2 F(y) - 1 is uniform between -1 and 1. A
class or a censored value only bounds t, and its residual is the expectation within those bounds
(Gourieroux et al., 1987). That of t is the probability-scale residual (Shepherd, Li and Liu, 2016),
and that of t² - 1/3 gives Mood's scores for spread. Counts have Pearson's residuals.
"""

from typing import Any, NamedTuple

import numpy as np

from pp_stonet.encoding.outputs import both_classes
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Series

_MOST_CLASSES = 6  # the commonest
_OF_T, _OF_T_SQUARED = 1 / 3, 4 / 45  # their variances


class Residuals(NamedTuple):
    values: np.ndarray  # (draw, row)
    variance: np.ndarray  # (row,), under the model
    information: float  # in rows that are seen exactly

    def series(
        self, evidence: Evidence, codes: np.ndarray, x: list[Any], label: str = ""
    ) -> Series:
        """Their means in the bins `codes`, which lie at `x`, in standard deviations."""
        unit = self.variance.mean()
        return evidence.binned(
            self.values.mean(axis=0) / unit**0.5, self.variance / unit, codes, x, label
        )


def of_location(evidence: Evidence) -> list[Residuals]:
    """One set; or for classes with no order, one for each."""
    if evidence.fitted.target.classes is not None:
        return _of_classes(evidence)
    if evidence.found.cdf is not None:
        low, high = _bounds(evidence)
        variance = (_OF_T - (high - low) ** 2 / 12).mean(axis=0)
        return _finite((low + high) / 2, variance, variance.sum() / _OF_T)
    if (variance := _variance(evidence)) is None:
        return []
    unit = np.maximum(variance, np.median(variance))  # so that one rare count cannot decide a test
    values = (evidence.y - evidence.thinned.mean) / np.sqrt(unit)
    return _finite(values, (variance / unit).mean(axis=0), variance.mean(axis=0).clip(0, 1).sum())


def of_spread(evidence: Evidence) -> list[Residuals]:
    if evidence.found.cdf is not None:
        low, high = _bounds(evidence)
        squares, both = low * low + high * high, low * high
        second, fourth = (squares + both) / 3, (squares * (squares + both) - both * both) / 5
        variance = (_OF_T_SQUARED - fourth + second**2).mean(axis=0).clip(0)
        return _finite(second - _OF_T, variance, variance.sum() / _OF_T_SQUARED)
    if (variance := _variance(evidence)) is None:
        return []
    found, unit = evidence.thinned, np.maximum(variance, np.median(variance))
    errors = [(y - found.mean) / np.sqrt(unit) for y in (evidence.y, found.replicate)]
    squares = [error**2 - variance / unit for error in errors]
    # A large count has a large square too. The part that follows from its level says nothing new.
    slope = (squares[1] * errors[1]).sum(axis=0) / np.maximum((errors[1] ** 2).sum(axis=0), 1)
    seen, simulated = (square - slope * x for square, x in zip(squares, errors, strict=True))
    return _finite(seen, (simulated**2).mean(axis=0), len(evidence.y))


def _bounds(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest t that each row allows."""
    found = evidence.thinned
    assert found.cdf is not None
    return 2 * found.cdf - 1, 2 * (found.cdf if found.most_cdf is None else found.most_cdf) - 1


def _variance(evidence: Evidence) -> np.ndarray | None:
    """Of the response (draw, row), if every one is seen."""
    found = evidence.thinned
    if found.seen_whole is None:
        return None
    if found.variance is not None:
        return found.variance
    return ((found.replicate - found.mean) ** 2).mean(axis=0, keepdims=True)


def _of_classes(evidence: Evidence) -> list[Residuals]:
    means, y = evidence.thinned.mean, evidence.y.astype(int)
    means = means if means.ndim == 3 else both_classes(means)
    if evidence.fitted.target.support == "ordered" or means.shape[2] == 2:
        values = (means * np.sign(y[:, None] - np.arange(means.shape[2])).astype("f")).sum(axis=2)
        variance = _OF_T * (1 - (means * means * means).sum(axis=2).mean(axis=0))
        return _finite(values, variance, variance.sum() / _OF_T)
    found = []
    for code in np.argsort(-np.bincount(y), kind="stable")[:_MOST_CLASSES]:
        chance = means[..., code]
        variance = (chance * (1 - chance)).mean(axis=0)
        found += _finite((y == code) - chance, variance, variance.sum() / _OF_T)
    return found


def _finite(values: np.ndarray, variance: np.ndarray, information: float) -> list[Residuals]:
    usable = np.isfinite(values).all() and np.isfinite(variance).all() and variance.sum() > 0
    return [
        Residuals(values.astype("f"), variance.astype(float).clip(0), float(information))
    ] * bool(usable)
