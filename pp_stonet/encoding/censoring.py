"""What a formula's left side says beside the response: censoring, or the number of trials."""

import numpy as np
import pandas as pd

from pp_stonet.encoding.formula_syntax import Node, Syntax, column_name, text_of
from pp_stonet.encoding.formula_values import Reader
from pp_stonet.encoding.target import TargetEncoder, require
from pp_stonet.io import limits
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.levels import match_levels
from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT
from pp_stonet.runtime.rows import CENSORING, TRIALS, UPPER, Values

_STATUS = {"none": EXACT, "left": LEFT, "right": RIGHT, "interval": INTERVAL}


def read_trials(
    syntax: Syntax, reader: Reader, frame: pd.DataFrame, y: np.ndarray | None
) -> Values:
    if (node := syntax.left.get("trials")) is None:
        return {}
    column = _column(reader, frame, node)
    trials = reader.numbers(frame, node)
    whole = (trials >= 1) & (trials % 1 == 0) & (trials <= limits.MAX_COUNT)
    require(column, ~whole, f"Trials must be whole numbers from 1 to {limits.MAX_COUNT:,}.")
    if y is not None:
        require(
            column, y > trials, "That is fewer trials than successes. Write p(successes, trials)."
        )
    return {TRIALS: trials.astype(np.int32)}


def read_censoring(
    syntax: Syntax, reader: Reader, frame: pd.DataFrame, y: np.ndarray, target: TargetEncoder
) -> Values:
    """The rows' entries, given their encoded responses `y`."""
    if "event" in syntax.left:
        column = _column(reader, frame, syntax.left["event"])
        event = match_levels(column, [0, 1])
        remedy = "An event is 1 and a censored time 0. Recode it, or write Surv(time, status == 2)."
        require(column, event < 0, remedy)
        return {CENSORING: np.where(event == 1, EXACT, RIGHT).astype(np.int32)}
    if "status" not in syntax.left:
        return {}
    column = _column(reader, frame, syntax.left["status"])
    codes = match_levels(column, list(_STATUS))
    require(column, codes < 0, f"The status must be one of {listing(list(_STATUS))}.")
    side = np.array(list(_STATUS.values()), np.int32)[codes]
    within = side == INTERVAL
    if "upper" not in syntax.left:
        require(column, within, "An interval needs its upper end: censored(lower, upper, status).")
        return {CENSORING: side}
    ends, upper = _column(reader, frame, syntax.left["upper"]), y.copy()
    numbers = reader.for_rows(None).numbers(frame[within], syntax.left["upper"])
    upper[within] = (numbers - target.centre) / target.scale
    valid = (upper > y) & ((upper < 1) | (target.support != "unit"))
    require(ends, within & ~valid, "An interval must end above its start, within the support.")
    return {CENSORING: side, UPPER: upper}


def censoring_notes(entries: Values) -> list[str]:
    counts = {name: int(np.sum(entries.get(CENSORING) == side)) for name, side in _STATUS.items()}
    found = [f"{count:,} {name}" for name, count in counts.items() if count and name != "none"]
    return [f"Censored rows: {', '.join(found)}."] if found else []


def _column(reader: Reader, frame: pd.DataFrame, node: Node) -> Column:
    if (name := column_name(node)) is not None:
        return reader.column(frame, name)
    return Column(
        text_of(node), pd.Series(reader.numbers(frame, node), frame.index), reader.positions
    )
