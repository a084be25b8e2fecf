"""Find inputs that the data cannot tell apart: near-duplicates, and linear dependence."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pp_stonet.selection.span import Span

# With more columns than this share of the rows, anything is nearly a combination of all the rest,
# so only short combinations count.
_WIDE = 0.8
_SHORT = 6
_MOST_PRUNED = 16
# An exact relation leaves this much in single precision.
_ROUNDING = 1e-6
# An input that varies in only a row or two matches some rare level by chance.
_LEAST_VARYING_ROWS = 2.5


def collinear_sets(X: np.ndarray, owner: np.ndarray, share: float) -> list[list[int]]:
    """Each input of which others explain `share` of the variance, with the others that it needs.

    `owner` gives the input of each column of `X` (row, column).
    """
    X = X - X.mean(axis=0)
    allowed = max(1 - share, _ROUNDING)
    wide = X.shape[1] > _WIDE * len(X)
    found = []
    for own, ranked in _by_search(X, owner) if wide else _by_regression(X, owner, allowed):
        squares = (X[:, owner == own] ** 2).sum(axis=1)
        if squares.sum() ** 2 < _LEAST_VARYING_ROWS * (squares**2).sum():
            continue
        if needed := _fewest(X, owner, own, ranked, allowed):
            found.append([own, *needed])
    return found


def merge(inputs: int, sets: Iterable[Sequence[int]]) -> np.ndarray:
    """Each input's group, numbered from 0, once sets that overlap are joined."""
    links = np.array([(s[0], member) for s in sets for member in s], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(inputs, inputs))
    return connected_components(graph, directed=False)[1]


def _by_regression(
    X: np.ndarray, owner: np.ndarray, allowed: float
) -> Iterator[tuple[int, list[int]]]:
    """The inputs that all the rest explain, each with the rest by the size of their terms."""
    gram = X.T @ X
    # The ridge keeps copies, and levels that sum to one, invertible.
    precision = np.linalg.inv(gram + 1e-10 * gram.max() * np.eye(len(gram)))
    within = gram * (owner[:, None] == owner)
    for own in range(owner.max() + 1):
        block = np.ix_(owner == own, owner == own)
        left = np.linalg.inv(precision[block])
        if left.trace() <= allowed * gram[block].trace():
            slopes = precision[:, owner == own] @ left
            size = np.bincount(owner, (slopes * (within @ slopes)).sum(axis=1))
            yield own, [int(other) for other in np.argsort(-size) if other != own]


def _by_search(X: np.ndarray, owner: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """Every input, with the few others that forward selection takes for it."""
    for own in range(owner.max() + 1):
        mine = owner == own
        most = min(_SHORT * int(mine.sum()), max(1, len(X) // 10))
        taken = Span(len(X)).grow(X, [X[:, mine]], len(X), most, barred=mine)
        yield own, list(dict.fromkeys(owner[taken].tolist()))


def _fewest(
    X: np.ndarray, owner: np.ndarray, own: int, ranked: list[int], allowed: float
) -> list[int]:
    """A short list out of `ranked` that explains input `own`; empty if there is none."""
    target = X[:, owner == own]

    def explains(others: list[int]) -> bool:
        span = Span(len(X))
        span.add(X[:, np.isin(owner, others)])
        spare = (len(X) - span.basis.shape[1]) / (len(X) - 1)  # as in the adjusted R squared
        return bool((span.residual(target) ** 2).sum() < allowed * spare * (target**2).sum())

    if not ranked or not explains(ranked):
        return []
    needed = ranked[: bisect_left(range(len(ranked)), True, key=lambda k: explains(ranked[:k]))]
    if 1 < len(needed) <= _MOST_PRUNED:
        for other in needed[::-1]:
            if explains(rest := [kept for kept in needed if kept != other]):
                needed = rest
    return needed
