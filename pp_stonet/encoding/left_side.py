"""What a formula's left side says beside the response: censoring, trials, errors and so on."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.censoring import Bounds, as_bounds, entered, read_ends
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.target import TargetEncoder, require
from pp_stonet.io import limits
from pp_stonet.io.cells import Column, counted, listing
from pp_stonet.io.frames import as_series, find_columns, has_columns
from pp_stonet.io.levels import MISSING, UNSEEN, match_levels
from pp_stonet.io.numerals import read_numbers
from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT, UNBOUNDED
from pp_stonet.runtime.rows import CENSORING, ENTRY, ERROR, TRIALS, UPPER, Values
from pp_stonet.saved import saved

_STATUS = {"none": EXACT, "left": LEFT, "right": RIGHT, "interval": INTERVAL}
_EVENT, _EVENT_FROM_1 = {0: RIGHT, 1: EXACT}, {1: RIGHT, 2: EXACT}
_IF_EVENT = (
    "An event is 1 and a censored time 0, or else 2 and 1 in every row. Recode it, or name the "
    "event's code as in Surv(time, status == 2)."
)
_IF_FROM_1 = "This fit read 2 as an event and 1 as a censored time. Use those codes."


class Evidence(NamedTuple):
    """What the rows of a whole table hold of a response, beyond its column."""

    bounds: Bounds | None = None
    trials: np.ndarray | None = None
    empty: np.ndarray | None = None  # the rows whose likelihood is 1 whatever the parameters
    errors: np.ndarray | None = None

    def with_limits(self, response: Column) -> Column:
        """The response's column, with the limits of the rows that have theirs in the upper one."""
        if self.bounds is None or not (left := self.bounds.sides == LEFT).any():
            return response
        cells = response.values.astype(float if response.is_numeric else object)
        return Column(response.name, cells.mask(left, self.bounds.values), response.rows)

    def outcomes(self, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(row, outcome): some rows' responses `y`, and their status or share of successes."""
        others = [] if self.bounds is None else [self.bounds.sides[rows]]
        others += [] if self.trials is None else [y / np.maximum(self.trials[rows], 1)]
        return np.column_stack([y, *others])

    def informative(self, rows: np.ndarray, notes: list[str]) -> np.ndarray:
        """Those of the rows that are not empty. It adds to the `notes`."""
        if self.empty is None or not (lost := int(self.empty[rows].sum())):
            return rows
        why = "with no trials" if self.bounds is None else "whose censoring allows any value"
        notes.append(f"Dropped {counted(lost, 'row')} {why}, which cannot change the fit.")
        return rows[~self.empty[rows]]


@saved
class LeftSide(NamedTuple):
    """Its parts by their roles. A target that comes with no formula has none."""

    response: Expression | None = None
    event: Expression | None = None
    status: Expression | None = None
    upper: Expression | None = None
    trials: Expression | None = None
    entry: Expression | None = None
    error: Expression | None = None
    from_one: Expression | None = None  # the event again, if its codes are 1 and 2

    @property
    def columns(self) -> list[str]:
        return [name for part in self if part for name in part.columns]

    @property
    def censored(self) -> bool:
        return bool(self.event or self.status)

    @property
    def needed(self) -> list[Expression]:
        """The parts beside the response that no training row may lack."""
        return [x for x in (self.event, self.status, self.trials, self.entry, self.error) if x]

    def with_codes(self, columns: Columns) -> Self:
        """As in R, events are coded 2 and censored times 1 if both occur, and nothing else does."""
        if not self.event:
            return self
        codes = set(match_levels(_column(columns, self.event), [0, 1, 2]))
        return self._replace(from_one=self.event) if codes - {MISSING} == {1, 2} else self

    def notes(self, entries: Values, target: TargetEncoder) -> list[str]:
        """On the training rows."""
        counts = {name: int(np.sum(entries.get(CENSORING) == x)) for name, x in _STATUS.items()}
        found = [f"{count:,} {name}" for name, count in counts.items() if count and name != "none"]
        notes = [f"Censored rows: {', '.join(found)}."] if found else []
        if self.from_one:
            notes.append(f"Read 2 in {self.from_one.text!r} as an event, and 1 as a censored time.")
        if ENTRY in entries and entries[ENTRY].min() > -target.centre / target.scale:
            first = target.centre + target.scale * float(entries[ENTRY].min())
            notes.append(
                f"No row is at risk before {first:.4g}. Survival and restricted means are of "
                "those who reach that time. Other predictions count from 0, by the family's form."
            )
        return notes

    def computed_response(self, columns: Columns) -> dict[str, np.ndarray]:
        """A response such as log(y), by its text. The target's encoder reads a plain column."""
        if self.response is None or not self.response.computed:
            return {}
        if self.censored:
            return {self.response.text: self._lower(columns).values.to_numpy()}
        return {self.response.text: columns.numbers(self.response)}

    def evidence(self, columns: Columns, support: str | None) -> Evidence:
        if self.censored:
            bounds = self._bounds(columns, self._lower(columns), support or "real")
            return Evidence(bounds=bounds, empty=bounds.sides == UNBOUNDED)
        if self.error:
            return Evidence(errors=columns.numbers(self.error))
        if not (self.trials and self.response):
            return Evidence()
        trials = columns.numbers(self.trials)
        empty = trials == 0
        if empty.any():  # successes without trials are left for `entries` to refuse
            empty &= np.nan_to_num(columns.numbers(self.response)) == 0
        return Evidence(trials=trials, empty=empty)

    def observed(self, columns: Columns, target: TargetEncoder, given: Any = None) -> Values:
        """The entries of rows with responses: those `given`, or else the rows' own."""
        if self.censored:
            return self._censored_entries(columns, target, given)
        if given is None:
            frame = columns.with_values(self.computed_response(columns)).frame
            given = frame[find_columns(frame, [part.name for part in target.each], "target")]
        y = target.transform(given)
        _check_length(y, columns)
        return {"y": y} | self.entries(columns, target, y)

    def entries(self, columns: Columns, target: TargetEncoder, y: Any = None) -> Values:
        """The entries that rows need even without their responses."""
        if self.error:
            errors = _errors(columns, self.error, optional=y is None)
            return {ERROR: (errors / target.scale).astype(np.float32)}
        return {TRIALS: _trials(columns, self.trials, y)} if self.trials else {}

    def _lower(self, columns: Columns) -> Column:
        assert self.response
        return read_ends(columns, self.response, np.ones(len(columns), bool))

    def _bounds(self, columns: Columns, lower: Column, support: str) -> Bounds:
        """A row that lacks its status has the side MISSING."""
        lacking = lower.values.isna().to_numpy()
        sides = self._sides(columns, optional=lacking)
        upper = Column("", pd.Series(np.full(len(columns), np.nan)))
        if self.upper:
            upper = read_ends(columns, self.upper, lacking | np.isin(sides, (LEFT, INTERVAL)))
        if (only_upper := lacking & upper.values.notna().to_numpy()).any():
            self._sides(columns, optional=lacking & ~only_upper)
        bounds = as_bounds(lower, upper, sides, support)
        return (
            entered(bounds, _numbers(columns, self.entry), lower, support) if self.entry else bounds
        )

    def _sides(self, columns: Columns, optional: np.ndarray) -> np.ndarray:
        """The rows for which a status is `optional` may hold anything in its place."""
        column = _column(columns, self._side)
        known: Mapping[Any, int] = _STATUS
        remedy = f"The status must be one of {listing(list(_STATUS))}."
        if self.event:
            known, remedy = (_EVENT_FROM_1, _IF_FROM_1) if self.from_one else (_EVENT, _IF_EVENT)
        codes = match_levels(column, list(known))
        require(column, (codes == UNSEEN) & ~optional, remedy)
        sides = np.where(codes < 0, MISSING, np.array(list(known.values()))[codes.clip(0)])
        if not self.upper:
            remedy = "An interval needs its upper end: censored(lower, upper, status)."
            require(column, sides == INTERVAL, remedy)
        return sides

    @property
    def _side(self) -> Expression:
        expression = self.event or self.status
        assert expression
        return expression

    def _censored_entries(self, columns: Columns, target: TargetEncoder, given: Any) -> Values:
        if given is None:
            lower = self._lower(columns)
        else:
            numbers = read_numbers(Column(target.name, as_series(given, "target")), target.unit)
            _check_length(numbers, columns)
            lower = Column(target.name, pd.Series(numbers))
        values, sides, upper, entry = self._bounds(columns, lower, target.support)
        columns.require(self._side, sides == MISSING, "the likelihood")
        # The value of a row with no bounds is never used, but must lie in the support.
        anywhere, index = target.centre + target.scale / 2, lower.values.index
        y, ends = (
            target.transform(pd.Series(np.where(sides == UNBOUNDED, anywhere, x), index))
            for x in (values, upper)
        )
        # Single precision may not tell an interval's ends apart.
        sides = np.where((sides == INTERVAL) & (ends == y), EXACT, sides)
        found = {"y": y, CENSORING: sides} | ({UPPER: ends} if self.upper else {})
        if self.entry and entry is not None:
            columns.require(self.entry, np.isnan(entry), "the likelihood")
            found[ENTRY] = ((entry - target.centre) / target.scale).astype(np.float32)
        return found


def _check_length(y: np.ndarray, columns: Columns) -> None:
    if len(y) != len(columns):
        raise ValueError(f"y has {len(y)} values for {len(columns)} rows.")


def _trials(columns: Columns, expression: Expression, y: np.ndarray | None) -> np.ndarray:
    column, trials = _column(columns, expression), columns.numbers(expression)
    whole = (trials >= 0) & (trials % 1 == 0) & (trials <= limits.MAX_TRIALS)
    remedy = f"Trials must be whole numbers up to {limits.MAX_TRIALS:,}. Split a larger row."
    require(column, ~whole, remedy)
    if y is not None:
        remedy = "That is fewer trials than successes. Write p(successes, trials)."
        require(column, y > trials, remedy)
    return trials.astype(np.int32)


def _errors(columns: Columns, expression: Expression, *, optional: bool) -> np.ndarray:
    """If they are `optional`, rows may have errors of 0, or lack the column."""
    if optional and not has_columns(columns.frame, expression.columns):
        warnings.warn(
            f"The rows have no {expression.text!r}, so intervals are of the true values. For those "
            "of new estimates, add their standard errors.",
            stacklevel=2,
        )
        return np.zeros(len(columns))
    errors = columns.numbers(expression)
    remedy = "A standard error must be above 0. For a variance v, write se(y, sqrt(v))."
    require(_column(columns, expression), ~(errors >= 0 if optional else errors > 0), remedy)
    return errors


def _column(columns: Columns, expression: Expression) -> Column:
    return _numbers(columns, expression) if expression.computed else columns.column(expression.text)


def _numbers(columns: Columns, expression: Expression) -> Column:
    values = pd.Series(columns.numbers(expression), columns.frame.index)
    return Column(expression.text, values, columns.positions)
