"""What an input is tested against: functions of the other inputs that predict it or the response.

A test is biased only by a function that is left out and predicts both. So a term is taken if it
predicts either one, which is known as double selection.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from sklearn.utils.extmath import randomized_svd

from pp_stonet.selection.span import Span

# Every other column is a control while there are this many rows for each.
_ROWS_A_COLUMN = 3
_MOST_STEPS = 60
_FACTORS = 5
# So many columns are expanded into curves and products.
_EXPANDED = 12
_KNOTS = 0.1, 0.3, 0.5, 0.7, 0.9


class Terms:
    """The candidates that all the tests share, for centred `X` (row, column).

    `rows` is the number of independent rows, and `strength` ranks the columns as predictors.
    """

    def __init__(self, X: np.ndarray, rows: float, strength: np.ndarray) -> None:
        self.X, self.rows = X, rows
        self.complete = X.shape[1] * _ROWS_A_COLUMN <= rows
        self.steps = int(np.clip(rows / 8, 1, _MOST_STEPS))
        self.ranked = np.argsort(-strength, kind="stable")
        self.curved = ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)  # 3 values or more
        self.knots = np.quantile(X, _KNOTS, axis=0)
        self.pool = np.hstack([X, X[:, self.curved] ** 2])
        self.source = np.concatenate([np.arange(X.shape[1]), np.flatnonzero(self.curved)])
        # No few columns stand in for a factor that many share.
        factors = min(_FACTORS, *X.shape)
        self.loadings = randomized_svd(X, factors, random_state=0)[2].T
        self.factors = X @ self.loadings

    def expanded(self, columns: list[int]) -> np.ndarray:
        """Hinges in each of these columns, and their products in pairs."""
        X = self.X
        hinges = [np.maximum(X[:, [c]] - self.knots[:, c], 0) for c in columns if self.curved[c]]
        products = [X[:, a] * X[:, b] for a, b in combinations_with_replacement(columns, 2)]
        return np.column_stack([np.empty((len(X), 0)), *hinges, *products])


class Controls(Span):
    """The controls for the columns in the mask `tested`; at first, those that predict them."""

    def __init__(self, terms: Terms, tested: np.ndarray) -> None:
        super().__init__(len(terms.X))
        self.terms, self.tested = terms, tested
        own = terms.X[:, tested]
        self.related: list[int] = []
        if terms.complete:
            # All the columns enter, but a search still tells which of them to expand.
            self._search(Span(len(own)), [own])
            self.add(terms.X[:, ~tested])
        elif not tested.all():
            factors = terms.factors - own @ terms.loadings[tested]
            self.grow(factors, [own], terms.rows, terms.steps)
        self.extend([own])

    def extend(self, targets: Sequence[np.ndarray]) -> None:
        """Add the terms that predict any of the `targets`, each (row, column)."""
        terms = self.terms
        self._search(self, targets)
        strong = terms.ranked[~self.tested[terms.ranked]][:_EXPANDED].tolist()
        columns = list(dict.fromkeys(self.related[: _EXPANDED // 2] + strong))[:_EXPANDED]
        self.grow(terms.expanded(columns), targets, terms.rows, terms.steps)

    def _search(self, span: Span, targets: Sequence[np.ndarray]) -> None:
        terms = self.terms
        taken = span.grow(terms.pool, targets, terms.rows, terms.steps, self.tested[terms.source])
        self.related = list(dict.fromkeys(self.related + terms.source[taken].tolist()))
