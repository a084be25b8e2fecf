"""From a table and a formula to the rows that the built-in model is fitted to."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from pp_stonet.descriptions.formula import (
    FORMULA_OFFSET,
    design_entries,
    factor_column,
    factor_entries,
    with_computed,
)
from pp_stonet.descriptions.linear_terms import Varying
from pp_stonet.descriptions.table_defaults import prepare_for
from pp_stonet.encoding.censoring import censoring_notes, read_censoring, read_trials
from pp_stonet.encoding.design import Regressor, learn_design
from pp_stonet.encoding.formula_syntax import REST, Bar, Syntax, column_name, parse, text_of
from pp_stonet.encoding.formula_values import Reader, factor_of
from pp_stonet.encoding.grouping import group_labels
from pp_stonet.encoding.preparation import Prepared, as_names
from pp_stonet.encoding.roles import column_for, read_weights
from pp_stonet.io.cells import fold, listing, quoted
from pp_stonet.io.frames import as_frame, find_columns
from pp_stonet.model.censored import LEFT, RIGHT
from pp_stonet.model.families import FAMILIES
from pp_stonet.runtime.rows import CENSORING, DESIGN, TRIALS

_LEAST_GROUPS = 2
_FAR = 3  # standard deviations


class Terms(NamedTuple):
    """A formula, with what its training rows have settled."""

    syntax: Syntax
    reader: Reader
    regressors: tuple[Regressor, ...]
    varying: tuple[Varying, ...]
    nets: list[list[str]]  # each one's inputs
    by_groups: str | None  # as in the description


def implied_family(syntax: Syntax, family: str | None) -> str | None:
    """The family that is given, which must suit the left side; or else any that it implies."""
    left, chosen = syntax.left, FAMILIES.get(family or "")
    if "trials" in left and chosen and chosen.support != "successes":
        raise ValueError(f"p(successes, trials) needs family='binomial', not {family!r}.")
    if left.keys() & {"event", "status"} and chosen and not chosen.continuous:
        able = [name for name, own in FAMILIES.items() if own.continuous]
        raise ValueError(f"family={family!r} cannot be censored. Use one of {listing(able)}.")
    usual = {"trials": "binomial", "event": "weibull", "status": "gaussian"}
    return family or next((usual[role] for role in left if role in usual), None)


def prepare_formula(
    syntax: Syntax, family: str | None, data: Any, drop: Any, categorical: Any, **roles: Any
) -> tuple[Prepared, Terms]:
    """Encode the nets' inputs and the response as for a table, and the other terms beside them."""
    frame, syntax, by_groups = _with_groups(as_frame(data), syntax, roles.get("groups"))
    named = [name for name in syntax.all_columns if name != REST]
    frame = spelt_as_in(syntax, frame)
    drop = find_columns(frame, as_names(drop), "drop")
    as_levels = find_columns(frame, as_names(categorical), "categorical")
    if both := sorted(set(drop) & set(named)):
        raise ValueError(f"{listing(both)} cannot be both in the formula and in drop.")
    drop += find_columns(frame, syntax.excluded, "formula")
    by_role = [find_columns(frame, [x], role)[0] for role, x in roles.items() if isinstance(x, str)]
    rest = [name for name in frame.columns if name not in {*named, *drop, *by_role}]
    reader = Reader(categorical=as_levels)
    nets = [[name for node in net for name in _inputs(reader, node, rest)] for net in syntax.nets]
    terms = [term for term in syntax.terms if term != (REST,)]
    terms = sorted(terms + [(name,) for name in rest if (REST,) in syntax.terms], key=len)
    inside = [factor_of(x)[0] for net in syntax.nets for x in net if reader.names_levels(x)]
    if syntax.offsets:
        if roles.get("offset") is not None:
            raise ValueError("The formula has an offset, so leave offset= out.")
        roles["offset"] = FORMULA_OFFSET

    inputs, target = {name for net in nets for name in net}, text_of(syntax.left["response"])
    used = inputs | {part for term in terms for part in term}
    if twice := sorted(inputs & set(by_role) | used & {target}):
        raise ValueError(
            f"{listing(twice)} cannot be both in a term and the response, or both in a net and in "
            "groups, weights or an offset. Take it out of one, or copy the column."
        )
    learner = reader
    if roles.get("weights") is not None:
        weights = read_weights(column_for(frame, roles["weights"], "weights", True)[0])
        learner = replace(reader, weights=weights)
    computed = with_computed(syntax, learner, frame, response=True)
    table = prepare_for(
        family,
        computed,
        target,
        drop=[name for name in computed.columns if name not in {*inputs, target}],
        categorical=[name for name in as_levels + inside if name in {*inputs, target}],
        required=_missing_cells(syntax, learner, frame, terms),
        **roles,
    )
    for net, names in zip(syntax.nets, nets, strict=True):
        if not set(names) & set(table.inputs.names):
            text = f"net({', '.join(text_of(node, False) for node in net)})"
            raise ValueError(" ".join([f"{text} has no usable input. Leave it out.", *table.notes]))

    kept, cut = frame.iloc[table.positions], reader.for_rows(table.positions)
    regressors = learn_design(syntax, cut, kept, terms, table.weights, centred=() in terms)
    varying = tuple(_varying(syntax, cut, kept, bar, table.weights) for bar in syntax.bars)
    entries = design_entries(syntax, cut, kept, regressors, varying)
    entries |= factor_entries(cut, kept, varying) | read_trials(syntax, cut, kept, table.y)
    entries |= read_censoring(syntax, cut, kept, table.y, table.target)
    _check_constant(entries, bool(nets))
    if TRIALS in entries:
        each = 1 if table.weights is None else table.weights
        share = (np.sum(each * table.y) + 0.5) / (np.sum(each * entries[TRIALS]) + 1)
        table = replace(table, level=table.level + float(np.round(logit(share))))
    shown = {name: kept[name] for name in kept.columns if name in {*named, *used} - {target}}
    table = replace(
        table,
        entries=entries,
        frame=table.frame.assign(**shown),
        notes=(*table.notes, *reader.notes, *censoring_notes(entries)),
    )
    return table, Terms(syntax, reader, regressors, varying, nets, by_groups)


