"""Versions of some rows in which inputs are set or moved, and the scales on which they compare."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpyro.distributions import Beta

from pp_stonet.encoding.changes import Cases
from pp_stonet.encoding.outputs import in_units
from pp_stonet.explain.averages import Comparison
from pp_stonet.explain.measures import SURVIVAL, Measure
from pp_stonet.model import evaluate
from pp_stonet.model.ordered_beta import OrderedBeta
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.rows import LINK, TRIALS, Rows, Values, take
from pp_stonet.spec.fitted_model import FittedModel

SCALES = ("difference", "ratio", "odds_ratio", LINK)
# Of the encoded columns: well above single precision's errors, and well below a network's bends.
_STEP = 0.01

Compare = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the first and the second
Regroup = Callable[[Values], Values]  # it says what becomes of the rows' group effects


def set_to(
    fitted: FittedModel,
    cases: Cases,
    settings: Sequence[Mapping[str, Any]],
    regroup: Regroup,
    *,
    doubt: bool = False,
) -> Comparison:
    """A version for each setting of some inputs.

    With `doubt`, rows that a setting takes far from the training rows are less certain.
    """

    def version(setting: Mapping[str, Any], numbers: np.ndarray) -> Values:
        own = Cases(take(cases.rows, numbers), cases.frame.iloc[numbers])
        for name, value in setting.items():
            rows = _with_entries(own.rows, fitted.changes.to(own, name, value))
            own = Cases(rows, own.frame.assign(**{name: value}))
        return regroup(fitted.description.completed(own.rows, fitted if doubt else None))

    return Comparison(cases.rows, [partial(version, setting) for setting in settings])


def along(fitted: FittedModel, cases: Cases, name: str, regroup: Regroup) -> Comparison:
    """A central difference, of the same small size in each row's encoded columns.

    Ranks are flat beyond the training rows. So with them, a row at an end is moved only inwards.
    """
    slopes = fitted.changes.direction(cases, name)
    flat = np.hstack([x.reshape(len(x), -1) for x in slopes.values()])
    size = np.abs(flat).max(axis=1)
    step = np.where(np.isnan(size), 0, _STEP / np.where(size > 0, size, 1))
    moves = {name: (np.nan_to_num(x).T * step).T for name, x in slopes.items()}
    signs = np.outer([-1, 1], np.ones(len(step)))
    if fitted.description.reads_ranks and "X" in moves:
        stays = [_stays_within(fitted.rows["X"], cases.rows["X"], k * moves["X"]) for k in (-1, 1)]
        signs *= np.array(stays) | ~np.any(stays, axis=0)

    def version(sign: np.ndarray, numbers: np.ndarray) -> Values:
        rows = take(cases.rows, numbers)
        moved = {name: rows[name] + (sign[numbers] * x[numbers].T).T for name, x in moves.items()}
        return regroup(fitted.description.completed(_with_entries(rows, moved)))

    versions = [partial(version, sign) for sign in signs]
    return Comparison(cases.rows, versions, (signs[1] - signs[0]) * step)


def _stays_within(training: np.ndarray, X: np.ndarray, move: np.ndarray) -> np.ndarray:
    """(row,): whether no column leaves its range among the training rows."""
    low, high = training.min(axis=0), training.max(axis=0)
    return ~((low <= X) & (X + move < low) | (high >= X) & (X + move > high)).any(axis=1)


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return second - first


def ratio(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return second / first


def comparing(fitted: FittedModel, measure: Measure, scale: str) -> Compare:
    """How two values of a measure are compared, once it is clear that they can be."""
    if scale not in ("ratio", "odds_ratio"):
        return difference
    target, rows = fitted.target, fitted.rows
    subject = f"the mean of {target.name!r}" if measure.name == MEAN else f"of={measure.name!r}"
    if scale == "odds_ratio" and not _is_probability(fitted, measure):
        raise ValueError(
            f"An odds ratio compares probabilities, and {subject} is none. "
            "Use scale='difference' or 'ratio'."
        )
    signed = ValueError(
        f"A ratio has no stable meaning, as {subject} can be 0 or negative. Use scale='difference'"
        + (", or a family with a log link, such as 'gamma'." if measure.name == MEAN else ".")
    )
    y = in_units(rows[fitted.program.target], target)
    negative = measure.name == MEAN and (y < -1e-6 * np.abs(y).max(axis=0)).any()
    if negative or measure.name == LINK:
        raise signed

    def compare(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if (np.minimum(first, second) < 0).any():
            raise signed
        return ratio(first, second) * (1 if scale == "ratio" else ratio(1 - second, 1 - first))

    return compare


def _is_probability(fitted: FittedModel, measure: Measure) -> bool:
    if measure.name in fitted.description.parameter_names[1:]:
        return fitted.description.units(measure.name)[1] == "log-odds"
    if measure.name != MEAN:
        return measure.name == SURVIVAL
    fn = evaluate.response_shape(fitted.program, take(fitted.best_values, 0), fitted.rows)
    return bool(
        fitted.target.classes or TRIALS in fitted.rows or isinstance(fn, Beta | OrderedBeta)
    )


def _with_entries(rows: Rows, entries: Values) -> Values:
    return {**rows, **{name: x.astype(rows.get(name, x).dtype) for name, x in entries.items()}}
