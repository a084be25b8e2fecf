"""The width and the embeddings of a large table's default network."""

import numpy as np

from pp_stonet.encoding.preparation import Prepared
from pp_stonet.model.embedding import Embedded, Knots, knots_of
from pp_stonet.runtime.rows import evenly

_WIDTH_UNIT, _LEAST_WIDTH, _MOST_WIDTH = 32, 64, 128
_FEW_VALUES, _MOST_PERIODIC, _ROWS_FOR_KNOTS = 10, 16, 50_000
# A network can tell fewer values apart by itself, and with fewer repeats a vector is just noise.
_MANY_VALUES, _LEAST_REPEATS = 32, 4
_MOST_VALUES = 2000  # of all inputs together, as every draw holds their vectors


def large_width(count: int) -> int:
    """About two thirds of the square root of the rows."""
    return min(max(_WIDTH_UNIT * round(count**0.5 / 48), _LEAST_WIDTH), _MOST_WIDTH)


def embedded_inputs(table: Prepared) -> Embedded:
    numeric, owner = np.isfinite(table.inputs.per_unit), np.array(table.inputs.owner)
    values = {j: np.unique(table.X[:, j]) for j in np.flatnonzero(numeric).tolist()}
    periodic = _most_telling(table, [j for j, own in values.items() if len(own) > _FEW_VALUES])
    most = len(table.y) / _LEAST_REPEATS
    repeated = sorted((len(x), j) for j, x in values.items() if _MANY_VALUES <= len(x) <= most)
    room = np.cumsum([count for count, _ in repeated]) <= _MOST_VALUES
    by_value = tuple((j, tuple(values[j].tolist())) for _, j in repeated[: room.sum()])
    many = np.flatnonzero(np.bincount(owner) >= _MANY_VALUES)
    return Embedded(
        periodic, by_value, tuple(tuple(np.flatnonzero(owner == i).tolist()) for i in many)
    )


def _most_telling(table: Prepared, columns: list[int]) -> tuple[Knots, ...]:
    """The columns' knots; of too many, of those whose bins explain most of the target."""
    some, found = evenly(len(table.y), _ROWS_FOR_KNOTS), []
    y, classes = table.y[some], table.target.classes
    y = y[:, None] == np.arange(len(classes)) if classes else y.reshape(len(some), -1)
    for j in columns:
        knots = knots_of(j, table.X[some, j])
        bins = np.searchsorted(knots.values, table.X[some, j])
        sums = np.array([np.bincount(bins, own - own.mean()) for own in y.T])
        found.append((-(sums**2 / np.maximum(np.bincount(bins), 1)).sum(), knots))
    return tuple(sorted(knots for _, knots in sorted(found)[:_MOST_PERIODIC]))
