"""How well a fit predicts: on held-out rows if there are any, and otherwise by leave-one-out."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pp_stonet.encoding.outputs import both_classes, in_units, suffixes
from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.intervals.scores import cells_of, interval_terms
from pp_stonet.io.cells import short_name
from pp_stonet.posterior.diagnostics import high_share, psis
from pp_stonet.posterior.pointwise import Pointwise, pointwise, randomised_pit
from pp_stonet.results.conformal import frequencies, require_unseen
from pp_stonet.results.predictions import interval_table
from pp_stonet.runtime.rows import (
    CENSORING,
    Values,
    count_rows,
    observations,
    take,
    without_weights,
)
from pp_stonet.spec.fitted_model import FittedModel

LEVEL = 0.9
_LEVELS = (0.5, 0.8, LEVEL, 0.95)
_SHOWN_ROWS = 200
_MOST_OBSERVATIONS = 100_000


class HeldOut(NamedTuple):
    rows: Values  # encoded, without the response
    observed: np.ndarray  # (row, output) in the target's units, or class codes (row,)
    each: np.ndarray  # the row of `rows` behind each row of `observed`
    y: np.ndarray  # of `rows`, encoded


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


def shown_predictions(fitted: FittedModel, test: HeldOut | None) -> Predictions:
    """Intervals for the rows of `test`, or without it for some of the training rows."""
    shown = test
    if shown is None:
        rows = take(without_weights(fitted.rows), observations(fitted.rows, _SHOWN_ROWS))
        y = rows.pop(fitted.program.target)
        shown = HeldOut(rows, _in_units(fitted, y), np.arange(len(y)), y)
    censoring = shown.rows[CENSORING][shown.each] if CENSORING in shown.rows else None
    return Predictions(_predict(fitted, shown, LEVEL), shown.observed, test is not None, censoring)


def check_calibration(fitted: FittedModel, test: HeldOut | None) -> Calibration:
    if test is None:
        return _left_out(fitted)
    y = test.observed
    if fitted.target.classes is not None:
        table = _predict(fitted, test, LEVEL)
        probabilities = table[[f"mean{suffix}" for suffix in suffixes(table)]].to_numpy()
        return Calibration(True, len(y), None, probabilities, y, event=_event(fitted))
    if CENSORING in test.rows:
        rows = test.rows | {fitted.program.target: test.y}
        found = pointwise(fitted.program, fitted.draws, rows, fitted.seed)
        alike = np.full(found.mean.shape, 1 / len(found.mean))
        return Calibration(True, len(y), _by_pit(fitted, found, test.y, alike, test.each))
    lines = []
    for level in _LEVELS:
        table = _predict(fitted, test, level)
        for suffix, own in zip(suffixes(table), y.T, strict=True):
            terms = interval_terms(table, suffix, own, level)
            scores = {"mean width": terms["width"], "interval score": terms["interval_score"]}
            means = {name: float(values.mean()) for name, values in scores.items()}
            lines.append(_coverage(suffix, level, terms["coverage"]) | means)
    return Calibration(True, len(y), pd.DataFrame(lines))


def read_held_out(fitted: FittedModel, test: Any, y: Any = None, **given: Any) -> HeldOut | None:
    """A user's held-out rows, checked against the fit. `test` holds the target, unless `y` does."""
    if test is None and y is None and not given:
        return None
    test = fitted.description.read(test)
    weights = given.pop("weights", None)
    rows, index = fitted.encode(test, observed=True, y=y, **given)
    if not len(index):
        raise ValueError("test has no rows. Pass held-out rows with their target, or leave it out.")
    require_unseen(fitted, rows)
    counts = frequencies(fitted, test, len(index), weights)
    # Scores count each observation. Fractions, and very many repeats, are drawn at random.
    counts = counts * min(1, max(_MOST_OBSERVATIONS, len(index)) / max(counts.sum(), 1))
    each = np.repeat(
        np.arange(len(index)), (counts + np.random.default_rng(0).random(len(index))).astype(int)
    )
    if not len(each):
        raise ValueError("The weights of test add up to no observation. Give frequencies.")
    y = rows.pop(fitted.program.target)
    return HeldOut(rows, _in_units(fitted, y)[each], each, y)


