"""A table that is fitted by a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pp_stonet.descriptions.linear_terms import Variable, by_term, variable_name
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.descriptions.table_changes import FormulaChanges
from pp_stonet.encoding.censoring import read_censoring, read_trials
from pp_stonet.encoding.design import INTERCEPT, Regressor, design_matrix
from pp_stonet.encoding.formula_syntax import Syntax, column_name, parse, text_of
from pp_stonet.encoding.formula_values import Reader
from pp_stonet.encoding.grouping import group_entries, joined
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.frames import has_columns
from pp_stonet.model import evaluate
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.terms.base import PSI
from pp_stonet.model.terms.coefficients import VALUES
from pp_stonet.model.true_inputs import Product
from pp_stonet.model.user_priors import Named
from pp_stonet.runtime.rows import DESIGN, PARTS, SLOPES, Rows, Values, count_rows

if TYPE_CHECKING:
    from pp_stonet.descriptions.fitted_model import FittedModel

FORMULA_OFFSET = "offset(...)"
# Of a default prior's standard deviation. A posterior that is bounded on one side only keeps 0.6.
_MOST_OF_PRIOR = 0.45
_MOST_MOVED = 0.5  # posterior standard deviations


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaDescription(TableDescription):
    kind = "formula"

    formula: str
    reader: Reader
    regressors: tuple[Regressor, ...]
    priors: Mapping[str, Named]  # in the table's units, by the names that results use
    own_priors: Sequence[str]  # those of them that the user gave
    by_groups: str | None  # the factor that `groups` added, all of whose new rows are of new groups
    parts: tuple[Regressor, ...] = ()  # the factors of the interactions that read uncertain inputs

    @property
    def summaries(self) -> tuple[str, ...]:
        return ()

    def left_out_of_effect(self, name: str) -> list[str]:
        own = set(self.changes().sources(name))
        columns = (
            (x.term, self.syntax.columns_of(part for part, _ in x.parts)) for x in self.regressors
        )
        return list(dict.fromkeys(term for term, read in columns if read & own))

    @property
    def syntax(self) -> Syntax:
        return parse(self.formula)

    @property
    def designs(self) -> dict[str, tuple[Regressor, ...]]:
        """By entry of the rows."""
        effects = tuple(effect for own in self.varying for effect in own.effects)
        return {DESIGN: self.regressors, SLOPES: effects}

    def encoded(
        self, frame: pd.DataFrame, observed: bool, y: Any, fitted: "FittedModel | None", given: Any
    ) -> Values:
        syntax, reader = self.syntax, self.reader
        computed = with_computed(syntax, reader, frame, observed and y is None)
        rows = super().encoded(computed, observed, y, fitted, given)
        rows |= read_trials(syntax, reader, frame, rows.get("y"))
        if observed:
            rows |= read_censoring(syntax, reader, frame, rows["y"], self.target)
        return rows

    def with_uncertain(self, uncertain: UncertainInputs, frame: pd.DataFrame) -> Self:
        own = super().with_uncertain(uncertain, frame)
        factors = dict.fromkeys(part for *_, x in own._interactions for part in x.parts)
        parts = [Regressor(part[0], "", (part,)) for part in factors]
        values = design_matrix(self.syntax, self.reader, frame, parts)
        sizes = zip(parts, values.mean(0).tolist(), values.std(0).tolist(), strict=True)
        return replace(own, parts=tuple(x._replace(centre=m, scale=s or 1.0) for x, m, s in sizes))

    @property
    def _interactions(self) -> list[tuple[str, int, Regressor]]:
        """Those that read an uncertain input, with their entries and columns."""
        names = set(self.uncertain.names if self.uncertain else ())
        return [
            (entry, k, x)
            for entry, own in self.designs.items()
            for k, x in enumerate(own)
            if len(x.parts) > 1 and names & self.syntax.columns_of(part for part, _ in x.parts)
        ]

    @property
    def products(self) -> list[tuple[Product, Any]]:
        places, found = {x.parts[0]: k for k, x in enumerate(self.parts)}, []
        for entry, column, x in self._interactions:
            parts = tuple(places[part] for part in x.parts)
            sizes = [(own.centre, own.scale) for own in (x, *(self.parts[k] for k in parts))]
            found.append((Product(entry, column, parts), sizes))
        return found

    def part_entries(self, frame: pd.DataFrame) -> Values:
        if not self.parts:
            return {}
        return {PARTS: design_matrix(self.syntax, self.reader, frame, self.parts).astype("f")}

    @property
    def computed_inputs(self) -> dict[str, Any]:
        """The nets' inputs that are no plain column, by name."""
        nodes = (x for net in self.syntax.nets for x in net if not self.reader.names_levels(x))
        return {text_of(node): node for node in nodes if column_name(node) is None}

    def column_units(self) -> dict[str, str]:
        return self.reader.units | super().column_units()

    def changes(self, fitted: Any = None) -> FormulaChanges:
        return FormulaChanges(self)

    @property
    def kept_columns(self) -> list[str]:
        changes, named = self.changes(), self.syntax.all_columns
        return [
            name
            for name in dict.fromkeys([*changes.names, *sorted(changes.grouping)])
            if name in named or name not in self.inputs.names
        ]

    def term_entries(self, frame: pd.DataFrame) -> Values:
        varying = [x._replace(labels=()) if x.title == self.by_groups else x for x in self.varying]
        entries = design_entries(self.syntax, self.reader, frame, self.regressors, self.varying)
        return entries | factor_entries(self.reader, frame, varying)

    def variable(self, block: Layout, name: str) -> str:
        return name if len(self.arguments["nets"]) == 1 else f"{block.name}_{name}"

    def columns(self, block: Layout) -> Any:
        return np.array(dict(self.arguments["nets"])[block.name])

    def left_sides(self, block: Layout) -> tuple[list[str], Any, Any]:
        sides, _, scale = self.link_scale()
        return [f"the net's part of {side}" for side in sides], 0.0, scale

    def noise_summary(self, variance: np.ndarray) -> Values:
        plain = self.target.support == "real" and "sigma" not in self.family.parameters
        return super().noise_summary(variance) if plain else {}

    def parameters(self, program: Program, draws: Rows, rows: Rows) -> dict[str, Variable]:
        found = super().parameters(program, draws, rows)
        if "cutpoints" in found:  # as in R's polr, they hold the level
            level = found.pop(INTERCEPT).draws[:, None]
            found["cutpoints"] = Variable(found["cutpoints"].draws - level, {})
        return found

    def coefficients(
        self, program: Program, draws: Rows, rows: Rows, values: Values
    ) -> dict[str, Variable]:
        if not self.regressors:
            return {}
        centre, unit = (np.ravel(x)[0] for x in self.link_scale()[1:])
        means = np.zeros(
            (count_rows(draws), *[self.arguments["outputs"]] * (self.arguments["outputs"] > 1))
        )
        if program.blocks:
            means = evaluate.mean_outputs(program, draws, rows).astype(float)
        gate = {}
        if PSI + VALUES in values:
            found = self._in_units(values[PSI + VALUES], means[:, 1], rows, 0.0, 1.0)
            gate = by_term(self.regressors, found, {}, PSI)
        if means.ndim == 2:
            means = means[:, 0] if self.family.gated else means[:, 1:] - means[:, :1]
        found = self._in_units(values[VALUES], means, rows, centre, unit)
        variables = by_term(self.regressors, found, self.linear_axis()) | gate
        slopes = [k for k, own in enumerate(self.regressors) if own.parts]
        names = [self.regressors[k].name for k in slopes]
        for name, ratios in self.family.ratios(found[:, slopes], values).items() if slopes else ():
            variables[name] = Variable(ratios, {f"{name}_dim": names})
        return variables

    def cautions(self, posterior: Mapping[str, Variable]) -> list[str]:
        found = super().cautions(posterior)
        products = {own.term: {part for part, _ in own.parts} for own in self.regressors}
        nets = [{self.arguments["inputs"][j] for j in own} for _, own in self.arguments["nets"]]
        columns = {term: self.syntax.columns_of(parts) for term, parts in products.items()}
        if twice := [t for t, own in columns.items() if own and any(own <= net for net in nets)]:
            found.append(
                f"The data cannot identify the coefficients of {listing(twice)}, as a net reads "
                "the same columns. Take each column out of one of the two terms."
            )
        if swayed := self._swayed_by_priors(posterior, twice):
            found.append(
                f"The default priors decide much of {listing(swayed)}, as when the terms separate "
                "the classes or are nearly collinear. Simplify them, or state priors with prior=."
            )
        return found

    def named_priors(self) -> Mapping[str, Named]:
        return self.priors

    def model_lines(self) -> list[str]:
        return [self.formula, *self._treatment_lines(), *self._input_lines()]

    def data_table(self, rows: Rows) -> tuple[list[str], list[tuple[str, ...]]]:
        header, lines = super().data_table(rows)
        named = self.syntax.columns_outside_nets
        said = "in the formula", ""
        return header, [(x[0], *said) if x[0] in named and x[1] == "not used" else x for x in lines]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"reader": asdict(self.reader)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        regressors, parts = (
            tuple(Regressor(*own) for own in saved.get(name, ()))
            for name in ("regressors", "parts")
        )
        parse(saved["formula"])
        return replace(
            super().from_dict(saved),
            reader=Reader(**saved["reader"]),
            regressors=regressors,
            parts=parts,
        )

    def _in_units(
        self, standard: Any, means: Any, rows: Rows, centre: Any, unit: Any
    ) -> np.ndarray:
        """Coefficients (draw, regressor, ...). The constant takes up the nets' `means`."""
        scales, centres = np.array([[own.scale, own.centre] for own in self.regressors]).T
        design = rows[DESIGN].astype(float)
        constant = np.linalg.lstsq(design, np.ones(len(design)))[0]
        found = standard + np.einsum("k,d...->dk...", constant, means.reshape(standard[:, 0].shape))
        found = np.einsum("dk...,k->dk...", found, unit / scales)
        if not self.regressors[0].parts:
            found[:, 0] += centre - np.einsum("k,dk...->d...", centres, found)
        return found

    def _swayed_by_priors(self, posterior: Mapping[str, Variable], known: list[str]) -> list[str]:
        """The coefficients that keep much of their default prior's width, or that such priors move.

        To first order, normal priors move the means by the covariance times their own gradient.
        """
        names, columns = list[Regressor](), []
        for regressor in self.regressors:
            own = posterior.get(variable_name(regressor.term))
            if own and regressor.parts and regressor.name not in self.own_priors:
                draws = own.draws / dict(self.priors[regressor.name][1])["scale"]
                if regressor.label:
                    draws = draws[:, list(next(iter(own.axes.values()))).index(regressor.label)]
                columns += list(draws.reshape(len(draws), -1).T)
                names += [regressor] * (len(columns) - len(names))
        if not names:
            return []
        covariance = np.atleast_2d(np.cov(columns))
        sd, moved = np.sqrt(np.diag(covariance)), np.abs(covariance @ np.mean(columns, axis=1))
        swayed = compress(names, (sd > _MOST_OF_PRIOR) | (moved > _MOST_MOVED * sd))
        return list(dict.fromkeys(own.name for own in swayed if own.term not in known))


