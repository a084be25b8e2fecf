"""What the checks read: arrays that the fit already has, for up to 5,000 observations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from pp_stonet.io.cells import Column
from pp_stonet.io.levels import match_levels
from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.results.checks.finding import Series, plain
from pp_stonet.results.checks.inputs import Input
from pp_stonet.runtime.folds import equal_rows, is_replicated
from pp_stonet.runtime.rows import ABSENT, DESIGN, Values, evenly, take, without_weights
from pp_stonet.spec.fitted_model import FittedModel
from pp_stonet.spec.outline import Outline

LEAST_DRAWS = 100
# Of draws and rows together, which gives a posterior variance to within 6% or better.
_MOST_PAIRS, _FEW_DRAWS = 2_500_000, 500
_MOST_INPUTS = 100


@dataclass(frozen=True, eq=False)
class Evidence:
    fitted: FittedModel
    numbers: np.ndarray  # of the training rows, each as often as its weight says
    found: Pointwise  # at those rows
    # (draw, row), which leave each row out. None where importance sampling cannot.
    weights: np.ndarray | None
    held_out: bool = False  # whether the draws never saw the rows
    _inputs: dict[str, Input] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Values:
        return take(without_weights(self.fitted.rows), self.numbers)

    @property
    def y(self) -> np.ndarray:
        return self.rows[self.fitted.program.target]

    @property
    def is_usable(self) -> bool:
        enough = self.held_out or len(self.found.mean) >= LEAST_DRAWS
        return enough and not np.isnan(self.found.log_likelihood).any()

    @cached_property
    def outline(self) -> Outline | None:
        """The model's formulas, if their terms can be tested. That takes the exact posterior."""
        tempered = self.fitted.record.settings.get("temperature", 1.0) != 1
        return None if tempered or self.y.ndim > 1 else self.fitted.description.outline

    @cached_property
    def thinned(self) -> Pointwise:
        kept = evenly(len(self.found.mean), max(_MOST_PAIRS // len(self.y), _FEW_DRAWS))
        return jax.tree.map(lambda x: x[kept], self.found)

    @cached_property
    def repeats(self) -> np.ndarray:
        """For each row, how many are the same observation over again.

        Weights and copies repeat a residual, and are no new evidence of a misfit. In a table of
        frequencies they are: it has a line for each discrete response at the same inputs.
        """
        discrete = self.found.cdf is None
        if discrete and is_replicated(self.rows, self.fitted.program.target):
            return np.ones(len(self.y))
        same = (
            np.unique(self.numbers, return_inverse=True)[1] if discrete else equal_rows(self.rows)
        )
        return np.bincount(same)[same].astype(float)

    @property
    def effective_rows(self) -> float:
        return len(self.y) / float(self.repeats.mean())

    def expected(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values` (draw, row, ...) with each row left out."""
        assert self.weights is not None
        return np.einsum("dr,dr...->r...", self.weights, values)

    def binned(
        self,
        values: np.ndarray,
        variance: np.ndarray,
        codes: np.ndarray,
        x: list[Any],
        label: str = "",
    ) -> Series:
        """The means of the rows' `values` in the bins `codes`, which lie at `x`. Bin -1 is none."""
        inside = codes >= 0
        count, total, squares = (
            np.bincount(codes[inside], each[inside], len(x))
            for each in (inside, values, variance * self.repeats)
        )
        full = np.flatnonzero(count)
        y, error = (plain(own[full] / count[full]) for own in (total, np.sqrt(squares)))
        return Series(label=label, x=[x[k] for k in full], y=y, error=error)

    def known(self, *, design: bool) -> np.ndarray:
        """(row, column): a constant, which cells are missing, and any of the mean's `design`."""
        entries = (ABSENT, DESIGN) if design else (ABSENT,)
        return np.column_stack(
            [np.ones(len(self.y)), *(self.rows[x] for x in entries if x in self.rows)]
        )

    def inputs(self, names: Sequence[str]) -> list[Input]:
        """The first hundred of those columns, less any that do not vary."""
        names, changes = names[:_MOST_INPUTS], self.fitted.changes
        if lacking := [name for name in names if name not in self._inputs]:
            frame = changes.as_seen(self.fitted.training_cases(lacking, self.numbers))
            self._inputs.update({x: self._read(x, frame[x]) for x in lacking if x in frame})
        found = (self._inputs[name] for name in names if name in self._inputs)
        return [own for own in found if len(own.distinct) > 1]

    def _read(self, name: str, cells: pd.Series) -> Input:
        changes, cells = self.fitted.changes, cells.reset_index(drop=True)
        if levels := changes.levels_of(name):
            codes = match_levels(Column(name, cells), levels)
            return Input(name, np.where(codes < 0, np.nan, codes), tuple(map(str, levels)))
        axis = changes.on_axis(name, cells)
        if isinstance(axis, pd.DatetimeIndex):  # in years, for the figure's axis
            axis = 1970 + (axis.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=365.2425)
        return Input(name, axis.to_numpy(float, na_value=np.nan))
