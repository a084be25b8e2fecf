"""How well a fit predicts: on held-out rows if there are any, and otherwise by leave-one-out."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pp_stonet.encoding.outputs import interval_frame, suffixes
from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.intervals.posterior import Interval
from pp_stonet.intervals.scores import cells_of, interval_terms
from pp_stonet.io.cells import short_name
from pp_stonet.posterior.pointwise import randomised_pit
from pp_stonet.report.checked_rows import CheckedRows, HeldOut, as_observed
from pp_stonet.results.predictions import interval_table, summaries
from pp_stonet.runtime.rows import CENSORING, count_rows, evenly, take
from pp_stonet.spec.fitted_model import FittedModel

LEVEL = 0.9
_LEVELS = (0.5, 0.8, LEVEL, 0.95)
_SHOWN_ROWS = 200


class Predictions(NamedTuple):
    table: pd.DataFrame  # as from `Fit.predict`
    observed: np.ndarray
    held_out: bool
    censoring: np.ndarray | None = None  # by row of `observed`


class Calibration(NamedTuple):
    """Either `coverage`, or for classes `probabilities` (row, class) with `codes`."""

    held_out: bool
    rows: int
    coverage: pd.DataFrame | None = None
    probabilities: np.ndarray | None = None
    codes: np.ndarray | None = None
    unsure: float = 0.0  # the share of rows whose Pareto k is too high
    event: str | None = None  # of two classes, the second in words
    cells: np.ndarray | None = None  # as in `class_scores`


def shown_predictions(checked: CheckedRows) -> Predictions:
    """Intervals for the held-out rows, or without them for some of the training rows."""
    fitted, test = checked.fitted, checked.test
    if test is not None:
        censoring = test.rows[CENSORING][test.each] if CENSORING in test.rows else None
        return Predictions(_predict(fitted, test, LEVEL), test.observed, True, censoring)
    rows = take(checked.rows, some := evenly(len(checked.y), _SHOWN_ROWS))
    y = rows.pop(fitted.program.target)
    observed = as_observed(fitted, y)
    if fitted.has_posterior:
        table = _from_draws(checked, some)
    else:
        table = _predict(fitted, HeldOut(rows, observed, np.arange(len(y)), y), LEVEL)
    return Predictions(table, observed, False, rows.get(CENSORING))


def check_calibration(checked: CheckedRows) -> Calibration:
    fitted, test = checked.fitted, checked.test
    if test is None:
        return _left_out(checked)
    y = test.observed
    if fitted.target.classes is not None:
        table = _predict(fitted, test, LEVEL)
        probabilities = table[[f"mean{suffix}" for suffix in suffixes(table)]].to_numpy()
        return Calibration(True, len(y), None, probabilities, y, event=event_of(fitted))
    if CENSORING in test.rows:
        return Calibration(True, len(checked.y), _by_pit(checked))
    lines = []
    for level in _LEVELS:
        table = _predict(fitted, test, level)
        for suffix, own in zip(suffixes(table), y.T, strict=True):
            terms = interval_terms(table, suffix, own, level)
            scores = {"mean width": terms["width"], "interval score": terms["interval_score"]}
            means = {name: float(values.mean()) for name, values in scores.items()}
            lines.append(_coverage(suffix, level, terms["coverage"]) | means)
    return Calibration(True, len(y), pd.DataFrame(lines))


def event_of(fitted: FittedModel) -> str | None:
    """Of two classes, the second in words."""
    name, classes = fitted.target.name, fitted.target.labels
    return f"{short_name(name)} = {short_name(classes[1])}" if len(classes) == 2 else None


def output_suffixes(fitted: FittedModel, count: int) -> list[str]:
    """What follows the target's name for each of its `count` columns."""
    return [f"[{label}]" * (count > 1) for label in fitted.target.labels or range(count)]


def _predict(fitted: FittedModel, test: HeldOut, level: float) -> pd.DataFrame:
    if not (fitted.has_posterior or fitted.suits_eve):
        raise NotApplicable(
            "This fit has no posterior, and Eve's law does not suit its model, so it gives no "
            "intervals. Fit again with draws."
        )
    index = pd.RangeIndex(count_rows(test.rows))
    table = interval_table(fitted, test.rows, index, level, "observation", fitted.best_method)
    return table.iloc[test.each]


def _from_draws(checked: CheckedRows, some: np.ndarray) -> pd.DataFrame:
    """Intervals from the replicates that are at hand. They suit a picture, and compile nothing."""
    target, means = checked.fitted.target, checked.by_draw.mean[:, some]
    draws = means if target.classes else checked.by_draw.replicate[:, some]
    interval = Interval(means.mean(axis=0), *summaries(draws, LEVEL)[1:])
    return interval_frame(interval, target, pd.RangeIndex(len(some)))


def _coverage(suffix: str, level: float, inside: np.ndarray) -> dict[str, Any]:
    ends = binomtest(int(inside.sum()), len(inside)).proportion_ci(LEVEL)
    share = float(inside.mean())
    return {"output": suffix, "level": level, "covered": share, "low": ends.low, "high": ends.high}


def _left_out(checked: CheckedRows) -> Calibration:
    fitted = checked.fitted
    if not fitted.has_posterior:
        raise NotApplicable(
            "Calibration was not checked: there is no posterior for leave-one-out, and no "
            "held-out rows were given. Pass them as test."
        )
    if not checked.leaves_out:
        raise NotApplicable(
            "Calibration was not checked: with groups, leaving out one row leaves the rest of its "
            "group in. Pass held-out rows as test, or use ps.kfold."
        )
    found = Calibration(False, len(checked.y), unsure=checked.weights.unsure)
    if fitted.target.classes is None:
        return found._replace(coverage=_by_pit(checked))
    return found._replace(
        probabilities=checked.expected,
        codes=checked.y.astype(int),
        event=event_of(fitted),
        cells=cells_of(checked.means),
    )


def _by_pit(checked: CheckedRows) -> pd.DataFrame:
    """The coverage of the rows, from their randomised PIT."""
    if (pit := randomised_pit(checked.by_draw, checked.y, checked.weights.of_draws)) is None:
        raise NotApplicable(
            "Calibration was not checked: the model masks or censors some of its responses."
        )
    by_output = pit.reshape(len(pit), -1).T
    return pd.DataFrame(
        _coverage(suffix, level, np.abs(own - 0.5) <= level / 2)
        for level in _LEVELS
        for suffix, own in zip(
            output_suffixes(checked.fitted, len(by_output)), by_output, strict=True
        )
    )
