"""A curve that an input's coefficients miss.

The residuals are tested against polynomials in the input, as in Ramsey's RESET (1969).
"""

from pp_stonet.io.cells import listing, quoted
from pp_stonet.model.summand import MEAN
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel, p_text, trying
from pp_stonet.results.checks.inputs import Input
from pp_stonet.results.checks.residuals import of_location
from pp_stonet.results.checks.score_test import strongest
from pp_stonet.spec.outline import Outline

_DEGREE = 4
_FEW_VALUES, _SPLINE = 6, 5


def check(evidence: Evidence) -> Finding | None:
    if (outline := evidence.outline) is None:
        return None
    in_nets = outline.in_nets()
    inputs = evidence.inputs([x for x in outline.coefficients() if x not in in_nets])
    if not (features := {x: x.features(_DEGREE) for x in inputs if x.can_curve}):
        return None
    if not (
        found := strongest(evidence, of_location(evidence), features, evidence.known(design=True))
    ):
        return None
    first, failed = found[0], [score.key for score in found if score.fails]
    names, series = [x.name for x in failed], first.residuals.series(evidence, *first.key.bins())
    mended = outline.with_terms(MEAN, changed={x.name: _curve(outline, x) for x in failed})
    return Finding(
        title=f"curve in {listing(names or [first.key.name])}",
        misfit="curve" if failed else None,
        p_value=first.p_value,
        size=first.size,
        inputs=names,
        text=f"The coefficients miss a curve in {listing(names)} ({p_text(first.p_value)})."
        * bool(failed),
        panel=Panel(x_label=first.key.name, y_label="mean residual", series=[series]),
        **trying(mended.arguments() if failed else {}),
    )


def _curve(outline: Outline, own: Input) -> str:
    """A net, unless the input has few values, or interactions that a net cannot take part in."""
    name, reading = quoted(own.name), [x for x in outline.products() if own.name in x]
    if len(own.distinct) <= _FEW_VALUES:
        return f"C({name})"
    if all(len(columns) == 1 for columns in reading):
        return f"net({name})"
    return f"bs({name}, df={_SPLINE - 1 + max(reading.count({own.name}), 1)})"
