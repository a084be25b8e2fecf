"""The shape of the response: Kolmogorov's test of the randomised PIT of left-out rows."""

import numpy as np
import scipy

from pp_stonet.posterior.pointwise import randomised_pit
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import FAMILY_LEVEL, Finding, Panel, Series, plain

WORDS = {"shape": "its randomised PIT is {pit_distance:.2f} from uniform"}
_LEAST_DISTANCE, _BINS = 0.05, 10


def check(evidence: Evidence) -> Finding | None:
    if evidence.weights is None or evidence.fitted.target.classes is not None:
        return None
    pit = randomised_pit(evidence.found, evidence.y, evidence.weights)
    if pit is None or not np.isfinite(pit).all():
        return None
    columns = pit.reshape(len(pit), -1).T
    distances = [
        scipy.stats.kstest(column, "uniform", method="asymp").statistic for column in columns
    ]
    distance, rows = float(max(distances)), max(round(evidence.effective_rows), 1)
    p_value = float(scipy.stats.kstwo.sf(distance, rows))
    density, edges = np.histogram(columns[np.argmax(distances)].clip(0, 1), _BINS, (0, 1), True)
    error = plain(np.full(_BINS, np.sqrt((_BINS - 1) / rows)))
    series = Series(x=plain(edges[1:] - 0.5 / _BINS), y=plain(density), error=error)
    return Finding(
        title="shape of the response",
        misfit="shape" if distance > _LEAST_DISTANCE and p_value < FAMILY_LEVEL else None,
        p_value=p_value,
        size=distance,
        figures={"pit_distance": distance},
        panel=Panel(x_label="randomised PIT", y_label="density", series=[series], reference=1.0),
    )
