"""A share of zeros that follows the mean's coefficients: a score test on left-out rows."""

import numpy as np
import scipy

from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import FAMILY_LEVEL, Finding, Panel, trying
from pp_stonet.results.checks.inputs import Input
from pp_stonet.results.checks.zeros import LEAST_SHARE, chance_of_zero
from pp_stonet.runtime.rows import DESIGN

WORDS = {"zeros_by_terms": "its share of zeros depends on the terms in a way that psi misses"}


def check(evidence: Evidence) -> Finding | None:
    design, outline = evidence.rows.get(DESIGN), evidence.outline
    if (
        design is None
        or evidence.found.gate is None
        or (chance := chance_of_zero(evidence)) is None
    ):
        return None
    root = np.sqrt(np.maximum(chance * (1 - chance), LEAST_SHARE**2))
    weighted, excess = design * root[:, None], (evidence.y == 0) - chance
    fitted = weighted @ np.linalg.lstsq(weighted, excess / root)[0]
    p_value = float(scipy.stats.chi2.sf(fitted @ fitted / evidence.repeats.mean(), design.shape[1]))
    size = float(np.std(fitted * root))
    fails, remedy = p_value < FAMILY_LEVEL and size > LEAST_SHARE, {}
    if fails and outline and not set(outline.columns()) <= set(outline.columns("psi")):
        remedy = outline.with_the_means_columns("psi").arguments()
    series = evidence.binned(excess, root**2, *Input("", fitted / root).bins(8))
    return Finding(
        title="change of the zeros with the terms",
        misfit="zeros_by_terms" if fails else None,
        p_value=p_value,
        size=size,
        panel=Panel(
            x_label="the terms' best sum", y_label="excess share of zeros", series=[series]
        ),
        **trying(remedy),
    )
