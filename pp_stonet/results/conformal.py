"""The rows that a conformalized fit keeps, and the intervals and sets that they adjust."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pp_stonet.encoding.roles import group_codes, read_weights
from pp_stonet.intervals import conformal
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model.censored import EXACT
from pp_stonet.model.evaluate import response_shape, row_keys
from pp_stonet.model.program import Program
from pp_stonet.results import predictions
from pp_stonet.results.arviz_groups import as_dataset
from pp_stonet.runtime.rows import (
    CENSORING,
    GROUP,
    TRIALS,
    WEIGHT,
    Rows,
    Values,
    count_rows,
    take,
    weights_of,
)
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import FittedModel, stored_rows

CONFORMAL_GROUP = "conformal"
# The least half-width that a score divides by: in standard units, and for counts.
_LEAST_HALF, _LEAST_COUNT_HALF = 1e-6, 0.5
_LEAST_LEVEL = 0.5
# The share of held-out rows that may repeat training rows, beyond what chance explains.
_MOST_SEEN = 0.3


def with_held_out(
    fitted: FittedModel, held_out: Any, y: Any, groups: Any, weights: Any, given: dict[str, Any]
) -> FittedModel:
    """The fit, with a group that holds the encoded rows and what each counts for."""
    held_out = fitted.description.read(held_out)
    rows, _ = fitted.encode(held_out, observed=True, y=y, **given)
    if np.any(rows.get(CENSORING, EXACT) != EXACT):
        raise ValueError(
            "Conformal intervals need every held-out response, and some are censored. Check the "
            "posterior's intervals with fit.report(path, held_out)."
        )
    mass = frequencies(fitted, held_out, count_rows(rows), weights)
    grouping = None
    if groups is not None or fitted.description.grouped:
        grouping = fitted.description.held_out_column(held_out, len(mass), "groups", groups)
    rows, kept = take(rows, mass > 0), mass > 0
    if grouping is not None:
        units = group_codes(grouping)
        mass = mass / np.maximum(np.bincount(units, mass)[units], 1e-30)
    noun = "rows" if grouping is None else "groups"
    conformal.require_enough(round(mass.sum()), _LEAST_LEVEL, noun)
    require_unseen(fitted, rows)
    tree = fitted.tree.copy()
    arrays = {"mass": mass[kept], **{f"rows_{name}": value for name, value in rows.items()}}
    tree[CONFORMAL_GROUP] = as_dataset(arrays, ("held_out_row",)).assign_attrs(noun=noun)
    return replace(fitted, tree=tree)


def frequencies(fitted: FittedModel, held_out: Any, count: int, weights: Any = None) -> np.ndarray:
    """How many observations each held-out row stands for. A weighted fit needs to be told."""
    if weights is None and WEIGHT not in fitted.rows:
        return np.ones(count)
    return read_weights(fitted.description.held_out_column(held_out, count, "weights", weights))


class Conformal:
    """Adjusts a fit's intervals and sets. Each level's threshold is found once."""

    def __init__(self, fitted: FittedModel) -> None:
        if CONFORMAL_GROUP not in fitted.tree.children:
            raise ValueError(
                'method="conformal" needs rows that were kept out of the fit. '
                "Use the Fit that fit.conformalize(held_out) returns."
            )
        group = fitted.tree.children[CONFORMAL_GROUP]
        self.fitted, self.rows = fitted, stored_rows(group)
        self.mass, self.noun = group.dataset["mass"].values, group.attrs["noun"]
        self.y = self.rows.pop(fitted.program.target)
        self.thresholds: dict[float, np.ndarray] = {}

    def interval(self, rows: Values, level: float, of: str) -> Interval:
        fitted = self.fitted
        if fitted.target.classes is not None:
            raise ValueError(
                "For classes, conformal results are sets. Use predict_set(new), or the flag --sets."
            )
        if of != "observation":
            raise ValueError(
                f'Held-out rows say nothing of of={of!r}. Use method="posterior" for it.'
            )
        support = response_shape(fitted.program, take(fitted.estimates, 0), fitted.rows).support
        least = _LEAST_COUNT_HALF if support.is_discrete else _LEAST_HALF

        plain = partial(predictions.interval, fitted, level=level, of=of, method=fitted.best_method)
        if level not in self.thresholds:
            scores = conformal.stretch_needed(plain(self.rows), self.y, least)
            self.thresholds[level] = conformal.threshold(scores, self.mass, level, self.noun)
        factor = self.thresholds[level]
        if fitted.target.support in ("nonnegative", "share"):
            # Zeros are covered at any factor, so a small one would give up the other rows.
            factor = np.maximum(factor, 1)
        found = conformal.stretched(plain(rows), factor, least)
        # Values that the response cannot take are dropped, which loses no coverage.
        bound = getattr(support, "lower_bound", None)
        lower = np.maximum(found.lower, bound if isinstance(bound, int | float) else -np.inf)
        most = rows.get(TRIALS, 1 if fitted.target.support in ("unit", "share") else np.inf)
        found = found._replace(upper=np.minimum(found.upper, most))
        if support.is_discrete:
            return found._replace(
                lower=np.ceil(lower - 1e-6) + 0.0, upper=np.floor(found.upper + 1e-6)
            )
        return found._replace(lower=lower)

    def members(self, probabilities: np.ndarray, level: float) -> np.ndarray:
        """The mask (row, class) of conformal sets. The likeliest class is always in."""
        if level not in self.thresholds:
            held = predictions.probabilities(self.fitted, self.rows)
            own = held[np.arange(len(held)), self.y.astype(int)]
            self.thresholds[level] = conformal.threshold(-own, self.mass, level, self.noun)
        top = probabilities.max(axis=1, keepdims=True)
        return probabilities >= np.minimum(-self.thresholds[level], top)


def require_unseen(fitted: FittedModel, rows: Values) -> None:
    require_new(fitted.description, fitted.program, fitted.rows, rows)


def require_new(description: Description, program: Program, training: Rows, rows: Rows) -> None:
    """Raise if many more rows repeat training rows than those repeat each other."""

    def digests(rows: Rows) -> np.ndarray:
        target = program.target
        whole = {name: rows[name] for name in shared} | {"": rows[target]}
        return row_keys(program, whole, 0, distinct=False).view(np.uint64).ravel()

    shared = rows.keys() & training.keys() - {GROUP if description.grouped else ""}
    trained, new = digests(training), digests(rows)
    weights, kind = weights_of(training), np.unique(trained, return_inverse=True)[1]
    by_chance = np.average(np.bincount(kind, weights)[kind] > 1, weights=weights)
    by_chance += 2 * description.copies / (len(trained) + description.copies)
    seen = np.isin(new, trained).mean()
    if seen > by_chance + max(_MOST_SEEN, 1.5 / len(new) ** 0.5):
        raise ValueError(
            f"{seen:.0%} of the held-out rows are training rows, so scores on them are optimistic. "
            "Keep some rows out of the fit, and pass only those."
        )
