"""Rows that repeat an earlier row exactly. They count, unless the user says otherwise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.io.cells import counted
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.runtime.folds import is_replicated


def under_rule(table: Prepared, rule: str, factors: Sequence[Sequence[str]] = ()) -> Prepared:
    """The table without its copies under "drop", with a note on them under "auto", or as it is.

    `factors` are the columns of each grouping factor of a continuous response. If every group of
    one holds only copies, the noise within groups is 0. The posterior is then that of one row for
    each group, so "auto" takes just those.
    """
    if checks.one_of("copies", rule, ("auto", "keep", "drop")) == "keep":
        return table
    if table.weights is not None:
        if rule == "drop":
            raise ValueError('With weights every row counts as given. Leave copies="drop" out.')
        return table
    is_copy = _repeats(table)
    count, kept = int(is_copy.sum()), np.flatnonzero(~is_copy)
    later = (table.columns.frame[list(own)].duplicated().to_numpy() for own in factors)
    if count and rule == "auto" and any(np.array_equal(x, is_copy) for x in later):
        note = "The rows of each group are all equal, so each group counts as one row."
        return replace(table.take(kept), notes=(note, *table.notes), copies=count)
    # Coarse columns repeat whole rows by chance, and then their inputs repeat more often still.
    if not count or (rule == "auto" and is_replicated({"X": table.X, "y": table.y}, "y")):
        return table
    where = f"first at index {table.index[is_copy][:1].tolist()[0]!r}"
    if rule == "auto":
        note = f"Kept {counted(count, 'row')} equal to an earlier row, {where}. "
        note += 'If they were entered twice, use copies="drop".'
        return replace(table, notes=(*table.notes, note))
    if len(kept) < MIN_ROWS:
        raise ValueError(
            f"Without copies there are {counted(len(kept), 'row')}, and a fit needs {MIN_ROWS}. "
            'If they are separate observations, leave copies="drop" out.'
        )
    note = f"Dropped {counted(count, 'row')} equal to an earlier row, {where}."
    return replace(table.take(kept), notes=(note, *table.notes), copies=count)


def _repeats(table: Prepared) -> np.ndarray:
    """Every column counts as it was given, also one that the model does not read."""
    given = [column.values for column in table.columns.given.values()]
    parts = [pd.DataFrame(x) for x in (table.columns.frame, table.response, *given)]
    whole = pd.concat([x.reset_index(drop=True) for x in parts], axis=1, ignore_index=True)
    unhashable = whole.columns[whole.dtypes == np.dtype(object)]  # an unread one may hold lists
    return whole.astype(dict.fromkeys(unhashable, str)).duplicated().to_numpy()
