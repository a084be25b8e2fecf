"""The variance of counts: the mean squared Pearson residual of left-out rows."""

import numpy as np
import scipy

from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import FAMILY_LEVEL, Finding, Panel
from pp_stonet.results.checks.inputs import Input

WORDS = dict.fromkeys(
    ("overdispersed", "underdispersed"),
    "its variance is {dispersion_ratio:.2f} times what the fit expects",
)
_LEAST_CHANGE = 0.2


def check(evidence: Evidence) -> Finding | None:
    if evidence.weights is None or evidence.fitted.target.support not in ("count", "successes"):
        return None
    replicate = evidence.found.replicate
    mean = evidence.expected(replicate)
    variance = np.maximum(evidence.expected((replicate - mean) ** 2), 1 / len(replicate))
    squares = (evidence.y - mean) ** 2 / variance
    ratio, spread = float(squares.mean()), max(float(squares.std()), 1e-9)
    p_value = float(
        2 * scipy.stats.norm.sf(abs(ratio - 1) / spread * np.sqrt(evidence.effective_rows))
    )
    fails = abs(ratio - 1) > _LEAST_CHANGE and p_value < FAMILY_LEVEL
    codes, x = Input("", mean).bins(8)
    series = evidence.binned(squares, np.full(len(mean), spread**2), codes, x)
    return Finding(
        title="dispersion of the counts",
        misfit=("overdispersed" if ratio > 1 else "underdispersed") if fails else None,
        p_value=p_value,
        size=abs(ratio - 1),
        figures={"dispersion_ratio": ratio},
        panel=Panel(
            x_label="fitted mean", y_label="variance over the fit's", series=[series], reference=1.0
        ),
    )