def with_computed(syntax: Syntax, reader: Reader, frame: pd.DataFrame, response: bool) -> Any:
    """The frame with a column for each computed input of a net, the offset, and the response."""
    nodes = [x for net in syntax.nets for x in net if not reader.names_levels(x)]
    nodes += [syntax.left["response"]] * response
    added = {text_of(x): reader.numbers(frame, x) for x in nodes if column_name(x) is None}
    if syntax.offsets:
        added[FORMULA_OFFSET] = np.sum([reader.numbers(frame, x) for x in syntax.offsets], axis=0)
    return frame.assign(**added)


def design_entries(
    syntax: Syntax, reader: Reader, frame: pd.DataFrame, regressors: Any, varying: Any
) -> Values:
    own = {DESIGN: regressors, SLOPES: [effect for own in varying for effect in own.effects]}
    return {k: design_matrix(syntax, reader, frame, x).astype("f") for k, x in own.items() if x}


def factor_column(reader: Reader, frame: pd.DataFrame, names: Sequence[str]) -> Column | None:
    return joined([reader.column(frame, x) for x in names]) if has_columns(frame, names) else None


def factor_entries(reader: Reader, frame: pd.DataFrame, varying: Any) -> Values:
    factors = [(factor_column(reader, frame, own.factor), own.labels) for own in varying]
    return group_entries(factors, len(frame)) if factors else {}
