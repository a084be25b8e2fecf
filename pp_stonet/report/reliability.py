"""The reliability diagram: how often the likeliest class is right, by its stated probability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binom

from pp_stonet.results.frames import both_classes
from pp_stonet.results.scores import class_scores, reliability

_BAND = 0.9
_BLUE, _GREY = "#1f6fb2", "#8a8a8a"


def reliability_figure(named: Mapping[str, Any], codes: Any) -> Figure:
    """One panel for each named set of probabilities, above the number of rows in each bin.

    Probabilities are (row, class), or (row,) for the second of two classes. `codes` number each
    row's true class from 0. A grey bar spans the accuracies that its bin would show nine times in
    ten if the probabilities were right, so that a thin bin's scatter is not read as a fault.
    """
    if not isinstance(named, Mapping) or not named:
        raise TypeError('named must map titles to probabilities, as in {"before": p, "after": q}.')
    codes = np.asarray(codes)
    checked = {name: _checked(name, values, codes) for name, values in named.items()}
    figure = Figure(figsize=(0.6 + 3.7 * len(named), 4.8), layout="constrained")
    grid = figure.subplots(
        2, len(named), sharex=True, sharey="row", height_ratios=(4, 1), squeeze=False
    )
    for (name, probabilities), (top, bottom) in zip(checked.items(), grid.T, strict=True):
        bins, scores = reliability(probabilities, codes), class_scores(probabilities, codes)
        rows, confidence = bins["rows"], bins["confidence"]
        low, high = binom.interval(_BAND, rows, np.minimum(confidence, 1 - 1e-12))
        top.axline((1, 1), slope=1, color=_GREY, lw=0.8, ls=":")
        top.vlines(
            confidence, low / rows, high / rows, color=_GREY, alpha=0.4, lw=6, label="by chance"
        )
        top.plot(confidence, bins["accuracy"], color=_BLUE, marker="o", ms=4, label="observed")
        top.set_title(
            f"{name}\nECE {scores['ece']:.3f} (floor {scores['ece_floor']:.3f}), "
            f"log loss {scores['log_loss']:.3f}",
            fontsize="medium",
            parse_math=False,
        )
        bottom.vlines(confidence, 0.5, rows, color=_BLUE, lw=6)
        bottom.set(xlabel="probability of the likeliest class", yscale="log")
    least = min(1 / probabilities.shape[1] for probabilities in checked.values())
    grid[0, 0].set(xlim=(least - 0.02, 1.02), ylim=(-0.02, 1.02), ylabel="accuracy")
    grid[0, 0].legend(frameon=False, loc="lower right")
    grid[1, 0].set_ylabel("rows")
    return figure


def _checked(name: str, values: Any, codes: np.ndarray) -> np.ndarray:
    probabilities = np.asarray(values, float)
    if probabilities.ndim == 1:
        probabilities = both_classes(probabilities)
    if probabilities.ndim != 2 or codes.shape != probabilities.shape[:1] or not len(codes):
        raise ValueError(
            f"named[{name!r}] has shape {np.shape(values)} and codes {codes.shape}. "
            "Pass probabilities (row, class) and one code for each row."
        )
    if not ((probabilities >= 0).all() and np.allclose(probabilities.sum(axis=1), 1, atol=1e-2)):
        raise ValueError(
            f"named[{name!r}] does not hold probabilities that sum to 1 in each row. "
            "Apply the softmax to logits first."
        )
    if codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= probabilities.shape[1]:
        raise ValueError(
            f"codes must be whole numbers from 0 to {probabilities.shape[1] - 1}: the column of "
            "each row's true class."
        )
    return probabilities
