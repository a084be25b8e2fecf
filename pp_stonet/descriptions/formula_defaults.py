"""The built-in model for a formula: its rows, and priors that are scaled to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from pp_stonet.descriptions.formula import (
    FORMULA_OFFSET,
    FormulaDescription,
    design_entries,
    factor_column,
    factor_entries,
    with_computed,
)
from pp_stonet.descriptions.linear_terms import Varying
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.descriptions.table_defaults import prepare_for
from pp_stonet.model.censored import LEFT, RIGHT
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.terms.group_effects import Population
from pp_stonet.model.user_priors import Named, distribution, require_range, rescaled
from pp_stonet.runtime.rows import CENSORING, DESIGN, TRIALS
from pp_stonet.tables import Prepared, as_frame
from pp_stonet.tables.cells import fold, listing, quoted
from pp_stonet.tables.censoring import read_censoring, read_trials
from pp_stonet.tables.design import Regressor, learn_design
from pp_stonet.tables.formula_syntax import REST, Bar, Syntax, column_name, parse, text_of
from pp_stonet.tables.formula_values import Reader, factor_of
from pp_stonet.tables.frames import find_columns
from pp_stonet.tables.grouping import group_labels
from pp_stonet.tables.roles import column_for

_WEAK = 2.5  # a default prior's scale: standard deviations of the response, for one of the column
_LEAST_GROUPS = 2


class Terms(NamedTuple):
    """A formula, with what its training rows have settled."""

    syntax: Syntax
    reader: Reader
    regressors: tuple[Regressor, ...]
    varying: tuple[Varying, ...]
    nets: list[list[str]]  # each one's inputs


def implied_family(syntax: Syntax, family: str | None) -> str | None:
    """The family, if it is given or the left side implies it, once it is known to suit that side."""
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
    frame, syntax = _with_groups(as_frame(data), syntax, roles.get("groups"))
    named = [name for name in syntax.all_columns if name != REST]
    frame = frame.rename(
        columns=dict(zip(find_columns(frame, named, "formula"), named, strict=True))
    )
    drop, as_levels = (
        find_columns(frame, np.ravel(x), k)
        for k, x in (("drop", drop), ("categorical", categorical))
    )
    if both := sorted(set(drop) & set(named)):
        raise ValueError(f"{listing(both)} cannot be both in the formula and in drop.")
    by_role = [find_columns(frame, [x], role)[0] for role, x in roles.items() if isinstance(x, str)]
    rest = [name for name in frame.columns if name not in {*named, *drop, *by_role}]
    reader = Reader(categorical=as_levels)
    nets = [[name for node in net for name in _inputs(reader, node, rest)] for net in syntax.nets]
    terms = [
        own
        for term in syntax.terms
        for own in ([(x,) for x in rest] if term == (REST,) else [term])
    ]
    as_levels += [factor_of(x)[0] for net in syntax.nets for x in net if reader.names_levels(x)]
    if syntax.offsets:
        if roles.get("offset") is not None:
            raise ValueError("The formula has an offset, so leave offset= out.")
        roles["offset"] = FORMULA_OFFSET

    inputs, target = {name for net in nets for name in net}, text_of(syntax.left["response"])
    computed = with_computed(syntax, reader, frame, response=True)
    table = prepare_for(
        family,
        computed,
        target,
        drop=[name for name in computed.columns if name not in {*inputs, target}],
        categorical=[name for name in as_levels if name in {*inputs, target}],
        required=_missing_cells(syntax, reader, frame, terms),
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
        share = (table.y.sum() + 0.5) / (entries[TRIALS].sum() + 1)
        table = replace(table, level=table.level + float(np.round(logit(share))))
    shown = {name: kept[name] for name in kept.columns if name in named and name != target}
    table = replace(table, entries=entries, frame=table.frame.assign(**shown))
    return table, Terms(syntax, reader, regressors, varying, nets)


def describe_formula(
    plain: TableDescription, terms: Terms, priors: Mapping[str, Named]
) -> FormulaDescription:
    """`plain` describes the nets and the family. `priors` are the user's, in the table's units."""
    _, centre, unit = (np.ravel(x)[0] for x in plain.link_scale())
    intercept = any(not own.parts for own in terms.regressors)
    # Without an intercept the coefficients must also reach the response's level.
    reach = _WEAK * float(unit if intercept else np.hypot(unit, centre))
    chosen: dict[str, Named] = {}

    def standard(default: Named, names: Sequence[str], origin: float, size: float) -> Named:
        name = next((name for name in names if name in priors), None)
        if name:
            require_range(name, distribution(priors[name]), distribution(default))
        chosen[names[0]] = priors[name] if name else default
        kind, arguments = rescaled(chosen[names[0]], origin, size)
        return kind, tuple((key, float(f"{x:.9g}")) for key, x in arguments)

    coefficients, populations = [], []
    for own in terms.regressors:
        origin = 0.0 if own.parts else float(centre)
        weak = "Normal", (("loc", origin), ("scale", reach / own.scale))
        coefficients.append(standard(weak, [own.name, own.term], origin, unit / own.scale))
    for varying in terms.varying:
        spreads = [
            standard(_half(_WEAK * unit / own.scale), [f"{name}_sigma"], 0.0, unit / own.scale)
            for name, own in zip(varying.names, varying.effects, strict=True)
        ]
        populations.append(tuple(Population(len(varying.labels), tuple(spreads), True)))
    others = {
        k: x for k, x in priors.items() if k not in {*chosen, *(x.term for x in terms.regressors)}
    }
    if "sigma" in plain.family.parameters or plain.target.support == "real":
        others["sigma"] = standard(_half(unit), ["sigma"], 0.0, unit)

    owners = plain.arguments["inputs"]
    columns = [tuple(j for j, name in enumerate(owners) if name in net) for net in terms.nets]
    names = ["f"] if len(columns) == 1 else [f"net{k + 1}" for k in range(len(columns))]
    arguments = {**plain.arguments, "nets": tuple(zip(names, columns, strict=True))}
    arguments["replaced"] = tuple((site, *prior) for site, prior in sorted(others.items()))
    arguments["known_priors"] = tuple(chosen)
    if len(columns) != 1:
        arguments["gaps"] = ()
    if plain.family.gated and not columns:
        arguments["outputs"] = 1
    if not intercept:
        arguments["constant"] = float(-centre / unit)
    present = {"coefficients": tuple(coefficients), "group_effects": tuple(populations)}
    given = [x.name for x in terms.regressors if x.name in priors or x.term in priors]
    return FormulaDescription(
        **vars(plain)
        | {"arguments": arguments | {k: x for k, x in present.items() if x}}
        | {"varying": terms.varying},
        formula=terms.syntax.text,
        reader=terms.reader,
        regressors=terms.regressors,
        priors=chosen,
        own_priors=given,
    )


def _with_groups(frame: pd.DataFrame, syntax: Syntax, groups: Any) -> tuple[pd.DataFrame, Syntax]:
    """`groups` adds an intercept for each, unless effects already vary by them."""
    if groups is None:
        return frame, syntax
    column, name = column_for(frame, groups, "groups", True)
    if name is None and not (column.name in frame and frame[column.name].equals(column.values)):
        frame, name = frame.assign(groups=column.values), "groups"
    name = name or column.name
    if not any(fold(name) == fold(bar.factor[0]) and len(bar.factor) == 1 for bar in syntax.bars):
        syntax = parse(f"{syntax.text} + (1 | {quoted(name)})")
    return frame, syntax


def _half(scale: float) -> Named:
    return "HalfNormal", (("scale", float(scale)),)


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
    return Varying(factor, labels, learn_design(syntax, reader, frame, bar.effects, weights, False))


def _check_constant(entries: Mapping[str, np.ndarray], nets: bool) -> None:
    if (
        CENSORING in entries
        and len(np.unique(side := entries[CENSORING])) == 1
        and side[0] in (LEFT, RIGHT)
    ):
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
