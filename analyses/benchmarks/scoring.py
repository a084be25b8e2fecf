"""The benchmark's scores. Lower is better for every score but coverage."""

import numpy as np
import pandas as pd

from pp_stonet.intervals.scores import interval_scores


def crps(draws: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's E|Y - y| - E|Y - Y'| / 2, without bias, from draws (draw, row)."""
    errors, count = np.sort(np.asarray(draws, float) - y, axis=0), len(draws)
    # The kth smallest draw is the larger in k pairs, and the smaller in count - 1 - k.
    spread = (2 * np.arange(count) - count + 1) @ errors / (count * (count - 1))
    return np.abs(errors).mean(axis=0) - spread


def row_scores(
    intervals: pd.DataFrame,
    distribution: tuple[np.ndarray, np.ndarray] | None,
    y: np.ndarray,
    level: float,
) -> dict[str, np.ndarray]:
    """Each test row's scores. The log score is minus the log predictive density."""
    scores = {
        "interval_score": interval_scores(intervals["lower"], intervals["upper"], y, level),
        "squared_error": (intervals["mean"].to_numpy() - y) ** 2,
    }
    if distribution is not None:
        scores |= {"log_score": -distribution[0], "crps": crps(distribution[1], y)}
    return scores


def split_scores(
    intervals: pd.DataFrame, scores: dict[str, np.ndarray], y: np.ndarray
) -> dict[str, float]:
    """One split's figures. NaN marks those that the method does not have."""
    mean, lower, upper = (intervals[name].to_numpy() for name in ("mean", "lower", "upper"))
    covered = (lower <= y) & (y <= upper)
    return {
        "rmse": np.sqrt(scores["squared_error"].mean()),
        "log_score": np.mean(scores.get("log_score", np.nan)),
        "crps": np.mean(scores.get("crps", np.nan)),
        "coverage": covered.mean(),
        "width": (upper - lower).mean(),
        "interval_score": scores["interval_score"].mean(),
        "worst_by_prediction": worst_fifth(covered, mean),
        "worst_by_width": worst_fifth(covered, upper - lower),
    }


def worst_fifth(covered: np.ndarray, by: np.ndarray) -> float:
    """The lowest coverage among five equal groups of rows, ordered `by` something that varies.

    By chance alone it falls about 1.2 standard errors of one group below the overall coverage.
    """
    if np.ptp(by) <= 1e-9 * np.abs(by).max():
        return np.nan
    return min(part.mean() for part in np.array_split(covered[np.argsort(by, kind="stable")], 5))
