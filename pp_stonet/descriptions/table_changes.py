"""Changes of an input of a table, or of a column that a formula reads."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.descriptions.changes import Cases, Changes
from pp_stonet.encoding.decoding import decoded
from pp_stonet.encoding.design import Regressor, design_matrix
from pp_stonet.encoding.encodings import Levels, Scaled
from pp_stonet.encoding.formula_syntax import columns_in, text_of
from pp_stonet.encoding.formula_values import comparisons_in
from pp_stonet.encoding.scaling import LINEAR_RANGE
from pp_stonet.io.cells import Column
from pp_stonet.io.frames import find_columns, has_columns, is_bare
from pp_stonet.runtime.rows import (
    ABSENT,
    DESIGN,
    DRAWN,
    GROUP,
    OFFSET,
    PARTS,
    SHIFT,
    Rows,
    Values,
    count_rows,
)

if TYPE_CHECKING:
    from pp_stonet.descriptions.formula import FormulaDescription
    from pp_stonet.descriptions.table import TableDescription

_STEP = 1e-5  # of a value's size or of its column's spread, in double precision


class Readers(NamedTuple):
    """What reads one of the user's columns."""

    columns: np.ndarray  # a mask of the encoded inputs
    alone: np.ndarray  # and of those that read no other column
    regressors: np.ndarray  # a mask of a formula's design
    has_coefficient: bool  # whether a regressor reads it alone


