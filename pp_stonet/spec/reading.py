"""Which columns a model's formulas read, and the table encoded for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.codes import require_no_codes
from pp_stonet.encoding.completion import (
    Completion,
    Wanted,
    complete,
    filling_caution,
    missing_advice,
    read_errors,
)
from pp_stonet.encoding.design import INTERCEPT
from pp_stonet.encoding.encoder import Columns, Encoder
from pp_stonet.encoding.expressions import DOT, Expression
from pp_stonet.encoding.input_groups import Groups
from pp_stonet.encoding.net_inputs import learn_inputs
from pp_stonet.encoding.preparation import (
    Needs,
    Prepared,
    as_names,
    is_aligned,
    label_names,
    prepare,
)
from pp_stonet.encoding.roles import column_for, equal_columns, read_weights, split_targets
from pp_stonet.encoding.row_numbers import is_row_names, names_the_rows
from pp_stonet.io.cells import Column, fold, listing
from pp_stonet.io.frames import as_frame, find_columns, with_missing
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.summand import MEAN
from pp_stonet.spec import idle_arguments
from pp_stonet.spec.grammar import Formulas, parse, parse_formulas
from pp_stonet.spec.request import Request
from pp_stonet.terms.base import Wants, term_classes
from pp_stonet.terms.net import Net
from pp_stonet.terms.offset import Offset
from pp_stonet.terms.side import Bar, RightSide, columns_of


class Reading:
    """A request's formulas, matched with its table. `prepared` then encodes it for a family."""

    def __init__(self, request: Request) -> None:
        formulas = parse_formulas(request.formula)
        frame = as_frame(with_missing(request.data, request.na_values, _labels(formulas, request)))
        self.request, self.aligned = request, is_aligned(request.data, frame)
        self.frame = _spelt_as_in(formulas, frame)
        self.categorical = tuple(self._find(request.categorical, "categorical"))
        self.errors = read_errors(self.frame, request.measured or {})
        self.by_role = {role: self._named(given, role) for role, given in request.roles.items()}

        self.notes: list[str] = []
        self.named = formulas.columns  # those that are written out, and not stood for by a dot
        treated = [x for x in self.frame if fold(x) == fold(str(request.treatment))]
        self._chosen = {*self.named, *self.errors, *treated}  # none is taken for the rows' names
        self._targets = _each_target(self.frame, request.target)
        # None for one that came as values.
        self.target_columns = [self._named(one, "target") for one in self._targets]
        self._has_dot = any(side.has_dot for side in formulas.sides.values())
        self.lone_net = _is_a_lone_net(formulas, request)
        self.groups_column = self._groups_column()
        self.formulas = formulas._replace(sides=self._written_out(formulas))
        self.wants = _all_wants(self.formulas)
        left = formulas.left.with_codes(Columns(self._encoder(), self.frame))
        self.formulas = self.formulas._replace(left=left)
        self._check_overlaps()
        if self.has_monotone_nets and request.by_a_papers_method:
            raise ValueError("Only the default trainer keeps a net monotone. Leave trainer= out.")
        self._check_for_the_targets_source()
        require_no_codes(self.frame, self._quantities())

        # Filling a gap with the average serves a prediction, but it biases an effect.
        beside_a_net = bool(self.wants.regressors and self.wants.inputs)
        self.wants_effects = request.treatment is not None or beside_a_net
        by_default = request.missing == "auto" and self.wants_effects and request.has_chains
        self.imputes = request.missing == "model" or by_default
        self.completion: Completion | None = None  # for the rows that `prepared` last kept
        self._completed_rows = np.arange(0)

    def prepared(self, family: str | None, **changed_roles: Any) -> Prepared:
        """The encoded table, with its target read as the family needs, or else by its values."""
        if self.imputes or self.errors:
            usable = self._prepared(self.frame, family, changed_roles, self._never_imputed(), None)
            if not np.array_equal(usable.positions, self._completed_rows):
                self.completion, self._completed_rows = self._completion(usable), usable.positions
        frame = self.completion.filled if self.completion else self.frame
        needed = [*self._never_imputed(), *self.wants.regressors]
        table = self._prepared(frame, family, changed_roles, needed, self._inputs())

        notes = [*self._idle_arguments(), *table.notes, *dict.fromkeys(self.notes)]
        notes += [] if self.imputes else missing_advice(table)
        cautions = filling_caution(table) if self.wants_effects else []
        if self.completion:
            notes, cautions = notes + self.completion.notes, cautions + self.completion.cautions
        return replace(table, notes=tuple(notes), cautions=(*table.cautions, *cautions))

    def _prepared(
        self,
        frame: pd.DataFrame,
        family: str | None,
        changed_roles: dict[str, Any],
        needed: Sequence[Expression],
        inputs: Sequence[Expression] | None,
    ) -> Prepared:
        """Without the rows that lack a `needed` value, and with any `inputs` for the nets."""
        left, request = self.formulas.left, self.request
        # These rows only say which to keep, so all but the moments of scale(x) is learnt again.
        whole = Columns(self._encoder(), frame, weights=self._weights())
        absent = self._absent_cells(whole, needed)
        computed = left.computed_response(whole)
        offsets = [whole.numbers(x) for x in Offset.written_in(self.formulas.sides[MEAN])]
        needs = Needs(
            inputs=inputs or [],
            encoder=self._encoder(whole.encoder.moments),
            absent=absent,
            offset=np.sum(offsets, axis=0) if offsets else None,
            evidence=left.evidence(whole, family and FAMILIES[family].support),
            has_nets=inputs is not None and self._has_nets,
            named=self._chosen,
        )
        # Where the model needs or implies a single log-odds, two classes stay two.
        single = not self.lone_net or request.offset is not None or bool(offsets)
        table = prepare(
            whole.with_values(computed).frame if computed else frame,
            left.response.text if left.response else request.target,
            drop=request.drop,
            categorical=self.categorical,
            support=family and FAMILIES[family].support,
            least_classes=3 if family == "bernoulli" or (family is None and single) else 2,
            needs=needs,
            aligned=self.aligned,
            **request.roles | changed_roles,
        )
        columns = table.columns
        left.computed_response(columns)  # which teaches the encoder the response's columns
        if self.groups_column and self.groups_column not in self.frame:
            columns = columns.with_values({self.groups_column: columns.given["groups"].values})
        return replace(table, columns=columns)

    @property
    def error_columns(self) -> list[str]:
        return [error for error in self.errors.values() if isinstance(error, str)]

    @property
    def beside_inputs(self) -> list[str]:
        """The columns that the model reads, other than as a net's inputs or as the response."""
        left = self.formulas.left._replace(response=None)
        return columns_of([*self.wants.regressors, *self.wants.known, *filter(None, left)])

    @property
    def has_monotone_nets(self) -> bool:
        return any(call.signs for side in self.formulas.sides.values() for call in side.calls)

    @property
    def _has_nets(self) -> bool:
        return any(side.calls_of(Net.call) for side in self.formulas.sides.values())

    def _idle_arguments(self) -> list[str]:
        sides, request = self.formulas.sides.values(), self.request
        read = [*self.named, *self.target_columns, *self.by_role.values()]
        read += [name for side in sides for name in side.columns]
        incomplete = self.completion.inputs.incomplete if self.completion else []
        return [
            *idle_arguments.on_the_network(
                request, has_nets=self._has_nets, monotone=self.has_monotone_nets
            ),
            *idle_arguments.on_the_columns(
                dropped=as_names(request.drop),
                has_dot=self._has_dot,
                categorical=self.categorical,
                read=[name for name in read if name],
            ),
            *idle_arguments.on_the_cells(request, incomplete),
        ]

    def _find(self, names: Any, argument: str) -> list[str]:
        return find_columns(self.frame, as_names(names), argument)

    def _named(self, given: Any, role: str) -> str | None:
        return column_for(self.frame, given, role, self.aligned)[1]

    def _groups_column(self) -> str | None:
        """The name under which the terms read `groups=`."""
        if "groups" not in self.by_role:
            return None
        free = (name for k in count() if (name := "groups" + "_" * k) not in self.frame)
        return self.by_role["groups"] or next(free)

    def _written_out(self, formulas: Formulas) -> dict[str, RightSide]:
        """The right sides, with each dot replaced by its columns, and `groups=` by its term."""
        request, mean = self.request, formulas.sides[MEAN]
        dropped = self._find(request.drop, "drop")
        if both := sorted(set(dropped) & set(formulas.columns)):
            raise ValueError(f"{listing(both)} cannot be both in the formula and in drop.")
        if both := sorted(set(self.error_columns) & {*self.errors, *formulas.columns}):
            raise ValueError(f"{listing(both)} cannot be both a standard error and an input.")
        if Offset.written_in(mean) and request.offset is not None:
            raise ValueError("The formula has an offset, so leave offset= out.")

        taken = {*dropped, *self.error_columns, *self.by_role.values(), *formulas.left.columns}
        taken |= {*self.target_columns, *_groups_and_offsets(mean)}
        taken |= {*self._passed_by_value()} if self._has_dot else set()
        elsewhere = {x: k for k, side in formulas.sides.items() for x in _groups_and_offsets(side)}
        sides = {}
        for at, (parameter, side) in enumerate(formulas.sides.items()):
            excluded = self._find(side.excluded, "formula")
            named = {*taken, *side.columns, *excluded}
            rest = [x for x in self.frame.columns if x not in named]
            for name in (x for x in rest if x in elsewhere and side.has_dot):
                raise ValueError(
                    f"{name!r} is a group or an offset in the formula for {elsewhere[name]}, so it "
                    f"is not clear whether the dot for {parameter} includes it. Name it in that "
                    f"formula, or take it out with '- {name}'."
                )
            if side.has_plain_dot:
                meanings = {x: [own] for x, own in zip(side.excluded, excluded, strict=True)}
                meanings[DOT] = self._for_coefficients(side, taken)
                side = parse(formulas.texts[at], meanings)[1]
            sides[parameter] = side.with_dot(rest)
        if self.groups_column and request.has_chains:
            sides[MEAN] = _with_intercepts(sides, self.groups_column)
        return sides

    def _passed_by_value(self) -> list[str]:
        """The columns that came for a role as bare values, or under another name."""
        roles = [*self.request.roles.items(), *(("target", x) for x in self._targets)]
        each = (column_for(self.frame, given, role, self.aligned) for role, given in roles)
        return [x for own, name in each if name is None for x in equal_columns(self.frame, own)]

    def _check_for_the_targets_source(self) -> None:
        """np.log(df.y) keeps the name of a column that gives it away, but df.y.shift() does too."""
        read = {*columns_of([*self.wants.inputs, *self.wants.regressors])} - self._chosen
        for name in (x.name for x in self._targets if isinstance(x, pd.Series) and x.name in read):
            raise ValueError(
                f"The target has the name of the input {name!r}, with other values. If it was "
                f"computed from that column, pass drop={name!r}. If the column is a real input, "
                "rename the target."
            )

    def _for_coefficients(self, side: RightSide, taken: set[str | None]) -> list[str]:
        """As in R, a dot holds columns that other coefficients read too, unless as levels."""
        others = columns_of(part for call in side.calls for part in call.arguments)
        others += [part.name for part in side.parts if part.as_levels]
        names = [x for x in self.frame if x not in {*taken, *others, *_groups_and_offsets(side)}]
        frame, chosen = self.frame, {*self._chosen, *self.categorical}
        unnamed = (x for x in names if x not in chosen)
        if labels := [x for x in unnamed if is_row_names(frame, x) or names_the_rows(frame, x)]:
            self.notes.append(f"The dot leaves out the rows' names, {listing(labels)}.")
        return [x for x in names if x not in labels]

    def _check_overlaps(self) -> None:
        response, inputs = self.formulas.left.response, {x.name for x in self.wants.inputs}
        parts = [*self.wants.inputs, *self.wants.regressors, *self.wants.known]
        read = {*columns_of(parts), *(x.text for x in parts)}
        twice = inputs & set(self.by_role.values()) | read & {response and response.text}
        if twice:
            raise ValueError(
                f"{listing(sorted(twice))} cannot be both in a term and the response, or both in a "
                "net and in groups, weights or an offset. Take it out of one, or copy the column."
            )

    def _quantities(self) -> list[Column]:
        """Those that coefficients and computations read as numbers. `prepare` has the rest."""
        computed = [x for x in (*self.wants.inputs, *self.formulas.left) if x and x.computed]
        parts = [
            x for x in (*self.wants.regressors, *self.wants.known, *computed) if not x.as_levels
        ]
        as_levels = {*self.categorical, *(name for part in parts for name in part.compared)}
        return [Column(x, self.frame[x]) for x in columns_of(parts) if x not in as_levels]

    def _encoder(self, moments: Any = None) -> Encoder:
        parts = [x for side in self.formulas.sides.values() for x in side.parts]
        compared = (
            x for part in (*parts, *filter(None, self.formulas.left)) for x in part.compared
        )
        exact = tuple(dict.fromkeys([*self.wants.factors, *compared]))
        return Encoder(categorical=self.categorical, exact=exact, moments=dict(moments or {}))

    def _inputs(self) -> list[Expression]:
        """Each once: the columns in the table's order, and then those that are computed."""
        by_name = {x.name: x for x in sorted(self.wants.inputs, key=lambda x: x.as_levels)}
        in_order = [by_name.pop(name) for name in self.frame.columns if name in by_name]
        return [*in_order, *by_name.values()]

    def _weights(self) -> np.ndarray | None:
        if (given := self.request.weights) is None:
            return None
        return read_weights(column_for(self.frame, given, "weights", self.aligned)[0])

    def _never_imputed(self) -> list[Expression]:
        """What a row cannot do without, even under a model of the inputs.

        That model cannot follow a computation from several columns. So unless it was asked for, it
        leaves those columns alone.
        """
        request, parts = self.request, [*self.wants.inputs, *self.wants.regressors]
        treated = [x for x in self.wants.regressors if request.treatment in x.columns]
        joint = [x for x in parts if len(x.columns) > 1 and self.imputes]
        return [*self.wants.known, *treated, *joint * (request.missing == "auto")]

    def _completion(self, usable: Prepared) -> Completion | None:
        request, imputable = self.request, [*self.wants.inputs, *self.wants.regressors]
        exact = {*columns_of(self.wants.known), *self.formulas.left.columns, *self.by_role.values()}
        names = set(columns_of(imputable)) - exact
        as_levels = {x.name for x in imputable if x.as_levels}
        candidates = [Expression(x, as_levels=x in as_levels) for x in self.frame if x in names]
        columns = replace(usable.columns, encoder=self._encoder(), notes=[])
        bars = [bar for side in self.formulas.sides.values() for bar in side.bars]
        factors = {x.columns: Groups(x.columns, self._encoder(), x.for_new_groups) for x in bars}
        wanted = Wanted(
            errors=self.errors,
            impute=self.imputes,
            unbiased=self.wants_effects,
            always=request.modelled,
            treatment=request.treatment,
            effects=columns_of(self.wants.regressors),
        )
        inputs = learn_inputs(columns, candidates, named=self._chosen)[0]
        return complete(self.frame, columns, inputs, list(factors.values()), wanted)

    def _absent_cells(self, columns: Columns, needed: Sequence[Expression]) -> dict[str, Any]:
        """By column that a row cannot do without: the mask of its missing cells."""
        left = self.formulas.left
        for expression in needed:
            if columns.is_factor(expression):
                columns.factor(expression.name)
            else:
                columns.numbers(expression)
        names = set(columns_of([*needed, *left.needed]))
        return {name: columns.absent(name) for name in self.frame.columns if name in names}


