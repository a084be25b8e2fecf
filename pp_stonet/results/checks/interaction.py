"""An interaction that the terms miss, between an input with coefficients and any other.

The residuals are tested against products of the two, beside a curve in each, since a missed curve
would pass for an interaction between correlated inputs (Lubinski and Humphreys, 1990).
"""

from itertools import combinations

import numpy as np

from pp_stonet.io.cells import quoted
from pp_stonet.model.summand import MEAN
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel, p_text, trying
from pp_stonet.results.checks.inputs import Input
from pp_stonet.results.checks.residuals import of_location
from pp_stonet.results.checks.score_test import Score, strongest
from pp_stonet.spec.outline import Outline

_DEGREE = 3
_MOST_FEATURES = 1000  # of all pairs together, in the order of the formula


def check(evidence: Evidence) -> Finding | None:
    if (outline := evidence.outline) is None or not outline.coefficients():
        return None
    inputs, in_nets = evidence.inputs(outline.columns()), outline.in_nets()
    features = _products(outline, inputs)
    if not features:
        return None
    paired = dict.fromkeys(own for pair in features for own in pair)
    known = np.column_stack([evidence.known(design=True), *(x.features(_DEGREE) for x in paired)])
    if not (found := strongest(evidence, of_location(evidence), features, known)):
        return None
    first, failed = found[0], [score.key for score in found if score.fails]
    mended = outline
    for a, b in failed:
        mended = _with_interaction(mended, a, b, in_net=b.name in in_nets)
    pairs = ", and of ".join(f"{a.name!r} with {b.name!r}" for a, b in failed or [first.key])
    return Finding(
        title=f"interaction of {pairs}",
        misfit="interaction" if failed else None,
        p_value=first.p_value,
        size=first.size,
        inputs=list(dict.fromkeys(own.name for pair in failed for own in pair)),
        text=f"The terms miss an interaction of {pairs} ({p_text(first.p_value)})." * bool(failed),
        panel=_panel(evidence, first),
        **trying(mended.arguments() if failed else {}),
    )


def _products(outline: Outline, inputs: list[Input]) -> dict[tuple[Input, Input], np.ndarray]:
    """By pair that no term reads together. Its first has coefficients, and is in no net."""
    in_nets, together = outline.in_nets(), [x for x in outline.products() if len(x) > 1]
    inputs = sorted(inputs, key=lambda own: own.name in in_nets)
    each = {x: x.features(_DEGREE if x.name in in_nets else 1) for x in inputs}
    found, room = {}, _MOST_FEATURES
    for a, b in combinations(inputs, 2):
        if room > 0 and a.name not in in_nets and not any({a.name, b.name} <= x for x in together):
            found[a, b] = np.einsum("ri,rj->rij", each[a], each[b]).reshape(len(a.values), -1)
            room -= found[a, b].shape[1]
    return found


def _with_interaction(outline: Outline, a: Input, b: Input, *, in_net: bool) -> Outline:
    if in_net and a.levels and (by_level := outline.with_net_by(b.name, a.name)):
        return by_level
    second = b.as_term(outline)
    if in_net and b.can_curve and len(b.distinct) > 2 * _DEGREE:
        second = f"bs({quoted(b.name)}, df={_DEGREE + 1})"
    return outline.with_terms(MEAN, [f"{outline.written(a.name)}:{second}"])


def _panel(evidence: Evidence, score: Score) -> Panel:
    """The residuals along the input with more values, in each level or half of the other."""
    by, along = sorted(score.key, key=lambda own: len(own.distinct))
    (codes, x), (parts, labels) = along.bins(6), by.bins(2)
    about = "=" if by.levels or len(by.distinct) == 2 else "near"
    series = [
        score.residuals.series(
            evidence,
            np.where(parts == k, codes, -1),
            x,
            f"{by.name} {about} {label if by.levels else format(label, '.4g')}",
        )
        for k, label in enumerate(labels)
    ]
    return Panel(x_label=along.name, y_label="mean residual", series=series)