class TableChanges(Changes):
    def __init__(self, description: "TableDescription") -> None:
        self.description, self.inputs = description, description.inputs
        self.grouping = frozenset(name for own in description.varying for name in own.factor)
        self.weights = description.named.get("weights")
        self.encodings = dict(zip(self.inputs.names, self.inputs.encodings, strict=True))
        self.owner = np.array(self.inputs.names, object)[list(self.inputs.owner)]
        scores = description.uncertain.scores if description.uncertain else ()
        self.scores = {score.name: score for score in scores}

    @property
    def names(self) -> list[str]:
        return list(self.inputs.names)

    def readers(self, name: str) -> Readers:
        return Readers(self.owner == name, self.owner == name, np.zeros(0, bool), False)

    def sources(self, input: str) -> list[str]:
        """The columns that an input of a net is made from."""
        return [input]

    def columns_reading(self, name: str) -> dict[str, np.ndarray]:
        """By entry of the rows: its columns that are functions of this one of the user's alone."""
        return {"X": np.flatnonzero(self.readers(name).alone)}

    def as_exact(self, rows: Rows, inputs: Sequence[str]) -> Values:
        own = np.isin(list(self.scores), [x for name in inputs for x in self.sources(name)])
        return {DRAWN: rows[DRAWN] * ~own} if own.any() else {}

    def as_seen(self, cases: Cases) -> pd.DataFrame:
        frame = cases.frame.copy(deep=False)
        for k, name in enumerate(self.scores):
            for own in find_columns(frame, [name] * has_columns(frame, [name]), "input"):
                frame[own] = frame[own].mask(cases.rows[ABSENT][:, k] > 0)
        return frame

    def levels_of(self, name: str) -> Sequence[Any]:
        encoding = self.encodings.get(name)
        return encoding.levels if isinstance(encoding, Levels) else ()

    def numbers(self, column: Column) -> np.ndarray:
        encoding = self.encodings[column.name]
        assert isinstance(encoding, Scaled)
        return encoding.read(column)

    def shrinks(self, name: str) -> bool:
        readers, treatment = self.readers(name), self.description.treatment
        free = readers.has_coefficient or (treatment is not None and treatment.name == name)
        return bool(readers.columns.any()) and not free

    def columns(self, rows: Rows, kept: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
        found = {name: kept[name] for name in kept.columns}
        for name in names:
            if name in self.encodings and name not in found:
                found[name] = decoded(self.encodings[name], rows["X"][:, self.owner == name])
            elif name in self.grouping and name not in found:
                labels = self.description.varying[0].labels
                found[name] = pd.Series(pd.Categorical.from_codes(rows[GROUP][:, 0], labels))
        return pd.DataFrame(found, range(count_rows(rows)))

    def with_column(self, new: Any, name: str, value: Any) -> Any:
        frame = self.description.read(new)
        has = value is None or is_bare(frame) or has_columns(frame, [name])
        return frame if has else frame.assign(**{name: value})

    def frame_of(self, new: Any, rows: Rows) -> pd.DataFrame:
        return self.description.filled(new)[0]

    def to(self, cases: Cases, name: str, value: Any) -> Values:
        values, score = pd.Series([value]), self.scores.get(name)
        if not self.levels_of(name):
            try:
                if score:  # it knows how the table was written
                    values = score.written(score.read(Column(name, values)))
                (number,) = self.numbers(Column(name, values))
            except ValueError:
                number = np.nan
            if np.isnan(number):
                raise ValueError(f"{value!r} is no value of {name!r}. Write it as the table does.")
        values = values.repeat(len(cases.frame))
        return self.entries_at(cases, name, values) | self.as_exact(cases.rows, [name])

    def direction(self, cases: Cases, name: str) -> Values:
        if name not in self.scores:
            return self._direction(cases, name)
        score, k = self.scores[name], list(self.scores).index(name)
        found = self._direction(cases, name)
        if score.error is not None:  # the slope is taken at the true values
            assert isinstance(score.encoding, Scaled)
            found[SHIFT] = np.zeros(cases.rows[SHIFT].shape)
            found[SHIFT][:, k] = 1 / score.encoding.scale
        absent = cases.rows[ABSENT][:, k] > 0
        return {entry: np.where(absent, np.nan, x.T).T for entry, x in found.items()}

    def _direction(self, cases: Cases, name: str) -> Values:
        X, (column, *indicator) = cases.rows["X"], np.flatnonzero(self.owner == name)
        slopes = np.zeros(X.shape, X.dtype)
        compression = np.exp(-np.maximum(np.abs(X[:, column]) - LINEAR_RANGE, 0))
        slopes[:, column] = self.inputs.per_unit[column] * compression
        slopes[(X[:, indicator] > 0).any(axis=1), column] = np.nan
        return {"X": slopes}

    def entries_at(self, cases: Cases, name: str, values: pd.Series) -> Values:
        return {"X": self._encoded(cases.rows["X"].copy(), {name: values})}

    def _encoded(self, X: np.ndarray, columns: dict[str, pd.Series]) -> np.ndarray:
        for name in columns.keys() & self.encodings.keys():
            own = X[:, self.owner == name]
            self.encodings[name].write(Column(name, columns[name]), own)
            X[:, self.owner == name] = own
        return X


class FormulaChanges(TableChanges):
    def __init__(self, description: "FormulaDescription") -> None:
        super().__init__(description)
        self.syntax, self.reader = description.syntax, description.reader
        self.computed = description.computed_inputs
        self.designs = description.designs | {PARTS: description.parts}

    @property
    def names(self) -> list[str]:
        found = [column for name in self.inputs.names for column in self.sources(name)]
        found += [x for own in self.designs.values() for k in own for x in sorted(self._read(k))]
        found += [name for node in self.syntax.offsets for name in columns_in(node)]
        return list(dict.fromkeys(found))

    def sources(self, input: str) -> list[str]:
        return columns_in(self.computed[input]) if input in self.computed else [input]

    def columns_reading(self, name: str) -> dict[str, np.ndarray]:
        parts = (part for own in self.designs.values() for k in own for part, _ in k.parts)
        read = {x: self.syntax.columns_of([x]) for x in parts}
        read |= {x: set(self.sources(x)) for x in self.computed}
        for text in (text for text, own in read.items() if name in own and len(own) > 1):
            raise ValueError(
                f"{text} computes with several columns, and the true values of {name!r} are "
                "unknown. Write a product as a:b, or add the result to the table as a column."
            )
        found = super().columns_reading(name)
        for entry, own in self.designs.items():
            if reading := [len(x.parts) == 1 and name in self._read(x) for x in own]:
                found[entry] = np.flatnonzero(reading)
        return found

    def readers(self, name: str) -> Readers:
        inputs = [set(self.sources(own)) for own in self.owner]
        regressors = [self._read(own) for own in self.designs[DESIGN]]
        masks = [name in x for x in inputs], [x == {name} for x in inputs]
        reading = np.array([name in x for x in regressors], bool)
        return Readers(np.array(masks[0], bool), np.array(masks[1]), reading, {name} in regressors)

    def levels_of(self, name: str) -> Sequence[Any]:
        parts = (x for own in self.designs.values() for k in own for x in k.parts)
        factors = (part for part, level in parts if level >= 0)
        own = (self.reader.levels[x] for x in factors if self.syntax.columns_of([x]) == {name})
        compared = (self.reader.levels.get(text_of(x), ()) for x in self._comparisons(name))
        return next(filter(None, chain(own, [super().levels_of(name)], compared)), ())

    def numbers(self, column: Column) -> np.ndarray:
        if column.name in self.encodings:
            return super().numbers(column)
        frame = column.values.to_frame(column.name)
        return self.reader.numbers(frame, self.syntax.node(column.name))

    def _direction(self, cases: Cases, name: str) -> Values:
        read = [*map(columns_in, self.computed.values()), *map(self._read, self.designs[DESIGN])]
        if name not in self.syntax.columns_outside_nets.union(*read):
            return super()._direction(cases, name)
        remedy = "Compare two of its values with contrast, or put it in a net(...) as it is."
        for node in self._comparisons(name):
            raise ValueError(f"{text_of(node)} is a step, so {name!r} has no slope. {remedy}")
        if name in self.reader.day_first:
            raise ValueError(f"{name!r} holds dates. Compare two of them with contrast.")
        given = cases.frame[find_columns(cases.frame, [name], "input")[0]]
        x = self.numbers(Column(name, given))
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
        found = (x for call in self.syntax.calls.values() for x in comparisons_in(call))
        return [node for node in found if name in columns_in(node)]

    def _read(self, regressor: Regressor) -> set[str]:
        return self.syntax.columns_of(part for part, _ in regressor.parts)

    def entries_at(self, cases: Cases, name: str, values: pd.Series) -> Values:
        syntax, reader, rows = self.syntax, self.reader, cases.rows
        frame = cases.frame.assign(**{name: values.set_axis(cases.frame.index)})
        computed = {
            text: pd.Series(reader.numbers(frame, node))
            for text, node in self.computed.items()
            if name in columns_in(node)
        }
        found = {"X": self._encoded(rows["X"].astype(float), {name: values} | computed)}
        for entry, regressors in self.designs.items():
            if reading := [k for k, own in enumerate(regressors) if name in self._read(own)]:
                found[entry], changed = rows[entry].astype(float), [regressors[k] for k in reading]
                found[entry][:, reading] = design_matrix(syntax, reader, frame, changed)
        for node in (node for node in syntax.offsets if name in columns_in(node)):
            shift = reader.numbers(frame, node) - reader.numbers(cases.frame, node)
            before = found.get(OFFSET, rows[OFFSET].astype(float))
            found[OFFSET] = before + self.description.target.encode_offset(shift)
        return found
