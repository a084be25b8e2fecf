"""What a formula's left side says beside the response: censoring, or the number of trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.target import TargetEncoder, require
from pp_stonet.io import limits
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.levels import match_levels
from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT
from pp_stonet.runtime.rows import CENSORING, TRIALS, UPPER, Values
from pp_stonet.saved import saved

_STATUS = {"none": EXACT, "left": LEFT, "right": RIGHT, "interval": INTERVAL}


@saved
class LeftSide(NamedTuple):
    """Its parts by their roles. A target that comes with no formula has none."""

    response: Expression | None = None
    event: Expression | None = None
    status: Expression | None = None
    upper: Expression | None = None
    trials: Expression | None = None

    @property
    def columns(self) -> list[str]:
        return [name for part in self if part for name in part.columns]

    @property
    def censored(self) -> bool:
        return bool(self.event or self.status)

    def computed_response(self, columns: Columns) -> dict[str, np.ndarray]:
        """A response such as log(y), by its text. The target's encoder reads a plain column."""
        if self.response is None or not self.response.computed:
            return {}
        return {self.response.text: columns.numbers(self.response)}

    def entries(self, columns: Columns, target: TargetEncoder, y: np.ndarray | None) -> Values:
        """The rows' entries, given their encoded responses if those are known."""
        found = {TRIALS: _trials(columns, self.trials, y)} if self.trials else {}
        if y is not None and self.event:
            found[CENSORING] = _events(columns, self.event)
        if y is not None and self.status:
            found[CENSORING] = _sides(columns, self.status, intervals=bool(self.upper))
            if self.upper:
                within = found[CENSORING] == INTERVAL
                found[UPPER] = _upper_ends(columns, self.upper, within, target, y)
        return found


def censoring_notes(entries: Values) -> list[str]:
    counts = {name: int(np.sum(entries.get(CENSORING) == side)) for name, side in _STATUS.items()}
    found = [f"{count:,} {name}" for name, count in counts.items() if count and name != "none"]
    return [f"Censored rows: {', '.join(found)}."] if found else []


def require_both_sides(entries: Values) -> None:
    if set(np.unique(entries.get(CENSORING, ()))) in ({LEFT}, {RIGHT}):
        raise ValueError(
            "Every row is censored on the same side, so the data cannot place the response. "
            "Check that the column marks events with 1."
        )


def _trials(columns: Columns, expression: Expression, y: np.ndarray | None) -> np.ndarray:
    column, trials = _column(columns, expression), columns.numbers(expression)
    whole = (trials >= 1) & (trials % 1 == 0) & (trials <= limits.MAX_TRIALS)
    require(column, ~whole, f"Trials must be whole numbers from 1 to {limits.MAX_TRIALS:,}.")
    if y is not None:
        remedy = "That is fewer trials than successes. Write p(successes, trials)."
        require(column, y > trials, remedy)
    return trials.astype(np.int32)


def _events(columns: Columns, expression: Expression) -> np.ndarray:
    column = _column(columns, expression)
    event = match_levels(column, [0, 1])
    remedy = "An event is 1 and a censored time 0. Recode it, or write Surv(time, status == 2)."
    require(column, event < 0, remedy)
    return np.where(event == 1, EXACT, RIGHT).astype(np.int32)


def _sides(columns: Columns, expression: Expression, *, intervals: bool) -> np.ndarray:
    column = _column(columns, expression)
    codes = match_levels(column, list(_STATUS))
    require(column, codes < 0, f"The status must be one of {listing(list(_STATUS))}.")
    sides = np.array(list(_STATUS.values()), np.int32)[codes]
    if not intervals:
        remedy = "An interval needs its upper end: censored(lower, upper, status)."
        require(column, sides == INTERVAL, remedy)
    return sides


def _upper_ends(
    columns: Columns,
    expression: Expression,
    within: np.ndarray,
    target: TargetEncoder,
    y: np.ndarray,
) -> np.ndarray:
    """Only the rows `within` an interval are read."""
    upper = y.copy()
    numbers = Columns(columns.encoder, columns.frame[within]).numbers(expression)
    upper[within] = (numbers - target.centre) / target.scale
    valid = (upper > y) & ((upper < 1) | (target.support != "unit"))
    remedy = "An interval must end above its start, within the support."
    require(_column(columns, expression), within & ~valid, remedy)
    return upper


def _column(columns: Columns, expression: Expression) -> Column:
    if not expression.computed:
        return columns.column(expression.text)
    values = pd.Series(columns.numbers(expression), columns.frame.index)
    return Column(expression.text, values, columns.positions)
