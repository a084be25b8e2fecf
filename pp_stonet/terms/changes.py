"""How the rows of a table's model change when one of the user's columns does."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.changes import Cases, Changes
from pp_stonet.encoding.cyclic import Cyclic
from pp_stonet.encoding.decoding import decoded
from pp_stonet.encoding.design import warn_if_beyond_knots
from pp_stonet.encoding.encoder import Columns, Encoder
from pp_stonet.encoding.encodings import Date, Levels, Scaled
from pp_stonet.encoding.expressions import Expression, compared_level, text_of
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.roles import OFFSETS, read_offset
from pp_stonet.encoding.scaling import LINEAR_RANGE
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.io.cells import Column
from pp_stonet.io.frames import find_columns, has_columns, is_bare
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.rows import ABSENT, DESIGN, DRAWN, OFFSET, SHIFT, Rows, Values, count_rows
from pp_stonet.terms.base import Term
from pp_stonet.terms.group_effects import GroupEffects
from pp_stonet.terms.net import Net
from pp_stonet.terms.offset import Offset

_STEP = 1e-5  # of a value's size or of its column's spread, in double precision
_PAST_ROUNDING = 0.01  # of a column's spread: a move that clearly breaks a relation with others


class Readers(NamedTuple):
    """What reads one of the user's columns."""

    columns: np.ndarray  # a mask of the encoded inputs
    alone: np.ndarray  # and of those that read no other column
    regressors: np.ndarray  # a mask of the columns of the mean's coefficients
    has_coefficient: bool  # whether one of those reads it alone


