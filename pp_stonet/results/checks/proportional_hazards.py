"""An input whose effect on the hazard changes over time, in a way that the model misses.

It is the score test for the input times the rank of time, as in Grambsch and Therneau (1994), with
the model's own hazard in the place of Cox's.
"""

import numpy as np

from pp_stonet.encoding.outputs import in_units
from pp_stonet.io.cells import listing
from pp_stonet.results.checks.event_times import EventTimes
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel, Series, p_text, plain, trying
from pp_stonet.results.checks.score_test import Score, strongest

_PROPORTIONAL = ("weibull", "royston_parmar")
_SHOWN_PERIODS = 6


def check(evidence: Evidence) -> Finding | None:
    if (times := EventTimes.of(evidence)) is None or (outline := evidence.outline) is None:
        return None
    parameter = str(outline.noise_parameter)
    inputs = evidence.inputs([x for x in outline.columns() if x not in outline.columns(parameter)])
    sets, features = (
        [times.residuals(g) for g in times.polynomials(1)],
        {x: x.features(1) for x in inputs},
    )
    if not (found := strongest(evidence, sets, features, evidence.known(design=False))):
        return None
    first, failed = found[0], [score.key for score in found if score.fails]
    names = [own.name for own in failed]
    text = f"The model misses how the effect of {listing(names)} changes over time"
    if outline.family.name in _PROPORTIONAL:
        text = f"The hazards are not proportional in {listing(names)}"
    mended = outline.with_terms(parameter, [own.as_term(outline) for own in failed])
    return Finding(
        title=f"proportional hazards in {listing(names or [first.key.name])}",
        misfit="proportional_hazards" if failed else None,
        p_value=first.p_value,
        size=first.size,
        inputs=names,
        text=f"{text} ({p_text(first.p_value)})." * bool(failed),
        panel=_panel(evidence, times, first),
        **trying(mended.arguments() if failed else {}),
    )


def _panel(evidence: Evidence, times: EventTimes, score: Score) -> Panel:
    """By period, the log hazard ratio that the fit misses, of the oddest level or upper half."""
    own, target = score.key, evidence.fitted.target
    if own.levels:
        members = own.values[:, None] == own.distinct
        totals = score.residuals.values.mean(axis=0) @ members
        code = own.distinct[np.argmax(totals**2 / (score.residuals.variance @ members + 1e-9))]
        inside, label = own.values == code, f"{own.name} = {own.levels[int(code)]}"
    else:
        inside, label = own.ranks > 0, f"high {own.name}"
    parts = np.arange(times.count) * _SHOWN_PERIODS // times.count
    x, y, error = [], [], []
    for part in (parts == k for k in np.unique(parts)):
        mass = times.mass[:, part].sum(axis=1)
        z = inside - mass @ inside / max(mass.sum(), 1e-9)
        if (slope := z**2 @ mass) > 0:
            x.append(np.median(evidence.y[times.events & part[times.period]]))
            y.append(times.by_period(z)[part].sum() / slope)
            error.append(
                np.sqrt(z**2 * evidence.repeats @ times.variance[:, part].sum(axis=1)) / slope
            )
    series = Series(
        label=label, x=plain(in_units(np.array(x), target)), y=plain(y), error=plain(error)
    )
    return Panel(x_label=target.name, y_label="missed log hazard ratio", series=[series])
