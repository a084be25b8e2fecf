"""Rows that repeat an earlier row exactly, and whether chance explains them.

A copy looks like a replicate with no error, which pulls a flexible model into memorising it. But
where inputs and target are coarse, equal rows are real data. So each distinct row gets the number
of copies that chance would give it, as the largest of three estimates:

- if the columns were independent;
- for each column, from the rows that differ in that column alone, which allows for dependence;
- if the rows with its inputs drew their targets independently, as repeated measures might. This
  one is waived where such rows all but never differ in their targets, though they often should.
"""

from dataclasses import replace

import numpy as np
from pandas.util import hash_array

from pp_stonet import checks
from pp_stonet.tables.cells import counted
from pp_stonet.tables.limits import MIN_ROWS
from pp_stonet.tables.preparation import Prepared

_RARE = 0.01  # expected copies
# Rare rows lose their copies if more of them have one than a few, plus this many times chance.
_FEW, _MARGIN = 3, 10
# Of the rows that should differ in their target from another with the same inputs.
_LEAST_EXPECTED, _MOST_DIFFERING = 20, 0.02
_OVERRIDE = 'If they are separate observations, use copies="keep"'


def without_copies(table: Prepared, rule: str) -> Prepared:
    """The table under the rule "auto", "keep" or "drop", with a note if it lost rows."""
    if checks.one_of("copies", rule, ("auto", "keep", "drop")) == "keep":
        return table
    if table.weights is not None:
        if rule == "drop":
            raise ValueError('With weights every row counts as given. Leave copies="drop" out.')
        return table
    owner = np.array(table.inputs.owner)
    columns = [table.X[:, owner == i] for i in range(len(table.inputs.names))]
    columns += [x for x in (table.offset, table.groups, table.y) if x is not None]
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
    arrays = {name: getattr(table, name) for name in ("X", "y", "groups", "offset")}
    return replace(
        table,
        **{name: x[kept] for name, x in arrays.items() if x is not None},
        frame=table.frame.iloc[kept],
        given={role: values.iloc[kept] for role, values in table.given.items()},
        notes=(f"{note}.", *table.notes),
        copies=count,
    )


def copied_rows(columns: list[np.ndarray], unless_by_chance: bool) -> np.ndarray:
    """A mask of the rows that repeat an earlier one. Columns are (row, ...), the target last."""
    whole = np.zeros(len(columns[0]), np.uint64)
    for position, column in enumerate(columns):
        whole += _digest(column, position)
    first, copies = np.zeros(len(whole), bool), _equals(whole) - 1
    first[np.unique(whole, return_index=True)[1]] = True
    if not unless_by_chance or np.sum(first & (copies > 0)) <= _FEW:
        return ~first & (not unless_by_chance)
    independent, near = np.full(len(whole), float(len(whole))), np.zeros(len(whole))
    for position, column in enumerate(columns):
        own = _digest(column, position)
        alike = _equals(own)
        independent *= alike / len(whole)
        odds = (alike - copies) / np.maximum(len(whole) - alike, 1)
        near = np.maximum(near, (_equals(whole - own) - 1 - copies) * odds)
    chance = np.max([independent, near, _as_repeated_measures(whole - own, own)], axis=0)
    rare = chance < _RARE
    beyond = np.sum(first & rare & (copies > 0)) > _FEW + _MARGIN * chance[first & rare].sum()
    return ~first & rare & beyond


def _as_repeated_measures(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    others, copies = _equals(inputs) - 1, _equals(inputs + target) - 1
    share, differ = (_equals(target) - copies) / len(target), copies < others
    expected = (1 - share**others).sum()
    return (
        others * share * (expected < _LEAST_EXPECTED or differ.sum() > _MOST_DIFFERING * expected)
    )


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
