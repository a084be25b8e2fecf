"""`Fit.contrast` and `Fit.slope`: the user's arguments, and the labelled results."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from pp_stonet import checks
from pp_stonet.encoding.changes import Cases
from pp_stonet.encoding.outputs import require_finite
from pp_stonet.explain import contrasts
from pp_stonet.io.cells import Column, fold, listing
from pp_stonet.io.frames import as_series, find_columns, has_columns
from pp_stonet.io.levels import match_levels
from pp_stonet.results.arviz_groups import SAMPLE
from pp_stonet.results.conformal import frequencies
from pp_stonet.runtime.rows import MARGINAL, Values, weights_of
from pp_stonet.spec.fitted_model import FittedModel

_MOST_GROUPS = 5000


class Request(NamedTuple):
    """The arguments that contrasts and slopes share."""

    input: Any
    by: Any
    rows: Any
    average: bool
    level: float
    draws: bool
    given: Mapping[str, Any]


class _Plan(NamedTuple):
    name: str
    cases: Cases
    index: pd.Index  # of the results
    members: Any  # (group, row), if the results are averages


def contrast(fitted: FittedModel, request: Request, first: Any, second: Any, scale: str) -> Any:
    checks.one_of("scale", scale, contrasts.SCALES)
    name = _name(fitted, request, fitted.changes.factors)
    values = _two_values(fitted, name, first, second)
    plan = _plan(fitted, request, name, values[0])
    pair = contrasts.between(fitted, plan.cases, name, values, doubt=True)
    return _result(fitted, request, plan, pair, scale, _undetermined(fitted, plan, values))


def slope(fitted: FittedModel, request: Request) -> Any:
    name = _name(fitted, request)
    if levels := fitted.changes.levels_of(name):
        raise ValueError(
            f"{name!r} has the levels {listing(levels)}, and so no slope. Use contrast."
        )
    if len(values := _training_values(fitted, name)) == 2:
        raise ValueError(
            f"{name!r} has only the values {listing(values)}, so the data say nothing of its "
            "slope. Use contrast."
        )
    plan = _plan(fitted, request, name, None)
    pair = contrasts.along(fitted, plan.cases, name)
    if not pair.usable.any():
        raise ValueError(f"No row has a value of {name!r}, so there is no slope to take.")
    return _result(fitted, request, plan, pair, "slope", _undetermined(fitted, plan, ()))


def _training_values(fitted: FittedModel, name: str) -> list[Any]:
    return sorted(fitted.training_cases([name]).frame[name].dropna().unique().tolist())


def _name(fitted: FittedModel, request: Request, further: Iterable[str] = ()) -> str:
    checks.level(request.level)
    if not fitted.has_posterior:
        raise ValueError("This fit has no posterior, as draws was 0. Fit again with draws.")
    if request.by is not None and not request.average:
        raise ValueError("by= averages within groups, so leave average=False out.")
    known = pd.DataFrame(columns=[*fitted.changes.names, *further])
    if not has_columns(known, [request.input]):
        raise ValueError(
            f"input={request.input!r} is not an input of this fit. "
            f"Use one of: {listing(list(known), 30) or 'none'}."
        )
    return find_columns(known, [request.input], "input")[0]


def _two_values(fitted: FittedModel, name: str, first: Any, second: Any) -> list[Any]:
    levels = list(fitted.changes.levels_of(name))
    if first is None and second is None:
        values = levels or _training_values(fitted, name)
        if len(values) == 2:
            return values
        raise ValueError(
            f"{name!r} has {len(values):,} values ({listing(values, 5)}). Name the two to "
            f"compare, as in contrast({name!r}, {values[0]!r}, {values[-1]!r})."
        )
    given = pd.Series([first, second], dtype=object)
    if not all(map(pd.api.types.is_scalar, given)) or given.isna().any():
        raise ValueError(f"Give two values of {name!r} to compare, not {first!r} and {second!r}.")
    if not levels:
        return given.tolist()
    codes = match_levels(Column(name, given), levels)
    if (codes < 0).any():
        unknown = given[int(np.argmin(codes))]
        raise ValueError(f"{name!r} has no level {unknown!r}. Use two of: {listing(levels, 30)}.")
    return [levels[code] for code in codes]


def _plan(fitted: FittedModel, request: Request, name: str, value: Any) -> _Plan:
    changes, given, by = fitted.changes, dict(request.given), request.by
    weights = given.pop("weights", None)
    listed = isinstance(by, list | tuple) and all(isinstance(x, str) for x in by)
    names = [by] if isinstance(by, str) else list(by) if listed and len(by) < 10 else []
    if request.rows is None:
        if request.given:
            raise TypeError(f"{next(iter(request.given))}= goes with rows=. Leave it out.")
        cases, weights = fitted.training_cases([name, *names]), weights_of(fitted.rows)
    else:
        new = changes.with_column(fitted.description.read(request.rows), name, value)
        rows, index = fitted.encode(new, **given)
        if not len(index):
            raise ValueError("rows is empty. Pass some rows, or leave it out.")
        cases = Cases(rows, changes.frame_of(new, rows).set_axis(index))
        column = changes.weights
        if weights is None and not (column and has_columns(cases.frame, [column])):
            weights = 1
        weights = request.average and frequencies(fitted, new, len(index), weights)
        if MARGINAL in rows and changes.grouping.intersection(names):
            raise ValueError(
                "Under groups=, every given row is of a new group. For the training groups, leave "
                "rows= out, or fit a formula with (1 | group)."
            )

    frame = changes.as_seen(cases)
    index, members = frame.index, None
    if request.average:
        codes, index = np.zeros(len(frame), int), pd.Index([name], name="input")
        if by is not None:
            codes, index = _groups(frame, by, names, request.rows is None)
        at = np.flatnonzero(codes >= 0)
        members = sparse.csr_array((weights[at], (codes[at], at)), (len(index), len(codes)))
        fixed = set() if value is None else {name}
        if by is not None:
            fixed |= _settled(fitted, index.names, codes if request.rows is None else None)
        if name in changes.factors and not changes.settles_a_group(name, fixed):
            raise ValueError(
                f"{name!r} only names groups together with other columns, so on average it makes "
                "no difference. Give it a coefficient, or name those columns in by=."
            )
        cases = contrasts.for_population(fitted, cases, fixed)
    return _Plan(name, cases, index, members)


def _settled(fitted: FittedModel, by: Sequence[Any], codes: np.ndarray | None) -> set[str]:
    """The grouping columns that `by` names or is nested in, as a class is in its school.

    `codes` are its groups among the training rows. They stand in for labels that are no column.
    """
    grouping = sorted(fitted.changes.grouping)
    if not grouping:
        return set()
    frame = fitted.training_cases([*grouping, *by]).frame
    if codes is None or has_columns(frame, by):
        if not (named := [name for name in grouping if fold(name) in map(fold, by)]):
            return set()
        codes = frame.groupby(named).ngroup().to_numpy()
    labelled = codes >= 0
    counts = frame.loc[labelled, grouping].groupby(codes[labelled]).nunique().max()
    return set(counts.index[counts == 1])


def _groups(
    frame: pd.DataFrame, by: Any, names: list[str], training: bool
) -> tuple[np.ndarray, pd.Index]:
    """Each row's group, which is -1 if it has none, and the groups' labels."""
    if names:
        if training and not has_columns(frame, names):
            raise ValueError(
                f"by={by!r} is not among the columns that the fit keeps. Name an input, or pass "
                "the table as rows=."
            )
        keys = [frame[name] for name in find_columns(frame, names, "by")]
    else:
        values = as_series(by, "by")
        if isinstance(by, pd.Series) and by.index.is_unique and frame.index.isin(by.index).all():
            values = values.reindex(frame.index)
        if len(values) != len(frame):
            raise ValueError(f"by has {len(values):,} values for {len(frame):,} rows.")
        keys = [values.set_axis(frame.index).rename(getattr(by, "name", None) or "group")]
    groups = frame.groupby(keys, observed=True)
    if not 0 < groups.ngroups <= _MOST_GROUPS:
        raise ValueError(
            f"by makes {groups.ngroups:,} groups, and the limit is {_MOST_GROUPS:,}. Cut a number "
            "into ranges, as with pandas.cut."
        )
    return groups.ngroup().fillna(-1).to_numpy(int), groups.size().index


def _undetermined(fitted: FittedModel, plan: _Plan, values: Sequence[Any]) -> np.ndarray:
    """The mask of the results that need a row's mean where it is not estimable."""
    mask = ~fitted.changes.estimable(plan.cases, plan.name, values)
    mask = mask if plan.members is None else plan.members @ mask > 0
    reason = (
        f"Changing {plan.name!r} takes rows to combinations of values that no training row has, "
        "and the formula gives those their own coefficients."
    )
    if mask.all():
        raise ValueError(
            f"{reason} The data say nothing of them. Choose other rows with by= or rows=, or "
            "compare cells with predict_draws."
        )
    if mask.any():
        labels = listing(plan.index[mask].tolist())
        warnings.warn(f"{reason} So the result is NaN for {labels}.", stacklevel=4)
    return mask


