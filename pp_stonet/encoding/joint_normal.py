"""The pilot estimate of the scores' joint normal distribution, in `model/cells.py`'s terms."""

from collections.abc import Iterator

import numpy as np

from pp_stonet.model.cells import Joint, Root, Seen, reduced
from pp_stonet.runtime.rows import evenly

_MOST_AXES, _MOST_LEADING, _ROWS_A_REGRESSOR = 100, 32, 5
_PILOT_ROWS, _PILOT_STEPS, _CHUNK_ROWS = 2000, 40, 256
MOST_ROWS = 10 * _PILOT_ROWS  # for a step that is taken once
_EMPHASIS = 100.0


def estimate(seen: Seen) -> Joint:
    """By the EM algorithm, with a ridge of one row. Missing cells are at 0 with a spread of 1."""
    count, leading = seen.centre.shape[1], _leading(seen.centre)
    seen = Seen(*(x[evenly(len(x), _PILOT_ROWS)] for x in seen))
    K, eye = seen.known, np.eye(leading, count)
    joint = Joint(np.zeros((K.shape[1], count)), _whitening(eye, np.ones(count)))
    for _ in range(_PILOT_STEPS):
        expected, variances, cross = zip(*_given_seen(joint, seen), strict=True)
        means = np.linalg.solve(K.T @ K + np.eye(K.shape[1]), K.T @ np.vstack(expected))
        residuals = np.vstack(expected) - K @ means
        products = residuals[:, :leading].T @ residuals + sum(cross) + eye
        squares = (residuals**2 + np.vstack(variances)).sum(axis=0) + 1
        joint = Joint(means, _whitening(products / (len(K) + 1), squares / (len(K) + 1)))
    return joint


def placed(joint: Joint, seen: Seen) -> Seen:
    """With each missing cell's mean and standard deviation, given the cells that were seen."""
    centre, spread, absent = seen.centre.copy(), seen.spread.copy(), seen.absent > 0
    if len(at := np.flatnonzero(absent.any(axis=1))):
        expected, variances, _ = zip(*_given_seen(joint, Seen(*(x[at] for x in seen))), strict=True)
        centre[at] = np.where(absent[at], np.vstack(expected), centre[at])
        spread[at] = np.where(absent[at], np.vstack(variances) ** 0.5, spread[at])
    return seen._replace(centre=centre, spread=spread)


def leading_first(scores: np.ndarray) -> np.ndarray:
    """An order of the inputs. Each that leads explains the most of what the earlier ones leave."""
    count, leading = scores.shape[1], _leading(scores)
    if leading == count:
        return np.arange(count)
    left = scores[evenly(len(scores), _PILOT_ROWS)]
    left, free, order = np.cov(left.T), np.ones(count, bool), []
    for _ in range(leading):
        variances = np.maximum(np.diag(left), 1e-9)
        explained = (left**2).sum(axis=0) / variances - variances
        order.append(best := int(np.argmax(np.where(free, explained, -np.inf))))
        left, free[best] = left - np.outer(left[best], left[best]) / variances[best], False
    return np.append(order, np.flatnonzero(free))


def principal_axes(X: np.ndarray, essential: np.ndarray) -> np.ndarray:
    """From a constant and the columns X, to a constant and their whitened principal components.

    Where the rows bear only some components, the first ones span the `essential` columns.
    """
    X = X[evenly(len(X), MOST_ROWS)]
    centre, scale = X.mean(axis=0, dtype=float), np.maximum(X.std(axis=0, dtype=float), 1e-6)
    scale = scale / emphasis(essential)
    _, sizes, turn = np.linalg.svd((X - centre) / scale / np.sqrt(len(X)), full_matrices=False)
    count = min(int((sizes > 1e-3).sum()), _MOST_AXES, len(X) // _ROWS_A_REGRESSOR)
    axes = turn[:count].T / sizes[:count] / scale[:, None]
    return np.block([[np.ones((1, 1)), -centre[None] @ axes], [np.zeros((len(axes), 1)), axes]])


def emphasis(essential: np.ndarray) -> np.ndarray:
    """A factor for each column, with which the first principal components follow some of them."""
    return np.where(essential, _EMPHASIS, 1).astype(np.float32)


def along(axes: np.ndarray, X: np.ndarray) -> np.ndarray:
    return X @ axes[1:] + axes[:1]


def _leading(scores: np.ndarray) -> int:
    return min(scores.shape[1], _MOST_LEADING, max(len(scores) // _ROWS_A_REGRESSOR, 1))


def _whitening(cross: np.ndarray, variances: np.ndarray) -> Root:
    """From the covariances (leading input, input), and each input's variance."""
    leading = len(cross)
    first = np.triu(np.linalg.inv(np.linalg.cholesky(cross[:, :leading])).T)
    loadings = first.T @ cross[:, leading:]
    diagonal = (variances[leading:] - (loadings**2).sum(axis=0)) ** -0.5
    return Root(np.hstack([first, -first @ loadings * diagonal]), np.pad(diagonal, (leading, 0)))


def _given_seen(joint: Joint, seen: Seen) -> Iterator[tuple[np.ndarray, ...]]:
    """By chunk: the scores' means and variances, and their summed covariances with the leading."""
    root, leading = joint.whitening, len(joint.whitening.leading)
    rest = root.leading[:, leading:]
    for start in range(0, len(seen.known), _CHUNK_ROWS):
        known, centre, spread, absent = (x[start : start + _CHUNK_ROWS] for x in seen)
        residual = root.times(centre - known @ joint.means)
        given, own = reduced(residual, root, spread, absent), spread[:, :leading]
        inverse = np.linalg.inv(given.precision)
        first = own * np.einsum("rij,rj->ri", inverse, given.pull)
        covariance = own[:, :, None] * inverse * own[:, None]

        gain, noise = spread[:, leading:] * given.gain, spread[:, leading:] * given.noise
        cross = (covariance @ rest) * gain[:, None]
        moves = first, gain * (residual[:, leading:] + first @ rest)
        variances = np.einsum("rii->ri", covariance), gain * (cross * rest).sum(axis=1) + noise**2
        summed = np.hstack([covariance.sum(axis=0), cross.sum(axis=0)])
        yield centre + np.hstack(moves), np.hstack(variances), summed
