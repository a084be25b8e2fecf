"""A table that is fitted with the built-in model."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
import pandas as pd

from pp_stonet.descriptions.base import Description, Remedies, site_values
from pp_stonet.descriptions.default_family import REASONS
from pp_stonet.descriptions.linear_terms import (
    Variable,
    Varying,
    block_contrasts,
    by_term,
    group_variables,
)
from pp_stonet.descriptions.table_changes import TableChanges
from pp_stonet.encoding.design import Regressor
from pp_stonet.encoding.encodings import Date, Encoding, Scaled
from pp_stonet.encoding.grouping import group_entries
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.roles import OFFSETS, column_for, read_offset
from pp_stonet.encoding.scaling import LINEAR_RANGE
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.io.cells import Column, counted, listing, quoted, short_name
from pp_stonet.io.files import SKIPPED, read_like
from pp_stonet.io.frames import as_table, find_columns, has_columns, is_bare
from pp_stonet.model.evaluate import output_layers
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Family, use
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.table import table_model
from pp_stonet.model.terms import treatment
from pp_stonet.model.terms.base import PSI, PSI_TERMS
from pp_stonet.model.terms.coefficients import VALUES
from pp_stonet.model.tracing import build_program
from pp_stonet.runtime.rows import (
    EXTRAPOLATION,
    MARGINAL,
    OFFSET,
    SLOPES,
    TREATMENT,
    Rows,
    Values,
    count_rows,
    take,
)

if TYPE_CHECKING:
    from pp_stonet.descriptions.fitted_model import FittedModel

_READ = "pp_stonet.read"  # in the attributes of our copy of a frame, once it is on a fit's scales
_IF_SHRUNK = "For an effect that is not shrunk, fit with treatment={!r}."
_IF_INCOMPLETE = "Gaps that depend on the response can skew the PIT even if the family is right."
_IF_TIED = (
    "Many rows share a value: for ratings try family='ordinal', and for a limit of measurement "
    "censored(y, status) in a formula."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class TableDescription(Description):
    kind, extras, inputs_entry, inputs_note = "table", OFFSETS, "X", ""

    inputs: InputEncoder
    named: Mapping[str, str | None]  # as in `Prepared`
    groups: Sequence[str] = ()  # the training rows', if a column named them
    varying: tuple[Varying, ...] = ()  # the model's group effects
    tied: bool = False  # whether many rows share a value of a target that is taken as continuous
    suited: str | None = None  # the family that the target's support calls for, if it has another

    @property
    def remedies(self) -> Remedies:
        advice = {**self.family.advice, **({"shape": _IF_TIED} if self.tied else {})}
        excuse = _IF_INCOMPLETE if self.uncertain and self.uncertain.incomplete else ""
        return Remedies("Check them with ps.kfold.", family=advice, shrunk=_IF_SHRUNK, pit=excuse)

    @property
    def discounts_groups(self) -> bool:
        return self.grouped and not self.varying

    @property
    def summaries(self) -> tuple[str, ...]:
        return () if self.target.support == "real" or self._keeps_sigma else ("sigma",)

    @property
    def _keeps_sigma(self) -> bool:
        """Whether the family's own sigma is reported, in place of the response's."""
        return self.family.gated and "sigma" in self.family.parameters

    @property
    def family(self) -> Family:
        return FAMILIES[self.arguments["family"]]

    def program(self, rows: Rows) -> Program:
        return build_program(table_model, rows, self.arguments, "y")

    def encode(
        self, new: Any, observed: bool, y: Any, fitted: "FittedModel | None" = None, **given: Any
    ) -> tuple[Values, pd.Index]:
        frame = self.read(new)
        labelled = isinstance(y, pd.Series | pd.DataFrame) and isinstance(new, pd.DataFrame)
        if labelled and y.index.is_unique and len(y) == len(frame):
            y = y.reindex(frame.index) if frame.index.isin(y.index).all() else y
        if self.uncertain:
            self.uncertain.warn_of_new_levels(self._named(frame))
        frame, entries = self.filled(frame)
        rows = self.encoded(frame, observed, y, fitted, given)
        return rows | entries | self.part_entries(frame), frame.index

    def filled(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Values]:
        """With stand-ins for the cells that the model draws, and the entries that it needs."""
        return self.uncertain.completed(self._named(frame)) if self.uncertain else (frame, {})

    def encoded(
        self, frame: pd.DataFrame, observed: bool, y: Any, fitted: "FittedModel | None", given: Any
    ) -> Values:
        X, unseen = self.inputs.encode(frame)
        rows = self.completed({"X": X} | self.term_entries(frame))
        roles = [role for role in OFFSETS if role in self.named or role in given]
        offset = read_offset({role: self._column(frame, role, given.get(role)) for role in roles})
        if offset is not None:
            rows[OFFSET] = self.target.encode_offset(offset)
        if observed:
            if y is None:
                y = frame[find_columns(frame, [p.name for p in self.target.each], "target")]
            rows["y"] = self.target.transform(y)
            if len(rows["y"]) != len(frame):
                raise ValueError(f"y has {len(rows['y'])} values for {len(frame)} rows.")
        if fitted is not None and self.inputs.names:
            rows[EXTRAPOLATION] = self._doubt(fitted, X, unseen, frame.index)
        return rows

    def read(self, new: Any) -> pd.DataFrame:
        if isinstance(new, str | os.PathLike):
            new = read_like(self.written, new)
        frame = as_table(new, self.inputs.layout)
        if frame.attrs.get(_READ):
            return frame
        if note := frame.attrs.get(SKIPPED):
            warnings.warn(f"{note} The results have no line for them.", stacklevel=2)
        frame = self._named(frame) if self.written.codes else frame
        units = self.column_units()
        percents = [name for name, unit in units.items() if unit == "%"]
        frame = self.written.for_new_rows(frame, units, percents).copy(deep=False)
        frame.attrs[_READ] = True
        return frame

    def column_units(self) -> dict[str, str]:
        """By column that the model reads, the unit that training wrote its numbers with."""
        read: tuple[Any, ...] = *self.inputs.encodings, *self.target.each
        own = self.uncertain.units if self.uncertain else {}
        return {x.name: getattr(x, "unit", "") for x in read} | own

    def with_uncertain(self, uncertain: UncertainInputs, frame: pd.DataFrame) -> Self:
        """`frame` holds the filled training rows. Eve's law knows nothing of such inputs."""
        return replace(self, uncertain=uncertain, by_support=False)

    @property
    def products(self) -> list[Any]:
        """A formula's interactions of uncertain inputs, with their sizes, as in `Numbers`."""
        return []

    def part_entries(self, frame: pd.DataFrame) -> Values:
        """The rows' entry for those."""
        return {}

    def completed(self, rows: Values, fitted: "FittedModel | None" = None) -> Values:
        if self.treatment and "treatment" in self.arguments:
            rows = rows | {TREATMENT: self.treatment.entry(rows)}
        if fitted is None or not self.inputs.names:
            return rows
        unseen = np.zeros((count_rows(rows), len(self.inputs.names)), bool)
        doubt = self._doubt(fitted, rows["X"], unseen, None)
        rows = {name: x for name, x in rows.items() if name != EXTRAPOLATION}
        return rows | {EXTRAPOLATION: doubt} if doubt.any() else rows

    def slopes_beside(self, block: Layout, draws: Rows, rows: Rows) -> Any:
        if not (self.treatment and "treatment" in self.arguments):
            return None
        parts = []
        for site, count in zip(treatment.SITES, self.arguments["treatment"], strict=True):
            held = np.zeros((count_rows(draws), count), np.float32)
            own = np.dstack([draws.get(x + site, held) for x in ("", PSI)[: 1 + self.family.gated]])
            parts.append(np.pad(own, [(0, 0), (0, 0), (block.outputs - own.shape[2], 0)]))
        own = np.hstack(parts)
        return self.treatment.slopes(rows)[..., self.columns(block)], treatment.WEAK * own

    def changes(self, fitted: Any = None) -> TableChanges:
        return TableChanges(self)

    def site_units(self, name: str) -> TargetEncoder:
        """The only such site is the link."""
        target = self.target
        if self.family.link == "identity":
            return target
        own = TargetEncoder("link", centre=float(np.log(target.scale)))
        if self.family.gated:
            parts = replace(own, name=target.name), TargetEncoder("psi")
            return TargetEncoder("link", parts=parts)
        if self.arguments["outputs"] > 1:
            return TargetEncoder("link", parts=tuple(TargetEncoder(str(c)) for c in target.labels))
        return own

    def term_entries(self, frame: pd.DataFrame) -> Values:
        """Under `groups`, every new row is of a new group, and its mean is the population's."""
        if not self.varying:
            return {}
        name = self.named["groups"]
        column = (
            self._column(frame, "groups", name) if name and has_columns(frame, [name]) else None
        )
        ones = np.ones((len(frame), 1), np.float32)
        return group_entries([(column, ())], len(frame)) | {SLOPES: ones, MARGINAL: ones}

    def parameters(self, program: Program, draws: Rows, rows: Rows) -> dict[str, Variable]:
        noises = (site.name for site in program.sites if site.role == "noise")
        shown = *self.family.parameters, *noises, *program.derived
        values = site_values(program, shown, draws, rows)
        unit = self.link_scale()[2]
        if "sigma" in values:
            values["sigma"] = unit * values["sigma"]
        own = [name for name in values if not name.startswith(("group", VALUES, PSI))]
        found = self.coefficients(program, draws, rows, values)
        found |= {name: Variable(values[name], {}) for name in own}
        found |= group_variables(self.varying, values, unit, self.linear_axis())
        if PSI_TERMS in self.arguments:
            found |= group_variables(self.varying, values, 1.0, {}, PSI)
        return found

    def coefficients(
        self, program: Program, draws: Rows, rows: Rows, values: Values
    ) -> dict[str, Variable]:
        """Those of a block with no hidden layer, unless a propensity shares the inputs' effects."""
        if self.arguments["hidden"] or self.treatment:
            return {}
        weight, bias = jax.device_get(output_layers(program, dict(draws), take(rows, slice(1))))
        regressors, found = block_contrasts(self.inputs, weight.astype(float))
        found[:, 0] += bias
        _, centre, unit = self.link_scale()
        found, axis = unit * found, self.linear_axis()
        found[:, 0] += centre
        if self.family.gated:
            first, second = np.moveaxis(found, -1, 0)
            return by_term(regressors, first, {}) | by_term(regressors, second, {}, PSI)
        if self.family.linear_outputs(found.shape[-1]).start:
            found = found[..., 1:] - found[..., :1]
        return by_term(regressors, found if axis else found[..., 0], axis)

    def link_scale(self) -> tuple[list[str], Any, Any]:
        """What the predictors are, and the centre and unit that take the model's to them."""
        target, level = self.target, self.arguments["level"]
        each = [self.family.predictors(quoted(t.name), t.classes or ()) for t in target.each]
        sides = [side for own in each for side in own]
        if self.family.link != "log":
            return sides, target.centres + level, target.scales
        centre = level + np.log(target.scale)
        return sides, np.array([centre, 0.0]) if self.family.gated else centre, target.spread

    def linear_axis(self) -> dict[str, Any]:
        """The labels of the predictors that coefficients add to, if there are several."""
        fed = self.family.linear_outputs(1 if self.family.gated else self.arguments["outputs"])
        return {"predictor": [str(self.target.labels[k]) for k in fed]} if len(fed) > 1 else {}

    def output_suffixes(self, block: Layout) -> list[str]:
        return ["", "[psi]"] if self.family.gated else super().output_suffixes(block)

    def noise_summary(self, variance: np.ndarray) -> Values:
        return {} if self._keeps_sigma else super().noise_summary(variance)

    def cautions(self, parameters: Mapping[str, Variable]) -> list[str]:
        if self.suited is None:
            return []
        text = f"{self.target.name!r} {REASONS[self.suited]}, and this family puts mass below 0."
        return [f"{text} {use(self.suited)}"]

    def model_lines(self) -> list[str]:
        lines = [f"An intercept for each of {len(own.labels):,} groups" for own in self.varying]
        return lines + self._treatment_lines() + self._input_lines()

    def _input_lines(self) -> list[str]:
        scores, lines = self.uncertain.scores if self.uncertain else (), []
        for own in (score for score in scores if score.error is not None):
            size = f"as in {own.error!r}" if isinstance(own.error, str) else f"{own.error:.3g}"
            lines.append(
                f"Effects are of the true {own.name!r}, taken to be normal given the other inputs, "
                f"and measured with an independent normal error of standard deviation {size}"
            )
        if names := self.uncertain and self.uncertain.incomplete:
            lines.append(
                f"The missing cells of {listing(names)} are drawn from a joint model of the "
                "inputs. They are assumed to be missing at random: given the response and the "
                "cells that were seen, that a cell is missing says nothing of its value. No check "
                "on the data can show that"
            )
        return lines

    def _treatment_lines(self) -> list[str]:
        if not (self.treatment and "treatment" in self.arguments):
            return []
        name = self.treatment.name
        terms = [name] * bool(self.treatment.own)
        terms += [f"the propensity for {name}"] * bool(self.treatment.propensity)
        return [f"Coefficients that are not shrunk, for {' and '.join(terms)}"]

    def as_trained(self, variances: Sequence[float]) -> Self:
        # Appendix E regresses on the latents that the trainer imputed.
        noise = np.sqrt(variances[: len(self.arguments["hidden"])])
        return self.with_arguments(noise=tuple(noise.tolist()))

    def needs_noise_prior(self, rows: Rows) -> bool:
        return len(self.inputs.names) > count_rows(rows) and self.family.support == "real"

    def held_out_column(self, new: Any, count: int, role: str, given: Any) -> Column:
        column = self._column(self.read(new), role, given)
        # Labels that came as values may be numbered afresh, so only a column's are compared.
        named = role == "groups" and self.named.get(role) == column.name
        if named and (seen := sorted(set(column.texts) & set(self.groups))):
            raise ValueError(
                f"The held-out groups {listing(seen)} were in training too, so they say nothing of "
                "new groups. Keep whole groups out of the fit."
            )
        return column

    def encodings(self, block: Layout) -> Sequence[Encoding]:
        return [own for own in self.inputs.encodings if own.name in block.inputs]

    def column_names(self, block: Layout) -> list[str]:
        return np.array(self.inputs.columns, object)[self.columns(block)].tolist()

    def per_unit(self, block: Layout) -> np.ndarray:
        return np.array(self.inputs.per_unit)[self.columns(block)]

    def units(self) -> tuple[str, str]:
        name = short_name(self.target.name)
        if self.target.classes is not None:
            return "probability", "log-odds"
        if self.family.link == "logit":
            return name, "log-odds"
        if self.target.parts:
            return name, "standard deviations of the targets"
        return name, f"units of log({name})" if self.family.link == "log" else f"units of {name}"

    def left_sides(self, block: Layout) -> tuple[list[str], Any, Any]:
        terms = {"offset": " − offset", "exposure": " − log(exposure)"}
        less = "".join(term for role, term in terms.items() if role in self.named)
        sides, centre, unit = self.link_scale()
        gate = self.family.gated  # no offset moves it
        sides = [side + less * (k == 0 or not gate) for k, side in enumerate(sides)]
        return ["the net's part of " * bool(self.treatment) + x for x in sides], centre, unit

    def conventions(self, rows: Rows, inputs: set[int]) -> list[str]:
        lines = []
        for position in sorted(inputs):
            encoding = self.inputs.encodings[position]
            if not isinstance(encoding, Scaled):
                continue
            name = quoted(encoding.name)
            if isinstance(encoding, Date):
                name = f"days({name})"
                lines.append(f"{name} counts from 1970-01-01")
            if encoding.missing:
                lines.append(f"a missing {name} counts as {encoding.centre:.12g}")
            if np.abs(rows["X"][:, self.inputs.owner.index(position)]).max() > LINEAR_RANGE:
                lines.append(
                    f"{name} is first compressed: a distance of z > {LINEAR_RANGE:g} times "
                    f"{encoding.scale:.8g} from {encoding.centre:.12g} counts as "
                    f"{LINEAR_RANGE:g} + log(z − {LINEAR_RANGE - 1:g}) times"
                )
        return [*lines, self.family.convention] if self.family.convention else lines

    def data_table(self, rows: Rows) -> tuple[list[str], list[tuple[str, ...]]]:
        classes, filled = self.target.classes, "{:.1%}, given the average and an indicator"
        how = "numbers" if classes is None else f"classes {listing(classes, 30)}"
        known = {
            e.name: (e.describe(), filled.format(e.missing) if e.missing else "none")
            for e in self.inputs.encodings
        }
        for score in self.uncertain.scores if self.uncertain else ():
            if score.name in known and score.encoding.missing:
                known[score.name] = known[score.name][0], f"{score.encoding.missing:.1%}, modelled"
        lines = [(name, *known.get(name, ("not used", ""))) for name in self.inputs.layout]
        target = self.target.name, f"the target: {how}", ""
        return ["column", "read as", "missing cells"], [target, *lines]

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        varying = tuple(
            Varying(factor, labels, tuple(Regressor(*own) for own in effects))
            for factor, labels, effects in saved.get("varying", ())
        )
        return replace(super().from_dict(saved), varying=varying)

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        """An array, with the names that its columns had in training."""
        layouts = [x for x in (self.inputs.layout, self.inputs.names) if len(x) == frame.shape[1]]
        return frame.set_axis(list(layouts[0]), axis=1) if layouts and is_bare(frame) else frame

    def _column(self, frame: pd.DataFrame, role: str, given: Any) -> Column:
        """The values for a role on new rows: as `given`, or else the column that training used."""
        if role not in self.named and role in OFFSETS:
            raise TypeError(f"This fit was made without an {role}. Leave {role}= out.")
        if given is None and (given := self.named[role]) is None:
            raise ValueError(f"This fit was made with {role}=. Pass it for the new rows too.")
        if isinstance(given, Real):
            given = np.full(len(frame), given)
        return column_for(frame, given, role, not is_bare(frame))[0]

    def _doubt(self, fitted: "FittedModel", X: Any, unseen: Any, index: pd.Index | None) -> Any:
        """Each row's further uncertainty. Far rows get a warning."""
        size, far, columns = fitted.training_range.extrapolation(X, unseen)
        if far.any():
            column = columns[far][0]
            cause = repr(self.inputs.columns[column]) if column >= 0 else "a combination of inputs"
            first = "" if index is None else f" first at index {index[far][:1].tolist()[0]!r},"
            warnings.warn(
                f"Found {counted(int(far.sum()), 'row')} far outside the training data,{first} in "
                f"{cause}. Their intervals are wider, but no data check them.",
                stacklevel=5,
            )
        return size
