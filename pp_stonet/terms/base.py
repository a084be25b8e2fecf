"""What a term is."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pp_stonet import registry
from pp_stonet.encoding.design import Regressor
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.estimability import Relations
from pp_stonet.encoding.expressions import Expression
from pp_stonet.model.summand import Summand
from pp_stonet.runtime.rows import Rows, Values
from pp_stonet.saved import saved
from pp_stonet.terms.context import Context
from pp_stonet.terms.labels import Sample, Scale, Variable
from pp_stonet.terms.side import Call, RightSide, columns_of


class Wants(NamedTuple):
    """What a term needs of the table, before any row is read."""

    inputs: Sequence[Expression] = ()  # of nets, which fill missing cells
    regressors: Sequence[Expression] = ()  # needed in every row, unless `missing="model"`
    known: Sequence[Expression] = ()  # needed in every row, and never imputed
    factors: Sequence[str] = ()  # columns whose levels are exactly as spelt


@dataclass(frozen=True, kw_only=True)
class Term(Summand):
    """A subclass is a frozen dataclass. Its fields are its saved form.

    It must give `learn` and `sample`; `encode`, if it reads columns; and `variables`, if it has
    results.
    """

    call: ClassVar[str | None] = None  # its name in a formula, if it is written as a function
    # Whether it is learnt once, after the formulas, from an argument of `ps.Model`.
    after_formulas: ClassVar[bool] = False
    # How it reaches a parameter that follows the mean: by a "copy" with sites of its own, as one
    # "shared" term with `followers`, or not at all.
    following: ClassVar[str | None] = "copy"

    text: str = field(default="", compare=False)  # as a formula writes it
    # What it computes from the table. Contrasts and slopes set the columns that these read.
    expressions: tuple[Expression, ...] = field(default=(), compare=False)

    def __init_subclass__(cls) -> None:
        saved(cls)

    # Parsing and learning

    @classmethod
    def check_call(cls, call: Call) -> None:
        """Raise ValueError, with a reason in lower case, if its arguments are wrong."""
        return

    @classmethod
    def read_call(cls, call: Call) -> Call:
        """The call, once it is checked, with any settings taken out of its arguments."""
        cls.check_call(call)
        return call

    @classmethod
    def wants(cls, side: RightSide) -> Wants:
        return Wants(known=[x for call in side.calls_of(cls.call) for x in call.arguments])

    @classmethod
    @abstractmethod
    def learn(cls, context: Context) -> Sequence[Self]:
        """The terms of this class that one formula has, with their priors and scales."""

    def after_pilot(self, rows: Rows, units: np.ndarray | None, *, progress: bool) -> Self:
        """The term with whatever takes training to learn. `units` number the rows' groups."""
        return self

    # Encoding

    @property
    def columns(self) -> list[str]:
        """The user's columns that `expressions` read."""
        return columns_of(self.expressions)

    def encode(self, columns: Columns) -> Values:
        """Its entries (row, ...) of the model's rows, in double precision."""
        return {}

    def derive(self, rows: Rows) -> Values:
        """Its entries that follow from those of other terms."""
        return {}

    def changed(self, rows: Rows, before: Columns, after: Columns) -> Values:
        """Its entries once one of its `columns` has been set to other values."""
        return self.encode(after)

    @property
    def designs(self) -> Mapping[str, Sequence[Regressor]]:
        """Its entries that are design matrices, with their columns."""
        return {}

    @property
    def design_columns(self) -> list[Regressor]:
        return [regressor for design in self.designs.values() for regressor in design]

    @property
    def restrictions(self) -> Sequence[Relations]:
        """What a row must obey for the data to determine the term's value in it."""
        return ()

    @property
    def grouping(self) -> Sequence[str]:
        """The columns by which its effects vary."""
        return ()

    def decode(self, rows: Rows) -> Values:
        """The user's columns that its entries give back, so that a fit need not keep them."""
        return {}

    # Labelling

    def identified(self, sample: Sample) -> Sample:
        """The draws, with whatever it shares with another term moved to where it is reported."""
        return sample

    def variables(self, sample: Sample) -> dict[str, Variable]:
        """Its results by name, without the parameter's prefix, in the table's units."""
        return {}

    def cautions(
        self, posterior: Mapping[str, Variable], scale: Scale, others: Sequence[Any]
    ) -> list[str]:
        """What the verdict should say of it, beside its parameter's `others` terms."""
        return []

    def lines(self) -> list[str]:
        """What a summary says of it, beyond the formula."""
        return []

    def describe(self) -> str:
        """Its line in a printed model."""
        return self.text

    @property
    def jump_sites(self) -> Sequence[str]:
        """Sites for single values of an input, which slopes and curves set to 0."""
        return ()

    @property
    def nuisance_sites(self) -> Sequence[str]:
        """Sites that an effect curve leaves at the trainer's values."""
        return ()


@cache
def term_classes() -> tuple[Any, ...]:
    """The class of each registered term, in the order in which they are learnt."""
    return tuple(registry.find(f"pp_stonet.terms.{name}", Term) for name in registry.TERMS)


def with_entries(rows: Rows, terms: Sequence[Term], columns: Columns) -> Values:
    """The rows with those terms' entries, in single precision."""
    rows = dict(rows)
    for term in terms:
        for name, entry in term.encode(columns).items():
            rows[name] = entry.astype(np.float32) if entry.dtype.kind == "f" else entry
        rows |= term.derive(rows)
    return rows
