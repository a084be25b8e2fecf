"""Rows that repeat an earlier row exactly, and whether chance explains them.

A copy looks like a replicate with no error, which pulls a flexible model into memorising it. But
equal rows are real data where the inputs are coarse, or where replicates are read coarsely. So
copies go only from rows whose inputs make one unlikely, and only if there are far more of them than
replicates would give. No row's own target decides whether its copies go: that would bias the fit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pandas.util import hash_array

from pp_stonet import checks
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.io.cells import counted
from pp_stonet.io.limits import MIN_ROWS

_RARE = 0.01  # expected copies
# Rare rows lose their copies if there are more of those than a few, plus this many times chance.
_FEW, _MARGIN = 3, 10
_UNSEEN = 3  # a count of 0 is no surprise if its expectation is below this
_FINE_GAPS = 0.1  # this quantile of the gaps between a target's values is its resolution
_OVERRIDE = 'If they are separate observations, use copies="keep"'


def without_copies(table: Prepared, rule: str, others: Sequence[str] = ()) -> Prepared:
    """The table under the rule "auto", "keep" or "drop", with a note if it lost rows.

    `others` are the columns that the model reads beside the nets' inputs.
    """
    if checks.one_of("copies", rule, ("auto", "keep", "drop")) == "keep":
        return table
    if table.weights is not None:
        if rule == "drop":
            raise ValueError('With weights every row counts as given. Leave copies="drop" out.')
        return table
    owner = np.array(table.inputs.owner)
    columns = [table.X[:, owner == i] for i in range(len(table.inputs.names))]
    beside = *map(table.columns.column, others), *table.columns.given.values()
    columns += [*(column.distinct[0] for column in beside), table.y]
    dropped = copied_rows(columns, rule == "auto")
    if not dropped.any():
        return table
    kept, count = np.flatnonzero(~dropped), int(dropped.sum())
    if len(kept) < MIN_ROWS:
        raise ValueError(
            f"Without copies there are {counted(len(kept), 'row')}, and a fit needs {MIN_ROWS}. "
            f"{_OVERRIDE}."
        )
    note = f"Dropped {counted(count, 'row')} that repeat an earlier row exactly, first at index "
    note += repr(table.index[dropped][:1].tolist()[0])
    if rule == "auto":
        note += f", as chance cannot explain so many. {_OVERRIDE}"
    return replace(table.take(kept), notes=(f"{note}.", *table.notes), copies=count)


def copied_rows(columns: list[np.ndarray], unless_by_chance: bool) -> np.ndarray:
    """A mask of the rows that repeat an earlier one. Columns are (row, ...), the target last."""
    *given, y = columns
    inputs = np.zeros(len(y), np.uint64)
    for position, column in enumerate(given):
        inputs += _digest(column, position)
    target = _digest(y, len(given))
    first = _first_equal(inputs + target) == np.arange(len(y))
    copied = first & (_equals(inputs + target) > 1)
    if not unless_by_chance or copied.sum() <= _FEW:
        return ~first & (not unless_by_chance)
    tie = np.mean(_equals(target[first])) / first.sum()  # of two unrelated rows' targets
    chance = tie * _equal_by_chance(given, inputs)
    rare = chance < _RARE
    expected = chance[first & rare].sum() + _tied_replicates(y, inputs, first & rare, tie)
    return ~first & rare & (np.sum(~first & rare) > _FEW + _MARGIN * expected)


def _equal_by_chance(columns: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """How many others should have each row's inputs.

    It is the largest of the estimates if the columns were independent, and for each column from
    the rows that differ in that column alone, which allows for dependence.
    """
    count, others = len(inputs), _equals(inputs) - 1
    independent, near = np.full(count, float(count)), np.zeros(count)
    for position, column in enumerate(columns):
        own = _digest(column, position)
        alike = _equals(own)
        independent *= alike / count
        odds = (alike - others) / np.maximum(count - alike, 1)
        near = np.maximum(near, (_equals(inputs - own) - 1 - others) * odds)
    return np.maximum(independent, near)


def _tied_replicates(y: np.ndarray, inputs: np.ndarray, among: np.ndarray, tie: float) -> float:
    """How many replicates should agree in their target, judged by those that differ.

    Replicates agree as unrelated rows do, and besides as often as they differ by one step of the
    target's resolution; a difference of k steps stands for 1 / k of that.
    """
    values = y.reshape(len(y), -1).astype(float)
    steps = np.abs(values - values[_first_equal(inputs)])[among]
    for column, own in zip(steps.T, values.T, strict=True):
        gaps = np.diff(np.unique(own))
        column /= np.quantile(gaps, _FINE_GAPS) if len(gaps) else 1
    differences = steps.max(axis=1)[steps.any(axis=1)]
    unrelated = (len(differences) + _UNSEEN) * tie / max(1 - tie, 1 / len(y))
    return unrelated + np.minimum(1 / differences, 1).sum()


def _first_equal(digests: np.ndarray) -> np.ndarray:
    """For each row, the first that has its digest."""
    _, first, kind = np.unique(digests, return_index=True, return_inverse=True)
    return first[kind]


def _digest(column: np.ndarray, position: int) -> np.ndarray:
    """A number for each row's value, such that the sum over columns tells rows apart."""
    parts = (column.reshape(len(column), -1) + 0.0).astype(float)
    rng = np.random.default_rng(position)
    factors = rng.integers(2**63, size=parts.shape[1], dtype=np.uint64) * 2 + 1
    return hash_array(parts.ravel()).reshape(parts.shape) @ factors


def _equals(digests: np.ndarray) -> np.ndarray:
    """For each row, how many have its digest."""
    _, kind, counts = np.unique(digests, return_inverse=True, return_counts=True)
    return counts[kind]
