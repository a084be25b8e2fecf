"""Score tests that allow for unequal noise and for rows in groups."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, ndtr

from pp_stonet.selection.span import Span

# The linear test keeps this many leading directions of the input, and of the response.
_MOST_DIRECTIONS = 32, 8


class Clusters:
    """Rows in independent groups. `codes` number the groups from 0."""

    def __init__(self, codes: np.ndarray) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)
        self._member = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))

    def __len__(self) -> int:
        return len(self.sizes)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum (row, column) to (group, column)."""
        return self._member @ values

    def covariances(self, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The covariance that is a row's own, and the one that it shares with its group."""
        squares, totals = centred.T @ centred, self.total(centred)
        pairs = max((self.sizes * (self.sizes - 1)).sum(), 1)
        shared = _positive((totals.T @ totals - squares) / pairs)
        return _positive(squares / len(centred) - shared), shared

    def effective_rows(self, values: np.ndarray) -> float:
        """How many independent rows would give the mean of `values` as precisely."""
        own, shared = (part.trace() for part in self.covariances(values - values.mean(axis=0)))
        size = (self.sizes**2).sum() / len(values)
        return float(max(len(values) * (own + shared) / (own + size * shared), len(self)))


class ScoreTest:
    """Tests of whether the `response` (row, output) covaries with something, given `controls`.

    A score is the sum over rows of the two residuals' product. Its variance is the larger of two
    estimates. The sum of the groups' squared scores allows any noise, but is far too small for a
    rare level whose few rows happen to agree. The pooled estimate covers that case.
    """

    def __init__(self, response: np.ndarray, controls: Span, clusters: Clusters) -> None:
        self.controls, self.clusters = controls, clusters
        self.residual = controls.residual(response)
        # A response that the controls give exactly leaves rounding errors, which are no evidence.
        self.exhausted = (self.residual**2).sum() < 1e-10 * (response**2).sum()
        # Fitting shrinks residuals by 1 - leverage in variance. Where a group's rows share their
        # noise, it may be by as much as the square of that.
        leverage = (clusters.total(controls.basis) ** 2).sum(axis=1) / clusters.sizes
        shrinkage = np.maximum(1 - leverage, 1e-3) ** np.where(clusters.sizes > 1, 1.0, 0.5)
        self.noise = self.residual / shrinkage[clusters.codes, None]

    def linear(self, columns: np.ndarray) -> float:
        """The p-value for a slope of either sign on any of `columns` (row, column)."""
        inputs = self.controls.directions(columns)[:, : _MOST_DIRECTIONS[0]]
        if self.exhausted or not inputs.size:
            return 1.0
        squares, rotation = np.linalg.eigh(self.residual.T @ self.residual)
        outputs = rotation[:, squares > 1e-9 * squares[-1]][:, -_MOST_DIRECTIONS[1] :]
        noise = self.noise @ outputs
        score = (inputs.T @ self.residual @ outputs).ravel()
        terms = self.clusters.total(np.einsum("ij,ik->ijk", inputs, noise).reshape(len(noise), -1))
        own, shared = self.clusters.covariances(noise)
        totals = self.clusters.total(inputs)
        pooled = np.kron(inputs.T @ inputs, own) + np.kron(totals.T @ totals, shared)
        statistic = min(
            score @ np.linalg.pinv(variance, hermitian=True) @ score
            for variance in (terms.T @ terms, pooled)
        )
        return float(chdtrc(len(score), max(statistic, 0)))

    def along(self, effect: np.ndarray, inflation: float) -> float:
        """The p-value for a positive slope on `effect` (row, output).

        The score's variance is taken as `inflation` times what independent groups would give.
        """
        left = self.controls.residual(effect)
        if self.exhausted or (left**2).sum() <= 1e-9 * (effect**2).sum():
            return 1.0
        terms = self.clusters.total((left * self.noise).sum(axis=1))
        own, shared = self.clusters.covariances(self.noise)
        totals = self.clusters.total(left)
        pooled = (own * (left.T @ left)).sum() + (shared * (totals.T @ totals)).sum()
        variance = inflation * max(terms @ terms, pooled)
        return float(ndtr(-(left * self.residual).sum() / np.sqrt(variance)))


def _positive(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T
