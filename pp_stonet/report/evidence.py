"""How well a fit predicts: on held-out rows if there are any, and otherwise by leave-one-out."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import binomtest

from pp_stonet.intervals.posterior import posterior_interval
from pp_stonet.model.rows import count_rows, evenly, take
from pp_stonet.posterior.pointwise import Pointwise, pointwise
from pp_stonet.results import frames
from pp_stonet.results.blocks import NotApplicable
from pp_stonet.results.contents import Contents
from pp_stonet.results.diagnostics import loo_weights, repeats_rows
from pp_stonet.results.fitted import Fit
from pp_stonet.results.held_out import frequencies, require_unseen
from pp_stonet.results.scores import interval_scores
from pp_stonet.tables import read_table

LEVEL = 0.9
_LEVELS = (0.5, 0.8, LEVEL, 0.95)
_SHOWN_ROWS = 200
_MOST_OBSERVATIONS = 100_000
# A row whose importance weights amount to fewer draws than this is hardly left out at all.
_FEW_DRAWS = 10


class HeldOut(NamedTuple):
    new: Any  # as `Fit.predict` takes it
    given: dict[str, Any]  # the arrays that it takes beside `new`
    observed: np.ndarray  # (row, output) in the target's units, or class codes (row,)
    each: np.ndarray  # the row of `new` behind each row of `observed`


class Predictions(NamedTuple):
    table: pd.DataFrame  # as from `Fit.predict`
    observed: np.ndarray
    held_out: bool


class Calibration(NamedTuple):
    """Either `coverage`, or for classes `probabilities` (row, class) with `codes`."""

    held_out: bool
    rows: int
    coverage: pd.DataFrame | None = None
    probabilities: np.ndarray | None = None
    codes: np.ndarray | None = None
    unsure: float = 0.0  # the share of rows whose leave-one-out weights rest on few draws


def suffixes(table: pd.DataFrame) -> list[str]:
    """What follows "mean" in a table's columns: "", or "[c]" for each class or target."""
    return [name.removeprefix("mean") for name in table.columns if name.startswith("mean")]


def predictions(fit: Fit, test: HeldOut | None) -> Predictions:
    """Intervals for the rows of `test`, or without it for some of the training rows."""
    contents = fit._contents
    if test is not None:
        return Predictions(_predict(fit, test, LEVEL), test.observed, held_out=True)
    rows = take(contents.rows, evenly(count_rows(contents.rows), _SHOWN_ROWS))
    observed = _in_units(contents, rows.pop(contents.program.target))
    target = contents.codec.target
    of = "observation" if target.classes is None else "mean"
    if _method(contents) == "posterior":
        found = posterior_interval(contents.program, contents.draws, rows, LEVEL, of, contents.seed)
    else:
        found = contents.eve.interval(rows, LEVEL, of)
    table = frames.interval_frame(found, target, pd.RangeIndex(len(observed)))
    return Predictions(table, observed, held_out=False)


def calibration(fit: Fit, test: HeldOut | None) -> Calibration:
    contents = fit._contents
    if test is None:
        return _left_out(contents)
    y = test.observed
    if contents.codec.target.classes is not None:
        table = _predict(fit, test, LEVEL)
        probabilities = table[[f"mean{suffix}" for suffix in suffixes(table)]].to_numpy()
        return Calibration(True, len(y), probabilities=probabilities, codes=y)
    lines = []
    for level in _LEVELS:
        table = _predict(fit, test, level)
        for suffix, own in zip(suffixes(table), y.T, strict=True):
            lower, upper = (table[end + suffix].to_numpy() for end in ("lower", "upper"))
            scores = {
                "mean width": float(np.mean(upper - lower)),
                "interval score": float(interval_scores(lower, upper, own, level).mean()),
            }
            lines.append(_coverage(suffix, level, (own >= lower) & (own <= upper)) | scores)
    return Calibration(True, len(y), pd.DataFrame(lines))


