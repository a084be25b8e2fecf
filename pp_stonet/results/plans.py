"""The arguments that curves, contrasts and slopes share: the inputs, the rows and their groups."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pp_stonet import checks
from pp_stonet.encoding.changes import Cases
from pp_stonet.explain.contrasts import Regroup
from pp_stonet.explain.measures import check_group_effects, with_group_effects
from pp_stonet.io.cells import Column, fold, listing
from pp_stonet.io.frames import as_series, find_columns, has_columns, with_missing
from pp_stonet.io.levels import match_levels
from pp_stonet.model.summand import MEAN
from pp_stonet.results.conformal import frequencies
from pp_stonet.results.predictions import with_unnamed_groups
from pp_stonet.runtime.rows import MARGINAL, weights_of
from pp_stonet.spec.fitted_model import FittedModel

_MOST_GROUPS = 5000


class Request(NamedTuple):
    """The arguments, as the user gave them."""

    by: Any = None
    rows: Any = None
    average: bool = True
    level: float = 0.9
    draws: bool = False
    group_effects: str | None = None
    given: Mapping[str, Any] = {}
    sketch: bool = False  # for a picture among many, as in `averages.on_average`


class Plan(NamedTuple):
    cases: Cases
    index: pd.Index  # of the groups, or without an average of the rows
    members: Any  # (group, row), if the results are averages
    regroup: Regroup


def input_name(fitted: FittedModel, given: Any, further: Iterable[str] = ()) -> str:
    """The fit's own spelling of one of its inputs, or of one of some `further` columns."""
    if not fitted.has_posterior:
        raise ValueError("This fit has no posterior, as draws was 0. Fit again with draws.")
    known = pd.DataFrame(columns=[*fitted.changes.names, *further])
    if not has_columns(known, [given]):
        is_group = isinstance(given, str) and given in fitted.changes.grouping and further
        raise ValueError(
            f"input={given!r} is not an input of this fit. "
            f"{f'To compare its groups, write (1 | {given}) in a formula. ' * bool(is_group)}"
            f"Use one of: {listing(list(known), 30) or 'none'}."
        )
    return find_columns(known, [given], "input")[0]


def training_values(fitted: FittedModel, name: str) -> list[Any]:
    """An input's levels, or else its distinct values in order."""
    if levels := fitted.changes.levels_of(name):
        return list(levels)
    seen = fitted.changes.as_seen(fitted.training_cases([name]))[name].dropna().drop_duplicates()
    return fitted.changes.on_axis(name, seen).unique().sort_values().tolist()


def known_values(fitted: FittedModel, name: str, given: Sequence[Any]) -> list[Any]:
    """A user's values of an input, with any levels as the fit spells them."""
    if not (levels := list(fitted.changes.levels_of(name))):
        return list(given)
    codes = match_levels(Column(name, pd.Series(given, dtype=object)), levels)
    if (codes < 0).any():
        unknown = given[int(np.argmin(codes))]
        raise ValueError(f"{name!r} has no level {unknown!r}. Choose among: {listing(levels, 30)}.")
    return [levels[code] for code in codes]


def make_plan(fitted: FittedModel, request: Request, inputs: Mapping[str, Any], of: str) -> Plan:
    """`inputs` has a value for each one that is set, and None for one that is moved."""
    checks.level(request.level)
    check_group_effects(fitted, request.group_effects)
    changes, by, choice = fitted.changes, request.by, request.group_effects
    if by is not None and not request.average:
        raise ValueError("by= averages within groups, so leave average=False out.")
    listed = isinstance(by, list | tuple) and all(isinstance(x, str) for x in by)
    names = [by] if isinstance(by, str) else list(by) if listed and len(by) < 10 else []
    cases, weights = _cases(fitted, request, inputs, names)

    frame = changes.as_seen(cases)
    index, members = frame.index, None
    fixed = {name for name, value in inputs.items() if value is not None}
    if request.average:
        codes, index = np.zeros(len(frame), int), pd.Index([":".join(inputs)], name="input")
        if by is not None:
            codes, index = _groups(frame, by, names, request.rows is None)
            fixed |= _settled(fitted, index.names, codes if request.rows is None else None)
        at = np.flatnonzero(codes >= 0)
        members = sparse.csr_array((weights[at], (codes[at], at)), (len(index), len(codes)))
        choice = choice or "average"
    for name in inputs:
        if choice and name in changes.factors and not changes.settles_a_group(name, fixed):
            raise ValueError(
                f"{name!r} only names groups together with other columns, so on average it makes "
                "no difference. Give it a coefficient, or name those columns in by=."
            )
    additive = of == MEAN and fitted.description.has_identity_link and not fitted.program.live_sites
    if choice == "average" and additive:
        choice = "zero"  # the effects average to 0, so no integral is needed
    regroup = partial(with_group_effects, fitted, choice=choice, fixed=fixed, of=of)
    return Plan(cases, index, members, regroup)


def _cases(
    fitted: FittedModel, request: Request, inputs: Mapping[str, Any], by: list[str]
) -> tuple[Cases, Any]:
    """The rows, and their weights."""
    changes, given = fitted.changes, dict(request.given)
    if request.rows is None:
        if given:
            raise TypeError(
                f"{next(iter(given))}= is unknown, unless it goes with rows=. Leave it out."
            )
        return fitted.training_cases([*inputs, *by]), weights_of(fitted.rows)
    new, weights = fitted.description.read(request.rows), given.pop("weights", None)
    new = with_missing(new, given.get("na_values"))
    for name, value in inputs.items():
        new = changes.with_column(new, name, value)
    if request.average or request.group_effects:
        new = with_unnamed_groups(fitted, new, but=by)
    rows, index = fitted.encode(new, **given)
    if not len(index):
        raise ValueError("rows is empty. Pass some rows, or leave it out.")
    cases = Cases(rows, changes.frame_of(new, rows).set_axis(index))
    if weights is None and not (changes.weights and has_columns(cases.frame, [changes.weights])):
        weights = 1
    if MARGINAL in rows and changes.grouping.intersection(by):
        raise ValueError(
            "Under groups=, every given row is of a new group. For the training groups, leave "
            "rows= out, or fit a formula with (1 | group)."
        )
    return cases, request.average and frequencies(fitted, new, len(index), weights)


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