def _result(
    fitted: FittedModel,
    request: Request,
    plan: _Plan,
    pair: contrasts.Comparison,
    scale: str,
    undetermined: np.ndarray,
) -> Any:
    index, name = plan.index, plan.name
    how = fitted, fitted.draws, pair, "difference" if scale == "slope" else scale
    by_median = contrasts.lacks_expectation(fitted, *how[2:])
    if request.average:
        kept, by_median = (plan.members @ mask > 0 for mask in (pair.usable, by_median))
        found: Iterable[np.ndarray] = [contrasts.on_average(*how, plan.members)]
    else:
        kept, found = np.ones(len(index), bool), contrasts.each_row(*how)
    if request.draws:
        values = np.concatenate(list(found), axis=1)
    else:
        values = _summaries(found, request.level, by_median)
    require_finite([values.swapaxes(0, 1)[kept]], index[kept])
    values[:, undetermined | ~(kept if request.average else pair.usable)] = np.nan
    if fitted.changes.shrinks(name):
        warnings.warn(
            f"The sparse prior shrinks the effect of {name!r} towards none, as it does that of "
            f"every input of a net. {fitted.description.remedies.shrunk.format(name)}",
            stacklevel=4,
        )
    outputs = output_labels(fitted, values)
    if request.draws:
        return _as_array(fitted, values, index, scale, outputs, request)
    columns: Values = {}
    for k, label in enumerate(next(iter(outputs.values()), [None])):
        suffix = "" if label is None else f"[{label}]"
        own = values.reshape(3, len(index), -1)[..., k]
        columns |= {x + suffix: own[j] for j, x in enumerate(("mean", "lower", "upper"))}
    return pd.DataFrame(columns, index)


