"""The calibration of the classes' probabilities on left-out rows."""

import numpy as np

from pp_stonet.encoding.outputs import both_classes
from pp_stonet.intervals.scores import cells_of, class_scores
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel
from pp_stonet.results.checks.inputs import Input

WORDS = {"classes": "the classes' probabilities have a calibration error of {loo_ece:.2f}"}
_LEAST_ERROR = 0.05  # above twice what chance gives


def check(evidence: Evidence) -> Finding | None:
    means = evidence.found.mean
    if (
        evidence.weights is None
        or evidence.fitted.target.classes is None
        or not np.isfinite(means).all()
    ):
        return None
    means, y = means if means.ndim == 3 else both_classes(means), evidence.y.astype(int)
    chances = evidence.expected(means)
    scores = class_scores(chances, y, False, cells_of(means))
    by_chance = scores["ece_floor"] * np.sqrt(evidence.repeats.mean())
    top, right = chances.max(axis=1).clip(0, 1), chances.argmax(axis=1) == y
    series = evidence.binned(right - top, top * (1 - top), *Input("", top).bins(8))
    return Finding(
        title="calibration of the classes",
        misfit="classes" if scores["ece"] > 2 * by_chance + _LEAST_ERROR else None,
        size=float(scores["ece"]),
        figures={"loo_ece": float(scores["ece"])},
        panel=Panel(
            x_label="probability of the likeliest class",
            y_label="its excess share",
            series=[series],
        ),
    )