def _event(fitted: FittedModel) -> str | None:
    name, classes = fitted.target.name, fitted.target.labels
    return f"{short_name(name)} = {short_name(classes[1])}" if len(classes) == 2 else None


def _in_units(fitted: FittedModel, y: np.ndarray) -> np.ndarray:
    target = fitted.target
    if target.classes is not None:
        return np.asarray(y).astype(int)
    return in_units(y, target).reshape(len(y), -1)


def _predict(fitted: FittedModel, test: HeldOut, level: float) -> pd.DataFrame:
    if not (fitted.has_posterior or fitted.suits_eve):
        raise NotApplicable(
            "This fit has no posterior, and Eve's law does not suit its model, so it gives no "
            "intervals. Fit again with draws."
        )
    index = pd.RangeIndex(count_rows(test.rows))
    table = interval_table(fitted, test.rows, index, level, "observation", fitted.best_method)
    return table.iloc[test.each]


def _coverage(suffix: str, level: float, inside: np.ndarray) -> dict[str, Any]:
    ends = binomtest(int(inside.sum()), len(inside)).proportion_ci(LEVEL)
    share = float(inside.mean())
    return {"output": suffix, "level": level, "covered": share, "low": ends.low, "high": ends.high}


def _left_out(fitted: FittedModel) -> Calibration:
    """Leave-one-out by Pareto-smoothed importance sampling, as in the fit's own diagnostics."""
    if not fitted.has_posterior:
        raise NotApplicable(
            "Calibration was not checked: there is no posterior for leave-one-out, and no "
            "held-out rows were given. Pass them as test."
        )
    settings, figures, *_ = fitted.record
    if fitted.description.discounts_groups:
        raise NotApplicable(
            "Calibration was not checked: with groups, leaving out one row leaves the rest of its "
            "group in. Pass held-out rows as test, or use ps.kfold."
        )
    rows = take(without_weights(fitted.rows), observations(fitted.rows, len(fitted.diagnosed)))
    found, y = (
        pointwise(fitted.program, fitted.draws, rows, fitted.seed),
        rows[fitted.program.target],
    )
    tempered = found.log_likelihood / settings.get("temperature", 1.0)
    weights, k = psis(tempered, figures["relative_efficiency"])
    unsure = high_share(k, len(weights))
    if fitted.target.classes is not None:
        means = found.mean if found.mean.ndim == 3 else both_classes(found.mean)
        probabilities = np.einsum("dr,drc->rc", weights, means)
        return Calibration(
            False,
            len(y),
            None,
            probabilities,
            y.astype(int),
            unsure,
            _event(fitted),
            cells_of(means),
        )
    return Calibration(
        False, len(y), _by_pit(fitted, found, y, weights, slice(None)), unsure=unsure
    )


def _by_pit(
    fitted: FittedModel, found: Pointwise, y: np.ndarray, weights: np.ndarray, each: Any
) -> pd.DataFrame:
    """The coverage of the rows `each`, from their randomised PIT."""
    if (pit := randomised_pit(found, y, weights)) is None:
        raise NotApplicable(
            "Calibration was not checked: the model masks or censors some of its responses."
        )
    by_output = pit.reshape(len(y), -1)[each].T
    labels = fitted.target.labels or range(len(by_output))
    suffix = [f"[{label}]" * (len(by_output) > 1) for label in labels]
    return pd.DataFrame(
        _coverage(suffix[k], level, np.abs(own - 0.5) <= level / 2)
        for level in _LEVELS
        for k, own in enumerate(by_output)
    )
