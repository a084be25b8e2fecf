"""offset(x), `offset=` and `exposure=`: a known part of each row's linear predictor."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.roles import OFFSETS, read_offset
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.runtime.rows import OFFSET, Rows, Values
from pp_stonet.terms.base import Term
from pp_stonet.terms.context import Context
from pp_stonet.terms.side import Call, RightSide


@dataclass(frozen=True, kw_only=True)
class Offset(Term):
    """The sum of a formula's offsets, and of the arguments that came beside it."""

    call, linear, standardised, following = "offset", False, False, None

    entry: str = OFFSET
    roles: tuple[str, ...] = field(default=(), compare=False)  # those arguments
    unit: float = field(default=1.0, compare=False)  # of the predictor

    @classmethod
    def check_call(cls, call: Call) -> None:
        if len(call.arguments) != 1:
            raise ValueError("offset(...) takes one argument")

    @classmethod
    def written_in(cls, side: RightSide) -> tuple[Expression, ...]:
        return tuple(call.arguments[0] for call in side.calls_of(cls.call))

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        of_mean = not context.scale.prefix
        roles = tuple(role for role in OFFSETS if of_mean and role in context.columns.given)
        texts = [call.text for call in context.side.calls_of(cls.call)]
        texts += [f"{role}={context.columns.given[role].name!r}" for role in roles]
        term = cls(
            text=" + ".join(texts),
            expressions=cls.written_in(context.side),
            entry=context.entry(OFFSET),
            roles=roles,
            unit=context.table.target.offset_unit if of_mean else 1.0,
        )
        return [term] * bool(texts)

    def encode(self, columns: Columns) -> Values:
        """An `offset=` beside new rows stands in for the mean's formula's."""
        given = columns.given if self.entry == OFFSET else {}
        total = 0.0 if "offset" in given else self._computed(columns)
        if (beside := read_offset(given)) is not None:
            total = total + beside
        return {self.entry: total / self.unit}

    def changed(self, rows: Rows, before: Columns, after: Columns) -> Values:
        shift = (self._computed(after) - self._computed(before)) / self.unit
        return {self.entry: rows[self.entry] + shift}

    def sample(self, slot: Slot) -> AtRows:
        return lambda rows: rows[self.entry]

    def describe(self) -> str:
        return f"{self.text}: known"

    def _computed(self, columns: Columns) -> np.ndarray:
        total = np.zeros(len(columns))
        for expression in self.expressions:
            total += columns.numbers(expression)
            columns.require(expression, np.isnan(total), "an offset")
        return total
