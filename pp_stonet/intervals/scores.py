"""Scores of predictions against what was then observed."""

from typing import Any

import numpy as np

_BINS = 15
_FLOOR_DRAWS = 200
_TELLING_DRAWS = 4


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
    probabilities: np.ndarray, codes: np.ndarray, top_label: bool = True, cells: Any = None
) -> dict[str, float]:
    """Accuracy, log loss, Brier score and ECE of probabilities (row, class) for class `codes`.

    The ECE is in 15 equal bins of the likeliest class's probability. `ece_floor` is its expected
    value on these rows if the probabilities were exactly right. For two classes without
    `top_label`, the bins and the Brier score are of the second's probability alone.

    Rows of equal `cells` share a bin. Leave-one-out probabilities need that: among rows with the
    same inputs they are lower for the class observed, and a bin's edge would sort them by it.
    """
    probabilities = np.asarray(probabilities, float)
    own = probabilities[np.arange(len(codes)), codes]
    confidence, right = _forecasts(probabilities, codes, top_label, cells)
    rng = np.random.default_rng(0)
    by_chance = [_ece(confidence, rng.random(len(codes)) < confidence) for _ in range(_FLOOR_DRAWS)]
    brier = float(((probabilities**2).sum(axis=1) - 2 * own + 1).mean())
    return {
        "accuracy": float(np.mean(probabilities.argmax(axis=1) == codes)),
        "log_loss": float(-np.log(np.maximum(own, 1e-30)).mean()),
        "brier": brier / 2 if probabilities.shape[1] == 2 and not top_label else brier,
        "ece": _ece(confidence, right),
        "ece_floor": float(np.mean(by_chance)),
    }


def cells_of(means: np.ndarray) -> np.ndarray:
    """A number for each set of rows that some draws (draw, row, ...) of the mean treat alike."""
    by_row = np.moveaxis(means[:_TELLING_DRAWS], 1, 0).reshape(means.shape[1], -1)
    return np.unique(by_row, axis=0, return_inverse=True)[1].ravel()


def reliability(
    probabilities: np.ndarray, codes: np.ndarray, top_label: bool, cells: Any
) -> dict[str, np.ndarray]:
    """The rows, mean confidence and accuracy of each of the ECE's bins that is not empty."""
    confidence, right = _forecasts(probabilities, codes, top_label, cells)
    bins = np.unique(_bins(confidence), return_inverse=True)[1]
    rows = np.bincount(bins)
    return {
        "rows": rows,
        "confidence": np.bincount(bins, confidence) / rows,
        "accuracy": np.bincount(bins, right) / rows,
    }


def _forecasts(
    probabilities: np.ndarray, codes: np.ndarray, top_label: bool, cells: Any
) -> tuple[Any, Any]:
    """The probability of one event in each row, and whether it happened."""
    if cells is not None:
        totals = np.column_stack([np.bincount(cells, own) for own in probabilities.T])
        probabilities = (totals / np.bincount(cells)[:, None])[cells]
    if probabilities.shape[1] == 2 and not top_label:
        return probabilities[:, 1], codes == 1
    return probabilities.max(axis=1), probabilities.argmax(axis=1) == codes


def _bins(confidence: np.ndarray) -> np.ndarray:
    return np.clip(np.ceil(confidence * _BINS).astype(int) - 1, 0, _BINS - 1)


def _ece(confidence: np.ndarray, right: np.ndarray) -> float:
    return float(np.abs(np.bincount(_bins(confidence), right - confidence)).sum() / len(right))