def _labels(formulas: Formulas, request: Request) -> list[str]:
    """The columns that are levels whatever they hold."""
    family, sides = FAMILIES.get(request.family or ""), formulas.sides.values()
    response = formulas.left.response.text if formulas.left.response else request.target
    classes = response if family and family.support in ("classes", "ordered") else None
    parts = [*(x for side in sides for x in side.parts), *filter(None, formulas.left)]
    written = [x for part in parts for x in (part.columns if part.as_levels else part.compared)]
    written += [name for side in sides for bar in side.bars for name in bar.columns]
    return label_names(request.categorical, request.groups, classes, *written)


def _each_target(frame: pd.DataFrame, target: Any) -> list[Any]:
    first = target[0] if isinstance(target, list | tuple) and target else target
    if isinstance(first, str) and "~" in first and first not in frame.columns:
        raise ValueError(f"The target looks like a formula. Pass it as formula={target!r}.")
    return [] if target is None else split_targets(frame, target)


def _spelt_as_in(formulas: Formulas, frame: pd.DataFrame) -> pd.DataFrame:
    found = find_columns(frame, formulas.columns, "formula")
    changes = {old: new for old, new in zip(found, formulas.columns, strict=True) if old != new}
    return frame.rename(columns=changes) if changes else frame


def _is_a_lone_net(formulas: Formulas, request: Request) -> bool:
    """Whether the model is one net beside any offset. The net's bias is then the intercept."""
    side = formulas.sides[MEAN]
    functions = [call.function for call in side.calls if call.function != Offset.call]
    plain = len(formulas.sides) == 1 and side.products == ((),) and not side.bars
    stated = request.prior if isinstance(request.prior, Mapping) else ()
    return plain and functions == [Net.call] and INTERCEPT not in stated


def _groups_and_offsets(side: RightSide) -> list[str]:
    return [*columns_of(Offset.written_in(side)), *(x for bar in side.bars for x in bar.columns)]


def _with_intercepts(sides: Mapping[str, RightSide], name: str) -> RightSide:
    """The mean's side with an intercept for each group, unless it has one.

    New rows belong to new groups, unless a formula has effects for these groups too.
    """

    def by_group(side: RightSide) -> list[Bar]:
        return [bar for bar in side.bars if list(map(fold, bar.columns)) == [fold(name)]]

    mean, written = sides[MEAN], any(map(by_group, sides.values()))
    if any(() in bar.effects for bar in by_group(mean)):
        return mean
    added = Bar(effects=((),), factor=(Expression(name),), for_new_groups=not written)
    return mean._replace(bars=(*mean.bars, added))


def _all_wants(formulas: Formulas) -> Wants:
    each: Sequence[Wants] = [
        kind.wants(side) for side in formulas.sides.values() for kind in term_classes()
    ]
    return Wants(*([x for part in parts for x in part] for parts in zip(*each, strict=True)))
