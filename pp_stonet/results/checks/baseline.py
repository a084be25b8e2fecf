"""A baseline hazard that departs from Kaplan and Meier's.

The events that are seen, less those that the fit expects among the rows at risk, are tested against
polynomials in time. That is the smooth test of Peña (1998).
"""

import numpy as np

from pp_stonet.encoding.outputs import in_units
from pp_stonet.explain.survival import follow_up, kaplan_meier
from pp_stonet.results.checks.event_times import EventTimes
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel, Series, p_text, plain, trying
from pp_stonet.results.checks.score_test import strongest

_DEGREE = 4
_FLEXIBLE = "royston_parmar"


def check(evidence: Evidence) -> Finding | None:
    if (times := EventTimes.of(evidence)) is None or evidence.outline is None:
        return None
    sets, ones = (
        [times.residuals(g) for g in times.polynomials(_DEGREE)],
        np.ones((len(evidence.y), 1)),
    )
    if not (found := strongest(evidence, sets, {"time": ones}, ones[:, :0])):
        return None
    score, outline = found[0], evidence.outline
    others = [x for x in outline.family.parameters if outline.columns(x.name) and x.name != "alpha"]
    can_change = (
        outline.family.support == "positive" and outline.family.name != _FLEXIBLE and not others
    )
    return Finding(
        title="baseline hazard",
        misfit="baseline" if score.fails else None,
        p_value=score.p_value,
        size=score.size,
        text=f"The baseline hazard departs from Kaplan-Meier's ({p_text(score.p_value)})."
        * score.fails,
        panel=_panel(evidence, times),
        **trying({"family": _FLEXIBLE} if score.fails and can_change else {}),
    )


def _panel(evidence: Evidence, times: EventTimes) -> Panel:
    """The fit's hazard in a period is Kaplan and Meier's, times expected over observed events."""
    target, ones = evidence.fitted.target, np.ones(len(evidence.y))
    ends = in_units(np.append(times.edges, evidence.y.max()), target)
    steps, survival = kaplan_meier(follow_up(evidence.fitted))
    seen = survival[np.searchsorted(steps, ends, side="right").clip(1) - 1]
    hazard = -np.diff(np.log(seen.clip(0.5 / len(ones))), prepend=0)
    ratio = times.mass.sum(axis=0) / np.maximum(times.by_period(ones), 1e-9)
    series = [
        Series(label="Kaplan-Meier", x=plain(ends), y=plain(seen)),
        Series(
            label="the fit",
            x=plain(ends),
            y=plain(np.exp(-np.cumsum(hazard * ratio))),
            expected=True,
        ),
    ]
    return Panel(x_label=target.name, y_label="survival", series=series, reference=None)
