"""The built-in model of a table: how it reads new rows, and what its inputs are called."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.codes import require_no_codes_in_new_rows
from pp_stonet.encoding.design import warn_if_beyond_knots
from pp_stonet.encoding.encoder import Columns, Encoder
from pp_stonet.encoding.encodings import Date, Encoding, Levels, Scaled
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.jacobian import jacobian
from pp_stonet.encoding.left_side import LeftSide
from pp_stonet.encoding.roles import OFFSETS, column_for
from pp_stonet.encoding.scaling import LINEAR_RANGE
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.io.cells import Column, counted, listing, quoted, short_name, tidy
from pp_stonet.io.files import SKIPPED, TableFile
from pp_stonet.io.frames import as_table, is_bare, with_missing
from pp_stonet.io.levels import match_levels
from pp_stonet.model.families.base import use
from pp_stonet.model.layout import Layout
from pp_stonet.model.summand import MEAN
from pp_stonet.model.user_priors import Named
from pp_stonet.runtime.rows import EXTRAPOLATION, JACOBIAN, OFFSET, ONWARD, Rows, Values, count_rows
from pp_stonet.saved import saved
from pp_stonet.spec.built_in import BuiltIn
from pp_stonet.spec.default_family import REASONS
from pp_stonet.spec.description import Remedies, Trained
from pp_stonet.spec.outline import Outline
from pp_stonet.spec.remedies import remedies_for
from pp_stonet.terms.base import with_entries
from pp_stonet.terms.changes import TableChanges
from pp_stonet.terms.labels import Variable
from pp_stonet.terms.offset import Offset
from pp_stonet.terms.treatment import Treatment
from pp_stonet.terms.uncertain_inputs import TrueInputs

_READ = "pp_stonet.read"  # in the attributes of our copy of a frame, once it is on a fit's scales


@saved
@dataclass(frozen=True, kw_only=True, eq=False)
class TableDescription(BuiltIn):
    kind, extras, inputs_entry, inputs_note = "table", (*OFFSETS, "na_values"), "X", ""

    formulas: tuple[str, ...]  # as the user wrote them; none for a target
    left: LeftSide
    encoder: Encoder
    inputs: InputEncoder  # of the nets
    named: Mapping[str, str | None]  # as in `Prepared`
    priors: Mapping[str, Named]  # in the table's units, by the names that results use
    groups: Sequence[str]  # the training rows', if a column named them
    tied: bool  # whether many rows share a value of a target that is taken as continuous
    suited: str | None  # the family that the target's support calls for, if it has another

    def __post_init__(self) -> None:
        if not (isinstance(self.target, TargetEncoder) and isinstance(self.inputs, InputEncoder)):
            raise TypeError("a table's description needs the encoders of its target and inputs")

    @property
    def treatment(self) -> Treatment | None:
        return self.specification.term(Treatment)

    @property
    def uncertain(self) -> UncertainInputs | None:
        term = self.specification.term(TrueInputs)
        return term.inputs if term else None

    @property
    def has_event_times(self) -> bool:
        return self.left.event is not None

    @property
    def net_inputs(self) -> InputEncoder:
        return self.inputs

    # New rows

    @property
    def known_levels(self) -> dict[str, Sequence[str]]:
        read: tuple[Any, ...] = (*self.encoder.factors.values(), *self.inputs.encodings)
        classes = [(self.target.name, self.target.classes)] if self.target.classes else []
        factors = [(x.name, x.levels) for x in read if isinstance(x, Levels)]
        return {name: [tidy(x) for x in levels] for name, levels in (*factors, *classes)}

    def read(self, new: Any) -> pd.DataFrame:
        if isinstance(new, str | os.PathLike):
            new = TableFile.of(new).read(self.known_levels, self.written)
        frame = as_table(new, self.inputs.layout)
        if frame.attrs.get(_READ):
            return frame
        if note := frame.attrs.get(SKIPPED):
            warnings.warn(f"{note} The results have no line for them.", stacklevel=2)
        frame = self.inputs.named(frame) if self.written.codes else frame
        units = self._column_units()
        percents = [name for name, unit in units.items() if unit == "%"]
        frame = self.written.for_new_rows(frame, units, percents).copy(deep=False)
        frame.attrs[_READ] = True
        return frame

    def encode(
        self, new: Any, observed: bool, y: Any, fitted: Trained | None = None, **given: Any
    ) -> tuple[Values, pd.Index]:
        frame, rows = self.read(new), Values()
        roles = [role for role in OFFSETS if role in self.named or role in given]
        beside = {role: self._column(frame, role, given.get(role)) for role in roles}
        frame = with_missing(self.inputs.named(frame), given.get("na_values"))
        scores = self.uncertain.scores if self.uncertain else ()
        require_no_codes_in_new_rows(
            frame, [*self.encoder.quantities.values(), *(x.encoding for x in scores)]
        )
        if self.uncertain:
            self.uncertain.warn_of_new_levels(frame)
            frame, rows = self.uncertain.completed(frame)
        columns = Columns(self.encoder, frame, given=beside)

        computed = {x.text: columns.numbers(x) for x in self.inputs.computed}
        X, unseen = self.inputs.encode(columns.with_values(computed).frame if computed else frame)
        rows = with_entries(rows | {"X": X}, self.terms, columns)
        warn_if_beyond_knots(columns, (x for term in self.terms for x in term.design_columns))
        if observed:
            rows |= self.left.observed(columns, self.target, _by_label(y, new, frame.index))
        else:
            rows |= self.left.entries(columns, self.target)
        if observed and y is None and self.left.response and fitted and JACOBIAN in fitted.rows:
            rows |= jacobian(columns, self.left.response, self.target, rows)
        if fitted is not None and self.inputs.names:
            rows |= self._doubt(fitted, X, unseen, frame.index)
        return rows, frame.index

    def completed(self, rows: Values, fitted: Trained | None = None) -> Values:
        for term in self.terms:
            rows = rows | term.derive(rows)
        if fitted is None or not self.inputs.names:
            return rows
        unseen = np.zeros((count_rows(rows), len(self.inputs.names)), bool)
        doubt = self._doubt(fitted, rows["X"], unseen, None)
        rows = {name: x for name, x in rows.items() if name not in doubt}
        return rows | {name: x for name, x in doubt.items() if x.any()}

    def held_out_column(self, new: Any, count: int, role: str, given: Any) -> Column:
        column = self._column(self.read(new), role, given)
        # Labels that came as values may be numbered afresh, so only a column's are compared.
        named = role == "groups" and self.named.get(role) == column.name
        known = self.groups if named else ()
        if seen := [known[code] for code in np.unique(match_levels(column, known)) if code >= 0]:
            raise ValueError(
                f"The held-out groups {listing(seen)} were in training too, so they say nothing of "
                "new groups. Keep whole groups out of the fit."
            )
        return column

    def changes(self, fitted: Trained | None = None) -> TableChanges:
        return TableChanges(
            self.encoder,
            self.inputs,
            self.terms,
            uncertain=self.uncertain,
            named=self.named,
            treatment=self.treatment.name if self.treatment else None,
            of_the_mean=self.of_the_mean,
        )

    def _column_units(self) -> dict[str, str]:
        """By column that the model reads, the unit that training wrote its numbers with."""
        read: tuple[Any, ...] = (
            *self.encoder.factors.values(),
            *self.encoder.quantities.values(),
            *self.inputs.encodings,
            *self.target.each,
        )
        uncertain = self.uncertain.units if self.uncertain else {}
        return {x.name: getattr(x, "unit", "") for x in read} | uncertain

    def _column(self, frame: pd.DataFrame, role: str, given: Any) -> Column:
        """The values for a role on new rows: as `given`, or else the column that training used."""
        in_formula = any(x.expressions and x.entry == OFFSET for x in self._offsets)
        if role in OFFSETS and role not in self.named and not (role == "offset" and in_formula):
            raise TypeError(f"This fit was made without an {role}. Leave {role}= out.")
        if given is None and (given := self.named[role]) is None:
            raise ValueError(f"This fit was made with {role}=. Pass it for the new rows too.")
        if isinstance(given, Real):
            given = np.full(len(frame), given)
        return column_for(frame, given, role, not is_bare(frame))[0]

    def _doubt(self, fitted: Trained, X: Any, unseen: Any, index: pd.Index | None) -> Values:
        """The entries for each row's further uncertainty. Far rows get a warning."""
        size, onward, far, columns = fitted.training_range.extrapolation(X, unseen)
        if far.any():
            column = columns[far][0]
            cause = repr(self.inputs.columns[column]) if column >= 0 else "a combination of inputs"
            first = "" if index is None else f" first at index {index[far][:1].tolist()[0]!r},"
            warnings.warn(
                f"Found {counted(int(far.sum()), 'row')} far outside the training data,{first} in "
                f"{cause}. Their intervals are wider, but no data check them.",
                stacklevel=5,
            )
        return {EXTRAPOLATION: size} | (
            {ONWARD: onward} if fitted.training_range.signs.any() else {}
        )

    @property
    def _offsets(self) -> list[Offset]:
        return [term for term in self.terms if isinstance(term, Offset)]

    # Fitting

    @property
    def discounts_groups(self) -> bool:
        return self.grouped and not any(term.grouping for term in self.terms)

    def as_trained(self, variances: Sequence[float]) -> Self:
        # Appendix E regresses on the latents that the trainer imputed.
        depth = len(self.terms[0].network.hidden)
        return self.with_net_noise(tuple(np.sqrt(variances[:depth]).tolist()))

    @property
    def remedies(self) -> Remedies:
        incomplete = bool(self.uncertain and self.uncertain.incomplete)
        return remedies_for(self.outline, tied=self.tied, incomplete=incomplete)

    @property
    def outline(self) -> Outline:
        return Outline(
            tuple(self.formula_lines()), self.specification, self.inputs, not self.formulas
        )

    def cautions(self, parameters: Mapping[str, Variable]) -> list[str]:
        found = super().cautions(parameters)
        if self.suited is None:
            return found
        text = f"{self.target.name!r} {REASONS[self.suited]}, and this family puts mass below 0."
        return [f"{text} {use(self.suited)}", *found]

    # The nets

    def columns(self, block: Layout) -> Any:
        return self.term_of(block).index

    def encodings(self, block: Layout) -> Sequence[Encoding]:
        names = set(block.inputs)
        return [encoding for encoding in self.inputs.encodings if encoding.name in names]

    def column_names(self, block: Layout) -> list[str]:
        return np.array(self.inputs.columns, object)[self.columns(block)].tolist()

    def per_unit(self, block: Layout) -> np.ndarray:
        return np.array(self.inputs.per_unit)[self.columns(block)]

    def slopes_beside(self, block: Layout, draws: Rows, rows: Rows) -> Any:
        if not (
            self.treatment and any(self.treatment.counts) and MEAN in self.parameters_of(block)
        ):
            return None
        jacobian, coefficients = self.treatment.slopes(draws, rows, block.outputs)
        return jacobian[..., self.columns(block)], coefficients

    def left_out_of_effect(self, name: str) -> list[str]:
        sources = set(self.inputs.sources(name)) - {name}
        terms = (x for own in self.of_the_mean for x in self.specification.terms_of(own))
        read = (x for term in terms for x in term.expressions if sources & set(x.columns))
        return list(dict.fromkeys(x.text for x in read))

    def units(self, parameter: str = MEAN) -> tuple[str, str]:
        if other := self.family.parameter(parameter):
            return parameter, "log-odds" if other.link == "logit" else f"units of {other.linked}"
        name = short_name(self.target.name)
        if self.target.classes is not None:
            return "probability", "log-odds"
        if self.family.link == "logit":
            return name, "log-odds"
        if self.target.parts:
            return name, "standard deviations of the targets"
        return name, f"units of log({name})" if self.family.link == "log" else f"units of {name}"

    def left_sides(self, block: Layout) -> tuple[list[str], Any, Any]:
        net, (_, centre, unit, _) = self.term_of(block), self.scale(MEAN)
        each = (self.family.predictors(quoted(x.name), x.classes or ()) for x in self.target.each)
        sides = [side for own in each for side in own]
        others = [x.linked for x in self.family.parameters if x.name in net.followers]
        if net.centred:
            return [f"the net's part of {side}" for side in sides + others], 0.0, unit
        roles = [
            x for own in self._offsets for x in ("offset",) * bool(own.expressions) + own.roles
        ]
        less = "".join(" − log(exposure)" if x == "exposure" else " − offset" for x in roles)
        sides = [side + less for side in sides] + others
        centre = np.array([centre, *[0.0] * len(others)]) if others else centre
        return ["the net's part of " * bool(self.treatment) + x for x in sides], centre, unit

    def conventions(self, rows: Rows, block: Layout, inputs: set[int]) -> list[str]:
        lines, encodings = [], self.encodings(block)
        for encoding in (encodings[position] for position in sorted(inputs)):
            if not isinstance(encoding, Scaled):
                continue
            name = quoted(encoding.name)
            if isinstance(encoding, Date):
                name = f"days({name})"
                lines.append(f"{name} counts from 1970-01-01")
            if encoding.missing:
                lines.append(f"a missing {name} counts as {encoding.centre:.12g}")
            column = self.inputs.owner.index(self.inputs.names.index(encoding.name))
            if np.abs(rows["X"][:, column]).max() > LINEAR_RANGE:
                lines.append(
                    f"{name} is first compressed: a distance of z > {LINEAR_RANGE:g} times "
                    f"{encoding.scale:.8g} from {encoding.centre:.12g} counts as "
                    f"{LINEAR_RANGE:g} + log(z − {LINEAR_RANGE - 1:g}) times"
                )
        return [*lines, self.family.convention] if self.family.convention else lines

    # In words

    def named_priors(self) -> Mapping[str, Named]:
        stated = any(site == "sigma" for site, *_ in self.specification.replaced)
        by_the_pilot = self.specification.noise.median and not stated
        return {k: x for k, x in self.priors.items() if not (k == "sigma" and by_the_pilot)}

    def formula_lines(self) -> Sequence[str]:
        return self.formulas or [f"{quoted(self.target.name)} ~ net(.)"]

    def model_lines(self) -> list[str]:
        return list(dict.fromkeys([*self.formulas, *(x for t in self.terms for x in t.lines())]))

    def data_table(self, rows: Rows) -> tuple[list[str], list[tuple[str, ...]]]:
        classes, filled = self.target.classes, "{:.1%}, given the average and an indicator"
        how = "numbers" if classes is None else f"classes {listing(classes, 30)}"
        known = dict.fromkeys(self.left.columns, ("on the formula's left side", ""))
        for name in self.kept_columns:
            readings = [x.get(name) for x in (self.encoder.quantities, self.encoder.factors)]
            known[name] = "; and as ".join(x.reading() for x in readings if x), ""
        for x in self.inputs.encodings:
            known[x.name] = x.describe(), filled.format(x.missing) if x.missing else "none"
        for score in self.uncertain.scores if self.uncertain else ():
            if score.name in known and score.encoding.missing:
                known[score.name] = known[score.name][0], f"{score.encoding.missing:.1%}, modelled"
        names = dict.fromkeys([*self.inputs.layout, *self.inputs.names])
        lines = [(name, *known.get(name, ("not used", ""))) for name in names]
        lines += [(name, f"the {role}", "") for role, name in self.named.items() if name]
        target = self.target.name, f"the target: {how}", ""
        return ["column", "read as", "missing cells"], [target, *lines]


def _by_label(y: Any, new: Any, index: pd.Index) -> Any:
    """Responses in the order of the new rows, if both have the same labels."""
    labelled = isinstance(y, pd.Series | pd.DataFrame) and isinstance(new, pd.DataFrame)
    if labelled and y.index.is_unique and len(y) == len(index) and index.isin(y.index).all():
        return y.reindex(index)
    return y
