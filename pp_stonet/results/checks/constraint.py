"""Data that run against a net's constraint: a fall where it must rise, or the reverse.

A monotone net can take any shape that its constraint allows. So a curve that is left in the
residuals along such an input is one that the constraint forbids.
"""

from pp_stonet.io.cells import listing
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel, p_text, trying
from pp_stonet.results.checks.residuals import of_location
from pp_stonet.results.checks.score_test import strongest

_DEGREE = 4


def check(evidence: Evidence) -> Finding | None:
    if (outline := evidence.outline) is None or not outline.monotone():
        return None
    features = {x: x.features(_DEGREE) for x in evidence.inputs(outline.monotone())}
    found = strongest(evidence, of_location(evidence), features, evidence.known(design=True))
    if not found:
        return None
    first, names = found[0], [score.key.name for score in found if score.fails]
    series = first.residuals.series(evidence, *first.key.bins())
    return Finding(
        title=f"constraint on {listing(names or [first.key.name])}",
        misfit="constraint" if names else None,
        p_value=first.p_value,
        size=first.size,
        inputs=names,
        text=f"The data run against the constraint on {listing(names)} ({p_text(first.p_value)})."
        * bool(names),
        panel=Panel(x_label=first.key.name, y_label="mean residual", series=[series]),
        **trying(outline.without_constraints(names).arguments() if names else {}),
    )
