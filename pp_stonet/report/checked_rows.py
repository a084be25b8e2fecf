"""The rows on which a fit is checked: held-out ones if there are any, or else its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pp_stonet.encoding.outputs import both_classes, in_units
from pp_stonet.posterior.diagnostics import MOST_LEFT_OUT, high_share, psis
from pp_stonet.posterior.pointwise import Pointwise, pointwise
from pp_stonet.results.conformal import frequencies, require_unseen
from pp_stonet.runtime.rows import Values, count_rows, evenly, observations, take, without_weights
from pp_stonet.spec.fitted_model import FittedModel

_MOST_OBSERVATIONS = 100_000


class HeldOut(NamedTuple):
    rows: Values  # encoded, without the response
    observed: np.ndarray  # (row, output) in the target's units, or class codes (row,)
    each: np.ndarray  # the row of `rows` behind each row of `observed`
    y: np.ndarray  # of `rows`, encoded


class Weights(NamedTuple):
    """Under which the draws predict each row as if they had not seen it, where that is possible."""

    of_draws: np.ndarray  # (draw, row), which sum to 1 for each row
    unsure: float = 0.0  # the share of rows whose Pareto k is too high


@dataclass(eq=False)
class CheckedRows:
    """Calibration, predictions and residuals share one evaluation of the model through this."""

    fitted: FittedModel
    test: HeldOut | None = None

    @cached_property
    def rows(self) -> Values:
        """Some thousands of observations at most, with their responses."""
        fitted, test = self.fitted, self.test
        if test is None:
            kept = observations(fitted.rows, min(len(fitted.diagnosed), MOST_LEFT_OUT))
            return take(without_weights(fitted.rows), kept)
        kept = test.each[evenly(len(test.each), MOST_LEFT_OUT)]
        return take(test.rows | {fitted.program.target: test.y}, kept)

    @property
    def y(self) -> np.ndarray:
        return self.rows[self.fitted.program.target]

    @cached_property
    def by_draw(self) -> Pointwise:
        return pointwise(self.fitted.program, self.fitted.draws, self.rows, self.fitted.seed)

    @property
    def leaves_out(self) -> bool:
        """Under `groups=`, leaving out one row would leave the rest of its group in."""
        return self.test is None and not self.fitted.description.discounts_groups

    @cached_property
    def weights(self) -> Weights:
        """By Pareto-smoothed importance sampling, as in the fit's own diagnostics; or equal."""
        log_likelihood = self.by_draw.log_likelihood
        if not self.leaves_out:
            return Weights(np.full(log_likelihood.shape, 1 / len(log_likelihood)))
        settings, figures, *_ = self.fitted.record
        tempered = log_likelihood / settings.get("temperature", 1.0)
        weights, k = psis(tempered, figures["relative_efficiency"])
        return Weights(weights, high_share(k, len(weights)))

    @property
    def means(self) -> np.ndarray:
        """(draw, row, ...) on the model's scale. For classes, each one's probability."""
        means = self.by_draw.mean
        return both_classes(means) if self.fitted.target.classes and means.ndim == 2 else means

    @property
    def expected(self) -> np.ndarray:
        """Their average (row, ...) under the `weights`."""
        return np.einsum("dr,dr...->r...", self.weights.of_draws, self.means)

    @property
    def title(self) -> str:
        kind = "rows, each left out" if self.leaves_out else "training rows"
        return f"{count_rows(self.rows):,} {'held-out rows' if self.test else kind}"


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
    return HeldOut(rows, as_observed(fitted, y)[each], each, y)


def as_observed(fitted: FittedModel, y: np.ndarray) -> np.ndarray:
    """Encoded responses as `HeldOut.observed` has them."""
    target = fitted.target
    if target.classes is not None:
        return np.asarray(y).astype(int)
    return in_units(y, target).reshape(len(y), -1)
