"""A classifier's scores as logits, and the few numbers that say how sure it is of its choice."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp

from pp_stonet.terms.base_logits import MOST_GAP, TEMPERATURE_PRIOR

# Single precision cannot tell a smaller probability's complement from 1.
_LEAST_PROBABILITY = 1e-7
# Allows for probabilities that were computed in half precision, or each rounded to two decimals.
_SUM_TOLERANCE, _ROUNDING = 0.02, 0.005
_MARGINS = 3
_MOST_LOG_TEMPERATURE = 12.0


def are_probabilities(scores: np.ndarray) -> bool:
    """Whether scores (row, column) lie in [0, 1] and, with several columns, sum to 1."""
    if not ((scores >= 0) & (scores <= 1)).all():
        return False
    tolerance = max(_SUM_TOLERANCE, _ROUNDING * scores.shape[1])
    return scores.shape[1] == 1 or np.allclose(scores.sum(axis=1), 1, rtol=0, atol=tolerance)


def as_logits(scores: np.ndarray, probabilities: bool) -> np.ndarray:
    """Logits (row, class) whose largest is 0. One column scores the second of two classes."""
    if scores.shape[1] == 1:
        scores = np.hstack([1 - scores if probabilities else np.zeros_like(scores), scores])
    if probabilities:
        scores = np.log(np.maximum(scores, _LEAST_PROBABILITY))
    return scores - scores.max(axis=1, keepdims=True)


def rough_temperature(logits: np.ndarray, codes: np.ndarray) -> float:
    """A first guess at the temperature, which brings logits of any scale to one scale."""
    freedom, scale = TEMPERATURE_PRIOR

    def loss(log_temperature: float) -> float:
        own = log_softmax(logits * np.exp(-log_temperature), axis=1)[np.arange(len(codes)), codes]
        return (freedom + 1) / 2 * np.log1p((log_temperature / scale) ** 2 / freedom) - own.sum()

    # The loss is nearly flat at high temperatures, where a search with no grid would get lost.
    grid = np.arange(-_MOST_LOG_TEMPERATURE, _MOST_LOG_TEMPERATURE + 1)
    best = grid[np.argmin([loss(value) for value in grid])]
    return float(np.exp(minimize_scalar(loss, bounds=(best - 1, best + 1), method="bounded").x))


def confidence(logits: np.ndarray) -> dict[str, np.ndarray]:
    """What the logits say of the first-ranked class, whichever class that is.

    Nothing here changes if a constant is added to a row, so log probabilities serve as well.
    """
    gaps = np.minimum(np.sort(-logits, axis=1)[:, 1:], MOST_GAP)
    found = {"top log-odds": -logsumexp(-gaps, axis=1)}
    if logits.shape[1] == 2:
        # With the side as an input, the correction can favour one class, as Platt's intercept does.
        return found | {"top class": logits.argmax(axis=1).astype(float)}
    margins = {f"margin {k + 1}": gap for k, gap in enumerate(gaps.T[:_MARGINS])}
    return found | {"top logit": gaps.mean(axis=1)} | margins
