"""Blocks of correlated inputs, and the finest discoveries among them and their members.

The rule is Focused BH (Katsevich, Sabatti and Bogomolov, 2023): Benjamini and Hochberg's, but
counting only the rejected tests that have no rejected test inside them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

# Blocks are the clusters whose members share, on average, at least these parts of their variance.
_SHARED = 0.8, 0.5, 0.3


def correlated_blocks(X: np.ndarray, group: np.ndarray) -> list[tuple[int, ...]]:
    """Nested sets of two or more groups, given each column's `group`."""
    if group.max() == 0:
        return []
    order = np.argsort(group, kind="stable")
    shared = np.corrcoef(X[:, order], rowvar=False, dtype=np.float32) ** 2
    starts = np.searchsorted(group[order], np.arange(group.max() + 1))
    for axis in (0, 1):
        shared = np.maximum.reduceat(shared, starts, axis)
    tree = linkage(squareform(np.maximum(1 - shared, 0), checks=False), "average")
    cuts = (fcluster(tree, 1 - share, "distance") for share in _SHARED)
    found = (tuple(np.flatnonzero(cut == k).tolist()) for cut in cuts for k in np.unique(cut))
    return [block for block in dict.fromkeys(found) if len(block) > 1]


def containing(tests: Sequence[Sequence[str]]) -> list[list[int]]:
    """For each of some nested or disjoint sets, the others that hold it."""
    holders: dict[str, list[int]] = {}
    for number, members in enumerate(tests):
        for member in members:
            holders.setdefault(member, []).append(number)
    return [[k for k in holders[own[0]] if len(tests[k]) > len(own)] for own in tests]


def q_values(p: np.ndarray, above: Sequence[Sequence[int]]) -> np.ndarray:
    """The least rate at which each test is rejected."""
    order, finest, covered, counts = np.argsort(p, kind="stable"), set[int](), set[int](), []
    for test in order:
        covered.update(above[test])
        finest.difference_update(above[test])
        finest.update({test} - covered)
        counts.append(len(finest))
    rates = len(p) * p[order] / counts
    return np.minimum.accumulate(rates[::-1])[::-1].clip(max=1)[np.argsort(order)]


def finest_of(rejected: np.ndarray, above: Sequence[Sequence[int]]) -> np.ndarray:
    """The mask of the rejected tests that hold no other."""
    covered = [k for test in np.flatnonzero(rejected).tolist() for k in above[test]]
    return rejected & ~np.isin(np.arange(len(rejected)), covered)