def spelt_as_in(syntax: Syntax, frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in syntax.all_columns if name != REST]
    return frame.rename(
        columns=dict(zip(find_columns(frame, named, "formula"), named, strict=True))
    )


def _with_groups(
    frame: pd.DataFrame, syntax: Syntax, groups: Any
) -> tuple[Any, Syntax, str | None]:
    """`groups` adds an intercept for each, unless the formula has one. Also the factor it adds."""
    if groups is None:
        return frame, syntax, None
    column, name = column_for(frame, groups, "groups", True)
    if name is None and not (column.name in frame and frame[column.name].equals(column.values)):
        name = next(x for k in count() if (x := "groups" + "_" * k) not in frame)
        frame = frame.assign(**{name: column.values})
    name = name or column.name
    bars = [bar for bar in syntax.bars if [fold(x) for x in bar.factor] == [fold(name)]]
    if any(() in bar.effects for bar in bars):
        return frame, syntax, None
    return frame, parse(f"{syntax.text} + (1 | {quoted(name)})"), None if bars else name


def _inputs(reader: Reader, node: Any, rest: list[str]) -> list[str]:
    if column_name(node) == REST:
        return rest
    return [factor_of(node)[0] if reader.names_levels(node) else text_of(node)]


def _missing_cells(
    syntax: Syntax, reader: Reader, frame: pd.DataFrame, terms: list[tuple[str, ...]]
) -> dict[str, np.ndarray]:
    """By column that a row cannot do without: the mask of its missing cells."""
    products = [*terms, *(effect for bar in syntax.bars for effect in bar.effects)]
    parts = [part for product in products for part in product]
    for node in map(syntax.node, parts):
        if not reader.is_factor(frame, node):
            reader.numbers(frame, node)
    spared = {*syntax.columns_of_role("upper"), *syntax.columns_of_role("response"), REST}
    needed = {*syntax.columns_of(parts), *syntax.columns_outside_nets} - spared
    return {name: reader.absent(frame, name) for name in frame.columns if name in needed}


def _varying(
    syntax: Syntax, reader: Reader, frame: pd.DataFrame, bar: Bar, weights: Any
) -> Varying:
    factor = tuple(factor_of(syntax.node(part))[0] for part in bar.factor)
    column = factor_column(reader, frame, factor)
    labels = group_labels(column) if column else []
    if len(labels) < _LEAST_GROUPS:
        raise ValueError(
            f"{':'.join(factor)} has one group, so nothing varies by it. Leave it out."
        )
    effects = learn_design(syntax, reader, frame, bar.effects, weights, centred=False)
    if () in bar.effects:
        # Far from 0, a slope and the intercept are all but one effect, which no weak prior allows.
        centred = learn_design(syntax, reader, frame, bar.effects, weights, centred=True)
        pairs = zip(centred, effects, strict=True)
        effects = tuple(own if abs(own.centre) > _FAR * own.scale else x for own, x in pairs)
    return Varying(factor, labels, effects)


def _check_constant(entries: Mapping[str, np.ndarray], nets: bool) -> None:
    if set(np.unique(entries.get(CENSORING, ()))) in ({LEFT}, {RIGHT}):
        raise ValueError(
            "Every row is censored on the same side, so the data cannot place the response. "
            "Check that the column marks events with 1."
        )
    if not nets and not entries.keys() - {CENSORING, TRIALS}:
        raise ValueError("The formula has no term. Write at least y ~ 1.")
    design = entries.get(DESIGN, np.zeros((1, 1))).astype(float)
    ones = np.ones(len(design))
    if nets and not np.allclose(design @ np.linalg.lstsq(design, ones)[0], ones, atol=1e-3):
        raise ValueError("A net is centred, so the formula needs its intercept. Remove 0 or -1.")
