"""An input whose effect on the hazard changes over time, in a way that the model misses.

It is the score test for the input times the rank of time, as in Grambsch and Therneau (1994). The
fit's own hazards weigh the rows at risk in each period, so it also suits a net and strata.
"""

import numpy as np
import scipy

from pp_stonet.encoding.outputs import in_units
from pp_stonet.io.cells import listing
from pp_stonet.results.checks.event_times import EventTimes
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel, Series, p_text, plain, trying
from pp_stonet.results.checks.inputs import Input
from pp_stonet.results.checks.score_test import MOST_NAMED, Score

_PROPORTIONAL = ("weibull", "royston_parmar")
_SHOWN_PERIODS = 6
_ROUNDING = 1e-6  # of a feature's information


def check(evidence: Evidence) -> Finding | None:
    if (times := EventTimes.of(evidence)) is None or (outline := evidence.outline) is None:
        return None
    parameter = str(outline.noise_parameter)
    inputs = evidence.inputs([x for x in outline.columns() if x not in outline.columns(parameter)])
    if not (inputs and (found := _tests(evidence, times, inputs))):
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
        panel=_panel(evidence, times, first.key),
        **trying(mended.arguments() if failed else {}),
    )


def _tests(evidence: Evidence, times: EventTimes, inputs: list[Input]) -> list[Score]:
    """Those that fail, each beside the ones before it; or else the nearest to failing."""
    blocks = [own.features(1) for own in inputs]
    Z, g = np.hstack(blocks), np.linspace(-1, 1, times.count)
    owner = np.repeat([-1, *range(len(inputs))], [Z.shape[1], *(x.shape[1] for x in blocks)])
    # The inputs' constant effects come first, and then their changes.
    score = np.concatenate([times.excess(Z, g**k) for k in (0, 1)])
    each = [times.information(Z, g**k) for k in range(3)]
    information, repeats = np.block([each[:2], each[1:]]), evidence.repeats.mean()
    least, known, failed = _ROUNDING * information.diagonal().max(), owner < 0, list[Score]()
    while len(failed) < MOST_NAMED:
        inverse = np.linalg.pinv(information[np.ix_(known, known)], _ROUNDING, hermitian=True)
        slopes = information[:, known] @ inverse
        left, rest = score - slopes @ score[known], information - slopes @ information[known]
        found = []
        for k, own in enumerate(inputs):
            variances, axes = np.linalg.eigh(rest[np.ix_(owner == k, owner == k)])
            if count := (tested := variances > least).sum():
                statistic = (left[owner == k] @ axes[:, tested]) ** 2 @ (1 / variances[tested])
                p_value = len(inputs) * float(scipy.stats.chi2.sf(statistic / repeats, count))
                size = float(np.sqrt(max(statistic - count * repeats, 0) / times.events.sum()))
                found.append(Score(own, p_value, size))
        found.sort(key=lambda x: (not x.fails, x.p_value, -x.size))
        if not (found and found[0].fails):
            return failed or [x._replace(p_value=min(x.p_value, 1.0)) for x in found[:1]]
        failed.append(found[0])
        known |= owner == inputs.index(found[0].key)
    return failed


def _panel(evidence: Evidence, times: EventTimes, own: Input) -> Panel:
    """By period, the log hazard ratio that the fit misses, of the oddest level or upper half."""
    inside, label = own.ranks > 0, f"high {own.name}"
    if own.levels:
        members, g = own.values[:, None] == own.distinct, np.linspace(-1, 1, times.count)
        spread = np.diag(times.information(1.0 * members, g**2)) + 1e-9
        code = own.distinct[np.argmax(times.excess(members, g) ** 2 / spread)]
        inside, label = own.values == code, f"{own.name} = {own.levels[int(code)]}"
    parts, z = np.arange(times.count) * _SHOWN_PERIODS // times.count, 1.0 * inside[:, None]
    x, y, error = [], [], []
    for part in (parts == k for k in np.unique(parts)):
        if (information := times.information(z, part).item()) > _ROUNDING:
            x.append(np.median(evidence.y[times.events & part[times.period]]))
            y.append(times.excess(z, part).item() / information)
            error.append(np.sqrt(evidence.repeats.mean() / information))
    target = evidence.fitted.target
    at = plain(in_units(np.array(x), target))
    series = Series(label=label, x=at, y=plain(y), error=plain(error))
    return Panel(x_label=target.name, y_label="missed log hazard ratio", series=[series])
