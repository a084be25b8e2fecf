"""Scores of predictions against what was then observed."""

from typing import Any

import numpy as np

_BINS = 15
_FLOOR_DRAWS = 200


def interval_scores(lower: Any, upper: Any, y: Any, level: float) -> np.ndarray:
    """Each row's Winkler score: the width, plus 2 / (1 - level) times any distance outside."""
    lower, upper, y = (np.asarray(values, float) for values in (lower, upper, y))
    return upper - lower + 2 / (1 - level) * np.maximum(np.maximum(lower - y, y - upper), 0)


def interval_terms(table: Any, suffix: str, y: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Each row's term of each score, for one target of a table of predictions.

    That of "rmse" is the squared error.
    """
    mean, lower, upper = (np.asarray(table[name + suffix]) for name in ("mean", "lower", "upper"))
    return {
        "coverage": 1.0 * ((lower <= y) & (y <= upper)),
        "width": upper - lower,
        "interval_score": interval_scores(lower, upper, y, level),
        "rmse": (y - mean) ** 2,
    }


def class_scores(
    probabilities: np.ndarray, codes: np.ndarray, top_label: bool = True
) -> dict[str, float]:
    """Accuracy, log loss, Brier score and ECE of probabilities (row, class) for class `codes`.

    The ECE is in 15 equal bins of the likeliest class's probability; or for two classes, without
    `top_label`, of the second's. `ece_floor` is its expected value on these rows if the
    probabilities were exactly right.
    """
    probabilities = np.asarray(probabilities, float)
    own = probabilities[np.arange(len(codes)), codes]
    confidence, right = _forecasts(probabilities, codes, top_label)
    rng = np.random.default_rng(0)
    by_chance = [_ece(confidence, rng.random(len(codes)) < confidence) for _ in range(_FLOOR_DRAWS)]
    return {
        "accuracy": float(np.mean(probabilities.argmax(axis=1) == codes)),
        "log_loss": float(-np.log(np.maximum(own, 1e-30)).mean()),
        "brier": float(brier_scores(probabilities, codes).mean()),
        "ece": _ece(confidence, right),
        "ece_floor": float(np.mean(by_chance)),
    }


def brier_scores(probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's squared error, summed over the classes; of two classes, for one of them."""
    errors = (probabilities**2).sum(axis=1) - 2 * probabilities[np.arange(len(codes)), codes] + 1
    return errors / 2 if probabilities.shape[1] == 2 else errors


def reliability(
    probabilities: np.ndarray, codes: np.ndarray, top_label: bool
) -> dict[str, np.ndarray]:
    """The rows, mean confidence and accuracy of each of the ECE's bins that is not empty."""
    confidence, right = _forecasts(probabilities, codes, top_label)
    bins = np.unique(_bins(confidence), return_inverse=True)[1]
    rows = np.bincount(bins)
    return {
        "rows": rows,
        "confidence": np.bincount(bins, confidence) / rows,
        "accuracy": np.bincount(bins, right) / rows,
    }


def _forecasts(probabilities: np.ndarray, codes: np.ndarray, top_label: bool) -> tuple[Any, Any]:
    """The probability of one event in each row, and whether it happened."""
    if probabilities.shape[1] == 2 and not top_label:
        return probabilities[:, 1], codes == 1
    return probabilities.max(axis=1), probabilities.argmax(axis=1) == codes


def _bins(confidence: np.ndarray) -> np.ndarray:
    return np.clip(np.ceil(confidence * _BINS).astype(int) - 1, 0, _BINS - 1)


def _ece(confidence: np.ndarray, right: np.ndarray) -> float:
    return float(np.abs(np.bincount(_bins(confidence), right - confidence)).sum() / len(right))