class TableChanges(Changes):
    knows_groups = True

    def __init__(
        self,
        encoder: Encoder,
        inputs: InputEncoder,
        terms: Sequence[Term],
        *,
        uncertain: UncertainInputs | None = None,
        named: Mapping[str, str | None] | None = None,
        treatment: str | None = None,
        of_the_mean: Sequence[str] = (MEAN,),
    ) -> None:
        """`named` are columns by their roles. The response's mean depends on `of_the_mean`."""
        self.encoder, self.inputs, self.terms = encoder, inputs, terms
        self.uncertain, self.named, self.treatment = uncertain, named or {}, treatment
        self.weights = self.named.get("weights")
        self.group_effects = [term for term in terms if isinstance(term, GroupEffects)]
        self.of_the_mean = of_the_mean
        self.grouping = frozenset(name for term in terms for name in term.grouping)
        self.encodings = dict(zip(inputs.names, inputs.encodings, strict=True))
        self.owner = np.array(inputs.names, object)[list(inputs.owner)]
        self.scores = {score.name: score for score in uncertain.scores} if uncertain else {}
        self.designs = {entry: x for term in terms for entry, x in term.designs.items()}
        # All that the model computes from the columns, but for the nets' plain inputs.
        self.expressions = [*inputs.computed, *(x for term in terms for x in term.expressions)]

    @property
    def names(self) -> list[str]:
        of_nets = [column for name in self.inputs.names for column in self.inputs.sources(name)]
        return list(dict.fromkeys([*of_nets, *self.computed_from]))

    @property
    def computed_from(self) -> list[str]:
        return [name for expression in self.expressions for name in expression.columns]

    @property
    def factors(self) -> list[str]:
        each = (x for term in self.group_effects for x in term.groupings if not x.for_new_groups)
        names = dict.fromkeys(name for grouping in each for name in grouping.factor)
        return [name for name in names if name not in self.names]

    def inputs_of(self, parameters: Sequence[str]) -> list[str]:
        own = [term for term in self.terms if term.parameter in parameters]
        of_nets = (x for term in own if term.blocks for x in getattr(term, "inputs", ()))
        read = {name for x in of_nets for name in self.inputs.sources(x)}
        read.update(name for term in own for x in term.design_columns for name in x.columns)
        if MEAN in parameters and self.treatment:
            read.add(self.treatment)
        return [name for name in self.names if name in read]

    def sources(self, input: str) -> Sequence[str]:
        return self.inputs.sources(input)

    def cycle_of(self, name: str) -> tuple[float, bool] | None:
        own = [x for x in self.inputs.encodings if name in self.sources(x.name)]
        if not (periods := [x.period for x in own if isinstance(x, Cyclic)]):
            return None
        in_terms = any(name in term.columns for term in self.terms)
        return max(periods), len(own) == 1 and not in_terms

    def crossed_with(self, name: str) -> list[str]:
        products = [x.columns for x in self.designs.get(DESIGN, ()) if name in x.columns]
        nets = (x for x in self.terms if isinstance(x, Net) and x.by)
        products += [
            {str(net.by)} for net in nets if any(name in self.sources(x) for x in net.inputs)
        ]
        return [x for x in self.names if x != name and any(x in own for own in products)]

    def settles_a_group(self, name: str, fixed: Collection[str]) -> bool:
        factors = (x.factor for term in self.group_effects for x in term.groupings)
        return any(name in factor and set(factor) <= set(fixed) for factor in factors)

    def about(self, parameters: Sequence[str]) -> Self:
        changed = copy(self)
        changed.of_the_mean = parameters
        return changed

    def over_groups(self, rows: Rows, fixed: Collection[str] | None, of: str = MEAN) -> Values:
        each = (term.keeping(rows, fixed, of) for term in self.group_effects)
        return {name: x for entries in each for name, x in entries.items()}

    def in_new_groups(self, rows: Rows, fixed: Collection[str], *, typical: bool) -> Values:
        each = (term.leaving(rows, fixed, typical=typical) for term in self.group_effects)
        return {name: x for entries in each for name, x in entries.items()}

    def lacks_expectation(self, rows: Rows, of: str = "mean", *, ratio: bool = False) -> np.ndarray:
        """A new group's normal effect u has E exp(u) = exp(spread² / 2).

        That grows faster than a spread's posterior falls, so a few draws would decide its average.
        """
        parameters = self.of_the_mean if of in ("mean", "observation") else [of]
        lacking = super().lacks_expectation(rows)
        for term in (term for term in self.group_effects if term.parameter in parameters):
            averaged, new = term.unseen(rows)
            lacking |= (averaged | new) if term.log_link else new & ratio
        return lacking

    def readers(self, name: str) -> Readers:
        sources = [set(self.inputs.sources(owner)) for owner in self.owner]
        regressors = [regressor.columns for regressor in self.designs.get(DESIGN, ())]
        return Readers(
            columns=np.array([name in own for own in sources], bool),
            alone=np.array([own == {name} for own in sources], bool),
            regressors=np.array([name in own for own in regressors], bool),
            has_coefficient={name} in regressors,
        )

    def shrinks(self, name: str) -> bool:
        def shrunk_in(parameter: str) -> bool:
            own = [term for term in self.terms if term.parameter == parameter]
            nets = [term for term in own if isinstance(term, Net)]
            # The one input of net(x, by=g) has coefficients for its slopes.
            inputs = {
                x for net in nets if not (net.by and len(set(net.inputs)) == 2) for x in net.inputs
            }
            designs = (x for term in own if not term.grouping for x in term.designs.values())
            has_coefficient = any(x.columns == {name} for design in designs for x in design)
            return any(name in self.inputs.sources(x) for x in inputs) and not has_coefficient

        return name != self.treatment and any(map(shrunk_in, self.of_the_mean))

    def levels_of(self, name: str) -> Sequence[Any]:
        for expression in self.expressions:
            if expression.as_levels and expression.name == name:
                return self.encoder.levels(expression)
        if isinstance(encoding := self.encodings.get(name), Levels):
            return encoding.levels
        compared = any(compared_level(node) is not None for node in self._comparisons(name))
        return self.encoder.factors[name].levels if compared or name in self.factors else ()

    def numbers(self, column: Column) -> np.ndarray:
        return self.encoder.quantities[column.name].read(column)

    def on_axis(self, name: str, values: pd.Series) -> pd.Index:
        if values.dtype.kind in "biufM":
            return pd.Index(values)
        numbers = self.numbers(Column(name, values))
        is_date = isinstance(self.encoder.quantities[name], Date)
        return pd.to_datetime(numbers, unit="D").round("ms") if is_date else pd.Index(numbers)

    def columns(self, rows: Rows, kept: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
        found = {name: kept[name] for name in kept.columns}
        wanted = [
            name for name in dict.fromkeys([*names, *self.computed_from]) if name not in found
        ]
        for name in wanted:
            if name in self.encodings:
                found[name] = decoded(self.encodings[name], rows["X"][:, self.owner == name])
        for term in self.terms:
            found |= {name: x for name, x in term.decode(rows).items() if name in wanted}
        return pd.DataFrame(found, range(count_rows(rows)))

    def with_column(self, new: Any, name: str, value: Any) -> Any:
        has = value is None or is_bare(new) or has_columns(new, [name])
        return new if has else new.assign(**{name: value})

    def frame_of(self, new: Any, rows: Rows) -> pd.DataFrame:
        frame = self.inputs.named(new)
        return self.uncertain.completed(frame)[0] if self.uncertain else frame

    def as_exact(self, rows: Rows, inputs: Sequence[str]) -> Values:
        sources = [column for name in inputs for column in self.inputs.sources(name)]
        fixed = np.isin(list(self.scores), sources)
        return {DRAWN: rows[DRAWN] * ~fixed} if fixed.any() else {}

    def following(self, cases: Cases, inputs: Sequence[str]) -> Values:
        for name in (name for name in inputs if name in self.computed_from):
            values = decoded(self.encodings[name], cases.rows["X"][:, self.owner == name])
            rows = cases.rows | self.entries_at(cases, name, values, np.float32)
            cases = Cases(rows, cases.frame.assign(**{name: values.to_numpy()}))
        return cases.rows

    def as_seen(self, cases: Cases) -> pd.DataFrame:
        frame = cases.frame.copy(deep=False)
        for k, name in enumerate(self.scores):
            for own in find_columns(frame, [name] * has_columns(frame, [name]), "input"):
                frame[own] = frame[own].mask(cases.rows[ABSENT][:, k] > 0)
        return frame

    def to(self, cases: Cases, name: str, value: Any) -> Values:
        values = self._repeated(cases, name, value)
        entries = self.entries_at(cases, name, values, np.float32)
        after = Columns(self.encoder, cases.frame).with_values({name: values})
        for term in (term for term in self.group_effects if name in term.grouping):
            entries |= term.regrouped(cases.rows, after, name)
        regressors = (x for term in self.terms for x in term.design_columns)
        warn_if_beyond_knots(after, (x for x in regressors if name in x.columns))
        return entries | self.as_exact(cases.rows, [name])

    def estimable(self, cases: Cases, name: str, values: Sequence[Any]) -> np.ndarray:
        mask = super().estimable(cases, name, values)
        terms = (x for x in self.terms if x.parameter in self.of_the_mean and name in x.columns)
        if not (restrictions := [own for term in terms for own in term.restrictions]):
            return mask
        settings = [self._repeated(cases, name, value) for value in values]
        if not settings:
            x = Columns(self.encoder, cases.frame).numbers(Expression(name))
            settings = [pd.Series(x + _PAST_ROUNDING * self.encoder.quantities[name].scale)]
        for setting in settings:
            after = Columns(self.encoder, cases.frame).with_values({name: setting})
            mask &= ~np.any([own.broken(after) for own in restrictions], axis=0)
        return mask

    def entries_at(self, cases: Cases, name: str, values: pd.Series, dtype: Any = float) -> Values:
        """The entries that change when a column takes these values. `dtype` is that of X."""
        before = Columns(self.encoder, cases.frame)
        after = before.with_values({name: values})
        inputs = {x.text: after.numbers(x) for x in self.inputs.computed if name in x.columns}
        X = cases.rows["X"].astype(dtype)
        for own, cells in ({name: values} | inputs).items():
            if own in self.encodings:
                block = X[:, self.owner == own]
                self.encodings[own].write(Column(own, pd.Series(cells)), block)
                X[:, self.owner == own] = block
        entries = {"X": X}
        for term in self.terms:
            if name in term.columns:
                entries |= term.changed(cases.rows, before, after)
        for role in (role for role in OFFSETS if self.named.get(role) == name):
            unit = next(x.unit for x in self.terms if isinstance(x, Offset) and role in x.roles)
            old, new = (np.asarray(read_offset({role: x.column(name)})) for x in (before, after))
            entries[OFFSET] = entries.get(OFFSET, cases.rows[OFFSET]) + (new - old) / unit
        return entries

    def direction(self, cases: Cases, name: str) -> Values:
        by_differences = name in self.computed_from
        slopes = (self._by_differences if by_differences else self._of_an_input)(cases, name)
        if name not in self.scores:
            return slopes
        score, k = self.scores[name], list(self.scores).index(name)
        if score.error is not None:  # the slope is taken at the true values
            assert isinstance(score.encoding, Scaled)
            slopes[SHIFT] = np.zeros(cases.rows[SHIFT].shape)
            slopes[SHIFT][:, k] = 1 / score.encoding.scale
        absent = cases.rows[ABSENT][:, k] > 0
        return {entry: np.where(absent, np.nan, x.T).T for entry, x in slopes.items()}

    def _repeated(self, cases: Cases, name: str, value: Any) -> pd.Series:
        """A user's value of a column, in each row."""
        values = pd.Series([value])
        if not self.levels_of(name):
            try:
                if score := self.scores.get(name):  # it knows how the table was written
                    values = score.written(score.read(Column(name, values)))
                (number,) = self.numbers(Column(name, values))
            except ValueError:
                number = np.nan
            if np.isnan(number):
                raise ValueError(f"{value!r} is no value of {name!r}. Write it as the table does.")
        return values.repeat(len(cases.frame))

    def _of_an_input(self, cases: Cases, name: str) -> Values:
        X, (column, *indicator) = cases.rows["X"], np.flatnonzero(self.owner == name)
        slopes = np.zeros(X.shape, X.dtype)
        compression = np.exp(-np.maximum(np.abs(X[:, column]) - LINEAR_RANGE, 0))
        slopes[:, column] = self.inputs.per_unit[column] * compression
        slopes[(X[:, indicator] > 0).any(axis=1), column] = np.nan
        return {"X": slopes}

    def _by_differences(self, cases: Cases, name: str) -> Values:
        remedy = "Compare two of its values with contrast, or put it in a net(...) as it is."
        for node in self._comparisons(name):
            raise ValueError(f"{text_of(node)} is a step, so {name!r} has no slope. {remedy}")
        if isinstance(self.encoder.quantities[name], Date):
            raise ValueError(f"{name!r} holds dates. Compare two of them with contrast.")
        x = Columns(self.encoder, cases.frame).numbers(Expression(name))
        spread = np.nanstd(x) or 1.0
        step = _STEP * np.where(x == 0, spread, np.clip(np.abs(x), 1e-6 * spread, spread))
        step = np.maximum(step, 1e4 * np.spacing(np.abs(x)))
        try:
            below, above = (self.entries_at(cases, name, pd.Series(x + s)) for s in (-step, step))
        except ValueError as error:
            raise ValueError(
                f"The formula has no finite slope at some values of {name!r}, as sqrt has none at "
                f"0. {remedy}"
            ) from error
        return {entry: ((above[entry] - below[entry]).T / (2 * step)).T for entry in above}

    def _comparisons(self, name: str) -> list[Any]:
        return [node for x in self.expressions if x.computed for node in x.comparisons(name)]
