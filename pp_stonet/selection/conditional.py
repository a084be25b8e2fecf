"""Test each group of inputs: does it tell anything about the response's mean, given the rest?

Two score tests share the error rate. One looks for a slope, and is nearly the t test of a linear
model. The other looks for the effect, of any shape, that networks learnt from other rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtrc

from pp_stonet.selection.controls import Controls, Terms
from pp_stonet.selection.significance import Clusters, ScoreTest

# Weak effects are mostly seen as slopes, and an effect that a network learns is seldom marginal.
_LINEAR_SHARE = 0.8
# Each pair of folds enters the score twice, once with each as the training fold. Under the null
# the two terms can be equal, which doubles the variance.
_FOLD_INFLATION = 2.0
_REDRAWS = 16
# Tiny weights remain on most of a wide table's inputs, and redrawing them all is slow.
_MOST_REDRAWN = 80

# From a mask of columns and values for them (draw, row, column), to each row's prediction
# (draw, row, output) by a learner that was not trained on the row's group.
Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Evidence(NamedTuple):
    """The tests of each group of inputs."""

    p_value: np.ndarray
    p_linear: np.ndarray
    p_network: np.ndarray
    importance: np.ndarray  # root mean square of the learnt effect
    complete: bool  # whether every other column was a control


def conditional_tests(
    X: np.ndarray,
    response: np.ndarray,
    group: np.ndarray,
    clusters: Clusters,
    predict: Predict,
    strength: np.ndarray,
    rng: np.random.Generator,
    tick: Callable[[], object] = lambda: None,
    blocks: Sequence[Sequence[int]] = (),
) -> Evidence:
    """Test the columns of `X` (row, column), by their `group`, against `response` (row, output).

    `strength` ranks the columns, and is zero for those that `predict` ignores. The tests of
    `blocks`, which are sets of groups, follow those of the groups.
    """
    terms = Terms(X - X.mean(axis=0), clusters.effective_rows(response), strength)
    whole = predict(np.zeros(len(group), bool), np.empty((1, len(X), 0)))[0]
    used = np.bincount(group, strength)
    used[np.argsort(-used)[_MOST_REDRAWN:]] = 0
    found = []
    for numbers in (*([number] for number in range(group.max() + 1)), *map(list, blocks)):
        tested = np.isin(group, numbers)
        own = X[:, tested]
        controls = Controls(terms, tested)
        without, effect = whole, np.zeros_like(whole)
        if used[numbers].any():
            redrawn = predict(tested, _redraw(own, controls.residual(own), rng))
            # Simulation error that the two shared would look like an effect.
            without, effect = redrawn[::2].mean(axis=0), whole - redrawn[1::2].mean(axis=0)
        controls.extend([response, _less(response, without, controls), effect])
        test = ScoreTest(_less(response, without, controls), controls, clusters)
        size = np.sqrt((effect**2).sum(axis=1).mean())
        found.append((test.linear(own), test.along(effect, _FOLD_INFLATION), size))
        tick()
    linear, network, importance = np.array(found).T
    joint = np.minimum(linear / _LINEAR_SHARE, network / (1 - _LINEAR_SHARE)).clip(max=1)
    return Evidence(joint, linear, network, importance, terms.complete)


def least_p_value(clusters: int) -> float:
    """About the least p-value there can be: a sum of n terms is at most sqrt(n) of their norm."""
    return float(chdtrc(1, clusters)) / _LINEAR_SHARE


def _less(response: np.ndarray, prediction: np.ndarray, controls: Controls) -> np.ndarray:
    """The response, less the multiple of the prediction between 0 and 1 that fits it best.

    A free slope would be wrong. Where the controls already hold the signal, what is left of a
    prediction from other folds mirrors the row's own noise, and a negative slope would remove it.
    """
    left = controls.residual(prediction)
    slope = (left * response).sum() / max((left**2).sum(), 1e-12)
    return response - np.clip(slope, 0, 1) * prediction


def _redraw(values: np.ndarray, residual: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Other values (draw, row, column) that each row might have had, given its other inputs.

    A row keeps its fitted value and takes the residuals of rows with about the same one. So skew,
    unequal spread and levels carry over, as they would not to a Gaussian draw.
    """
    fitted = values - residual
    centred = fitted - fitted.mean(axis=0)
    place = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -3:]
    place += 1e-6 * rng.standard_normal(place.shape)  # so that tied rows take different donors
    donors = KDTree(place).query(place, min(_REDRAWS + 1, len(place)))[1][:, 1:]
    return fitted + residual[rng.permuted(donors, axis=1).T]
