"""`Fit.curves`: a measure along one or two inputs, or survival along time."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.explain import contrasts
from pp_stonet.explain.grids import curve_values
from pp_stonet.explain.measures import SURVIVAL, Measure, at_times, measure_of
from pp_stonet.explain.survival import follow_up
from pp_stonet.io.cells import fold, listing
from pp_stonet.results.estimates import Results, by_group_and_line, estimate
from pp_stonet.results.plans import (
    Request,
    input_name,
    known_values,
    make_plan,
    training_values,
)
from pp_stonet.spec.fitted_model import FittedModel

POINTS = 25
_MOST_VALUES = 2500  # of both inputs together
_POINTS_A_CYCLE = 8
_FEW_LINES, _LINES_AT = 5, (0.1, 0.5, 0.9)  # for the second input


class Along(NamedTuple):
    """The user's arguments that say what a curve is of, and where."""

    input: Any
    other: Any = None
    values: Any = None
    points: int = POINTS
    of: str | None = None
    time: Any = None


def curves(fitted: FittedModel, request: Request, along: Along) -> Any:
    checks.whole("points", along.points, 2)
    names = _names(fitted, along)
    given = _values_by_name(along.values, names)
    in_time = is_time(fitted, names[-1])
    inputs = names[:-1] if in_time else names
    values = {
        x: _values(fitted, x, given.get(x), along.points if x == names[-1] else 0) for x in inputs
    }
    if (count := np.prod([len(x) for x in values.values()])) > _MOST_VALUES:
        raise ValueError(
            f"That makes {count:,} values, and the limit is {_MOST_VALUES:,}. Pass fewer values."
        )
    if in_time:
        measure = _along_time(fitted, along, given.get(names[-1]))
    else:
        measure = measure_of(fitted, along.of, along.time)

    settings = [dict(zip(values, own, strict=True)) for own in product(*values.values())]
    plan = make_plan(fitted, request, settings[0], measure.name)
    if request.by is not None and (both := set(plan.index.names).intersection(names)):
        raise ValueError(f"by= names {both.pop()!r}, which the curves set. Leave it out of by=.")
    comparison = contrasts.set_to(fitted, plan.cases, settings, plan.regroup, doubt=True)
    axes = [plan.index, *(_labels(fitted, name, own) for name, own in values.items())]
    results = Results(measure.name, axes, by_group_and_line, by_group_and_line)
    if in_time:
        results = Results(
            name=measure.name,
            axes=[*axes, pd.Index(measure.time, name=names[-1])],
            combine=lambda x: by_group_and_line(x).reshape(x.shape[1], -1),
            combine_masks=lambda x: by_group_and_line(x).repeat(len(measure.time), axis=1),
        )
    return estimate(fitted, request, plan, measure, comparison, settings, results)


def is_time(fitted: FittedModel, name: Any) -> bool:
    """Whether a curve along this column is one of survival, as the column is no input."""
    return name not in (*fitted.changes.names, *fitted.changes.factors)


def _names(fitted: FittedModel, along: Along) -> list[str]:
    given = list(along.input) if isinstance(along.input, list | tuple) else [along.input]
    given += [along.other] * (along.other is not None)
    if len(given) not in (1, 2):
        raise ValueError(f"curves takes one input or two, not {len(given)}. Put others in by=.")
    factors, time = (
        fitted.changes.factors,
        [fitted.target.name] * fitted.description.has_event_times,
    )
    names = [input_name(fitted, x, factors) for x in given[1:]]
    names.append(input_name(fitted, given[0], [*factors, *time]))
    if len(set(names)) < len(names):
        raise ValueError(f"Both inputs are {names[0]!r}. Leave the second out.")
    return names


def _values_by_name(given: Any, names: list[str]) -> dict[str, list[Any]]:
    if given is None:
        return {}
    found, known = {}, {fold(name): name for name in names}
    for key, own in (given if isinstance(given, Mapping) else {names[-1]: given}).items():
        if (name := key if key in names else known.get(fold(key))) is None:
            raise ValueError(f"values names {key!r}, which is not an input of these curves.")
        found[name] = list(own) if pd.api.types.is_list_like(own) else [own]
        if not found[name] or not all(
            pd.api.types.is_scalar(x) and pd.notna(x) for x in found[name]
        ):
            raise ValueError(f"values must list some values of {name!r}, and none may be missing.")
    return found


def _values(fitted: FittedModel, name: str, given: list[Any] | None, points: int) -> list[Any]:
    """With no `points`, they are for a few lines along another input."""
    if given is not None:
        return known_values(fitted, name, given)
    distinct = training_values(fitted, name)
    if points and (cycle := fitted.changes.cycle_of(name)):
        distinct, points = _in_cycles(pd.Index(distinct), points, *cycle)
    if fitted.changes.levels_of(name) or len(distinct) <= (points or _FEW_LINES):
        return distinct
    if points:
        return curve_values(pd.Index(distinct), points).tolist()
    seen = fitted.changes.as_seen(fitted.training_cases([name]))[name].dropna()
    ordered = fitted.changes.on_axis(name, seen).sort_values()
    return ordered[(np.array(_LINES_AT) * len(ordered)).astype(int)].unique().tolist()


def _in_cycles(seen: pd.Index, points: int, period: float, alone: bool) -> tuple[list[Any], int]:
    """The values within the first period; or beside a trend, points enough for every period."""
    step = pd.Timedelta(days=period) if isinstance(seen, pd.DatetimeIndex) else period
    passed = seen - seen.min()
    if alone:
        return (seen - passed // step * step).unique().sort_values().tolist(), points
    needed = min(int(_POINTS_A_CYCLE * passed.max() / step), _MOST_VALUES // _FEW_LINES)
    return seen.tolist(), max(points, needed)


def _labels(fitted: FittedModel, name: str, values: list[Any]) -> pd.Index:
    if fitted.changes.levels_of(name):
        return pd.Index(values, name=name)
    try:
        return fitted.changes.on_axis(name, pd.Series(values)).rename(name)
    except ValueError as error:
        raise ValueError(
            f"values holds {listing(values, 5)}, and not all are values of {name!r}. Write them as "
            "the table does."
        ) from error


def _along_time(fitted: FittedModel, along: Along, given: list[Any] | None) -> Measure:
    if along.of not in (None, SURVIVAL) or along.time is not None:
        raise ValueError(
            f"A curve along {fitted.target.name!r} is of survival at each time. Leave out of= and "
            "time=, and give the times as values=."
        )
    if given is not None:
        if len(given) > _MOST_VALUES:
            raise ValueError(f"values may hold {_MOST_VALUES:,} times, not {len(given):,}.")
        if pd.isna(asked := pd.to_numeric(given, errors="coerce")).any():
            raise ValueError(f"values must be times, as numbers, not {listing(list(given))}.")
        return at_times(fitted, asked)
    seen = follow_up(fitted).times
    times = curve_values(
        pd.Index(np.append(seen, min(seen.min(), follow_up(fitted).start))), along.points
    )
    return at_times(fitted, np.unique([float(f"{time:.6g}") for time in times]))
