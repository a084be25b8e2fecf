"""Noise that changes with the mean or with an input, in a way that the model misses.

It is Breusch and Pagan's test (1979), on bounded scores, so that heavy tails do not pass for it.
"""

import numpy as np

from pp_stonet.encoding.outputs import in_units
from pp_stonet.io.cells import listing, quoted
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.finding import Finding, Panel, p_text, trying
from pp_stonet.results.checks.inputs import Input
from pp_stonet.results.checks.residuals import Residuals, of_spread
from pp_stonet.results.checks.score_test import Score, scores, strongest
from pp_stonet.spec.outline import Outline

_DEGREE, _STEPS = 3, 16
_CURVED = 0.05  # the p-value of what a line would leave, below which the remedy is a net
_FEW_VALUES = 6


def check(evidence: Evidence) -> Finding | None:
    outline, fitted = evidence.outline, evidence.fitted
    if outline is None or (parameter := outline.noise_parameter) is None:
        return None
    wide = len(outline.inputs.names) > len(evidence.y)  # a net then leaves no honest residual
    if wide or fitted.description.has_event_times or not (sets := of_spread(evidence)):
        return None
    inputs = evidence.inputs(list(dict.fromkeys(outline.columns() + outline.columns(parameter))))
    features, known = {x: x.features(_DEGREE) for x in inputs}, evidence.known(design=False)
    found = strongest(evidence, sets, features, known, further_tests=1)
    by_mean = _with_the_mean(evidence, sets[0], tests=len(features) + 1) if len(inputs) != 1 else []
    if not (both := sorted(found[:1] + by_mean, key=lambda x: (not x.fails, x.p_value, -x.size))):
        return None
    first, names = both[0], list[str]()
    if first.key in features:
        names = [score.key.name for score in found if score.fails]
        subject = listing(names or [first.key.name])
        changed = {x.key.name: _term(evidence, outline, x) for x in found if x.fails}
        mended = outline.with_terms(parameter, changed={k: x for k, x in changed.items() if x})
        mended = mended.without_constraints(
            set(names) & set(outline.monotone(parameter)), parameter
        )
    else:
        subject, mended = "the mean", outline.with_the_means_columns(parameter)
    is_new = first.fails and mended.formulas != outline.with_terms(parameter).formulas
    series = sets[0].series(evidence, *first.key.bins())
    return Finding(
        title=f"change of the noise with {subject}",
        misfit="noise" if first.fails else None,
        p_value=first.p_value,
        size=first.size,
        inputs=names,
        text=f"The model misses how the noise changes with {subject} ({p_text(first.p_value)})."
        * first.fails,
        panel=Panel(x_label=first.key.name, y_label="excess of spread", series=[series]),
        **trying(mended.arguments() if is_new else {}),
    )


def _with_the_mean(evidence: Evidence, residuals: Residuals, tests: int) -> list[Score]:
    """Each draw's residuals meet its own means, as the posterior mean follows the response."""
    means = evidence.thinned.mean
    average = means.mean(axis=0)
    if not (np.isfinite(average).all() and np.ptp(average) > 0):
        return []
    steps = np.searchsorted(np.quantile(average, np.arange(1, _STEPS) / _STEPS), means).astype("f")
    steps -= steps.mean(axis=1, keepdims=True)
    variance = residuals.variance * (steps**2).mean(axis=0)
    if not variance.any():
        return []
    weighted = Residuals(residuals.values * steps, variance, residuals.information)
    shown = Input("fitted mean", in_units(average, evidence.fitted.target).astype(float))
    ones = np.ones((len(average), 1))
    found = scores(evidence, weighted, {shown: ones}, ones[:, :0])
    return [x._replace(p_value=min(tests * x.p_value, 1.0)) for x in found]


def _term(evidence: Evidence, outline: Outline, score: Score) -> str | None:
    """What the noise's formula needs of an input: a coefficient if that will do, or else a net."""
    own, parameter = score.key, str(outline.noise_parameter)
    has_coefficient = own.name in outline.coefficients(parameter)
    if own.name in outline.in_nets(parameter) or (has_coefficient and not own.can_curve):
        return None
    if own.levels:
        return own.as_term(outline)
    line = np.where(own.seen, own.values - np.nanmean(own.values), 0) / np.nanstd(own.values)
    known = np.column_stack([evidence.known(design=False), line])
    left = scores(evidence, score.residuals, {own: own.features(_DEGREE)}, known)
    if not (has_coefficient or any(x.p_value < _CURVED for x in left) or not own.seen.all()):
        return quoted(own.name)
    return f"{'C' if len(own.distinct) <= _FEW_VALUES else 'net'}({quoted(own.name)})"