def held_out(contents: Contents, test: Any, y: Any = None, **given: Any) -> HeldOut | None:
    """A user's held-out rows, checked against the fit. `test` holds the target, unless `y` does."""
    if test is None and y is None and not given:
        return None
    if isinstance(test, str | os.PathLike):
        test = read_table(test)
    weights = given.pop("weights", None)
    rows, index = contents.encode(test, observed=True, y=y, **given)
    if not len(index):
        raise ValueError("test has no rows. Pass held-out rows with their target, or leave it out.")
    require_unseen(contents, rows)
    counts = frequencies(contents, test, len(index), weights)
    # Scores count each observation. Fractions, and very many repeats, are drawn at random.
    counts = counts * min(1, max(_MOST_OBSERVATIONS, len(index)) / max(counts.sum(), 1))
    each = np.repeat(
        np.arange(len(index)), (counts + np.random.default_rng(0).random(len(index))).astype(int)
    )
    if not len(each):
        raise ValueError("The weights of test add up to no observation. Give frequencies.")
    return HeldOut(test, given, _in_units(contents, rows[contents.program.target])[each], each)


def _in_units(contents: Contents, y: np.ndarray) -> np.ndarray:
    target = contents.codec.target
    if target.classes is not None:
        return np.asarray(y).astype(int)
    return frames.in_units(y, target).reshape(len(y), -1)


def _method(contents: Contents) -> str:
    if contents.has_posterior:
        return "posterior"
    if not contents.suits_eve:
        raise NotApplicable(
            "This fit has no posterior, and Eve's law does not suit its model, so it gives no "
            "intervals. Fit again with draws."
        )
    return "eve"


def _predict(fit: Fit, test: HeldOut, level: float) -> pd.DataFrame:
    return fit.predict(test.new, level=level, method=_method(fit._contents), **test.given).iloc[
        test.each
    ]


def _coverage(suffix: str, level: float, inside: np.ndarray) -> dict[str, Any]:
    ends = binomtest(int(inside.sum()), len(inside)).proportion_ci(LEVEL)
    share = float(inside.mean())
    return {"output": suffix, "level": level, "covered": share, "low": ends.low, "high": ends.high}


def _left_out(contents: Contents) -> Calibration:
    """Leave-one-out by importance weights, truncated as in the fit's own diagnostics."""
    if not contents.has_posterior:
        raise NotApplicable(
            "Calibration was not checked: there is no posterior for leave-one-out, and no "
            "held-out rows were given. Pass them as test."
        )
    if repeats_rows(contents.about["diagnostics"]):
        raise NotApplicable(
            "Calibration was not checked: with groups or weights, leaving out one row leaves its "
            "repeats in. Pass held-out rows as test, or use ps.kfold."
        )
    found = pointwise(contents.program, contents.draws, contents.rows, contents.seed)
    y = contents.rows[contents.program.target][found.kept]
    temperature = contents.about["settings"].get("temperature", 1.0)
    tempered = found.log_likelihood.astype(float) / temperature
    unsure = float(np.mean((softmax(-tempered, axis=0) ** 2).sum(axis=0) > 1 / _FEW_DRAWS))
    weights = loo_weights(tempered)
    if contents.codec.target.classes is not None:
        means = found.mean if found.mean.ndim == 3 else frames.both_classes(found.mean)
        probabilities = np.einsum("dr,drc->rc", weights, means)
        return Calibration(False, len(y), None, probabilities, y.astype(int), unsure)
    pit = np.einsum("dr,dro->or", weights, _cdf(found, y))
    labels = contents.codec.target.labels or range(len(pit))
    lines = [
        _coverage(f"[{labels[k]}]" if len(pit) > 1 else "", level, np.abs(own - 0.5) <= level / 2)
        for level in _LEVELS
        for k, own in enumerate(pit)
    ]
    return Calibration(False, len(y), pd.DataFrame(lines), unsure=unsure)


def _cdf(found: Pointwise, y: np.ndarray) -> np.ndarray:
    """P(new response < y) as (draw, row, output). Ties are split at random, as counts need."""
    if found.cdf is not None:
        cdf = found.cdf
    else:
        share = np.random.default_rng(0).random(y.shape)
        cdf = (found.replicate < y) + share * (found.replicate == y)
    return cdf.reshape(*cdf.shape[:2], -1)