def _summaries(blocks: Iterable[np.ndarray], level: float, by_median: np.ndarray) -> np.ndarray:
    """The estimate and the interval's ends (3, result, ...), from blocks of the results' draws."""
    shares = 0.5, (1 - level) / 2, (1 + level) / 2
    each = [[draws.mean(axis=0), *np.quantile(draws, shares, axis=0)] for draws in blocks]
    mean, median, lower, upper = np.concatenate(each, axis=1)
    return np.array([np.where(by_median, median.T, mean.T).T, lower, upper])


def output_labels(fitted: FittedModel, values: np.ndarray) -> dict[str, list[Any]]:
    """The name and the labels of the third axis, if there is one."""
    target = fitted.target
    if values.ndim == 2:
        return {}
    axis = "class" if target.classes else "target" if target.parts else "output"
    return {axis: list(target.labels or range(values[0, 0].size))}


def _as_array(
    fitted: FittedModel,
    values: np.ndarray,
    index: pd.Index,
    name: str,
    outputs: dict[str, list[Any]],
    request: Request,
) -> xr.DataArray:
    shape = fitted.tree["sample_stats"].dataset["lp"].shape
    axis = ":".join(map(str, index.names)) if request.average else "row"
    labels = [":".join(map(str, x)) for x in index] if index.nlevels > 1 else np.asarray(index)
    coords = {**dict(zip(SAMPLE, map(np.arange, shape), strict=True)), axis: labels, **outputs}
    whole = values.reshape([len(x) for x in coords.values()])
    array = xr.DataArray(whole, coords, list(coords), name)
    return array.squeeze(axis, drop=True) if request.average and request.by is None else array
