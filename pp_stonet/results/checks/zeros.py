"""More zeros among left-out rows than the fit expects."""

import numpy as np
import scipy

from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import FAMILY_LEVEL, Finding, Panel
from pp_stonet.results.checks.inputs import Input

WORDS = {"zeros": "{zeros_observed:.0%} of it is 0 where the fit expects {zeros_expected:.0%}"}
LEAST_SHARE = 0.02


def check(evidence: Evidence) -> Finding | None:
    if (chance := chance_of_zero(evidence)) is None:
        return None
    zero, variance = evidence.y == 0, chance * (1 - chance)
    excess = float(zero.mean() - chance.mean())
    error = max(np.sqrt(variance @ evidence.repeats) / len(zero), 1e-9)
    p_value = float(min(2 * scipy.stats.norm.sf(excess / error), 1.0))
    series = evidence.binned(zero - chance, variance, *Input("", chance).bins(8))
    return Finding(
        title="excess of zeros",
        misfit="zeros" if excess > LEAST_SHARE and p_value < FAMILY_LEVEL else None,
        p_value=p_value,
        size=excess,
        figures={"zeros_observed": float(zero.mean()), "zeros_expected": float(chance.mean())},
        panel=Panel(x_label="chance of 0", y_label="excess share of zeros", series=[series]),
    )


def chance_of_zero(evidence: Evidence) -> np.ndarray | None:
    supports = "count", "successes", "nonnegative"
    if evidence.weights is None or evidence.fitted.target.support not in supports:
        return None
    return evidence.expected(evidence.found.replicate == 0).clip(0, 1)
