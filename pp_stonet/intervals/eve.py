"""Eve's-law intervals: section 4 and equations (A12)-(A13) of the StoNet paper."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit, logsumexp, ndtri, softmax

from pp_stonet.intervals.neurons import Neuron, fit_regressions, layers_at
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model import evaluate
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.block import Layer
from pp_stonet.model.program import Program
from pp_stonet.model.regression import offset_of, require_regression
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import EXTRAPOLATION, Rows, Values, count_rows, take


class Eve:
    """Eve's law for a set of sparse estimates. It is built once and asked for any rows.

    `optimism` multiplies the training error of step (i), where held-out rows showed it too small.
    For `reselect`, see `fit_regressions`.
    """

    def __init__(
        self,
        program: Program,
        estimates: Rows,
        rows: Rows,
        optimism: float,
        reselect: bool,
        seed: int,
    ) -> None:
        remedy = 'method="posterior", on a fit with draws'
        kind = require_regression(program, rows, "Eve's law", remedy, extras=True)
        self.program, self.logistic, self.optimism = program, kind == "logistic", max(optimism, 1.0)
        self.estimates = jax.device_put([take(estimates, k) for k in range(count_rows(estimates))])
        self.regressions = [
            fit_regressions(program, values, rows, self.logistic, reselect, seed)
            for values in self.estimates
        ]

    def interval(self, rows: Rows, level: float, of: str) -> Interval:
        """Equation (7), with its end points averaged over the estimates."""
        quantile = float(ndtri((1 + level) / 2))

        def averaged(chunk: Rows, _: Array) -> Interval:
            each = [self._one(k, chunk, quantile, of) for k in range(len(self.estimates))]
            centre, lower, upper = np.mean(each, axis=0)
            if centre.shape[1] == 1:
                centre, lower, upper = centre[:, 0], lower[:, 0], upper[:, 0]
            return Interval(centre, centre, lower, upper)

        return evaluate.over_chunks(averaged, rows, np.zeros(count_rows(rows)), axis=0)

    def _one(self, start: int, rows: Rows, quantile: float, of: str) -> np.ndarray:
        rows, regressions = dict(rows), self.regressions[start]
        extra = np.asarray(rows.pop(EXTRAPOLATION, 0.0), float).reshape(-1, 1)
        layers, slopes = jax.device_get(
            _layers_and_slopes(self.program, self.estimates[start], rows)
        )
        covariance = propagate(layers, slopes, regressions.neurons)
        centre = np.asarray(layers[-1].value, float) + np.reshape(offset_of(rows), (-1, 1))
        if self.logistic:
            centre, variance = _log_odds(centre, covariance)
        else:
            variance = np.diagonal(covariance, axis1=1, axis2=2)
            if of == "observation":
                variance = variance + self.optimism * regressions.residual_variance
        half = quantile * np.sqrt(variance + extra**2)
        ends = np.stack([centre, centre - half, centre + half])
        return expit(ends) if self.logistic else ends


@compiled(static=1)
def _layers_and_slopes(program: Program, values: Values, rows: Rows) -> tuple[Any, list[Array]]:
    layers, psi = layers_at.plain(program, values, rows), ACTIVATIONS[program.blocks[0].activation]
    return layers, [jax.jvp(psi, (x.value,), (jnp.ones_like(x.value),))[1] for x in layers[:-1]]


def propagate(
    layers: Sequence[Layer], slopes: Sequence[np.ndarray], neurons: Sequence[Sequence[Neuron]]
) -> np.ndarray:
    """The covariance (row, output, output) of the output layer, by the recursion (A12).

    With x a layer's regressors, V_j the covariance of neuron j's weights w_j, and
    S = D Sigma D the covariance of x (D holds the activation's slopes),

        Sigma = diag(tr(V_j S) + x' V_j x) + W' S W.

    Inputs are known, so S = 0 for the first layer (A13) and for a skip path. Sigma is kept as
    `diag(own) + factor factor'`, so that a wide layer needs no (unit, unit) matrix for each row.
    Units that do not reach the output are left out.
    """
    count, live = len(layers[0].design), [np.arange(len(neurons[-1]))]
    for layer, slope in zip(layers[:0:-1], slopes[::-1], strict=True):
        live.insert(0, np.flatnonzero(layer.weight[: slope.shape[1], live[0]].any(axis=1)))
    own, factor, below = np.zeros((count, 0)), np.zeros((count, 0, 0)), np.zeros(0, int)
    for depth, (layer, units) in enumerate(zip(layers, live, strict=True)):
        if depth:
            slope = slopes[depth - 1][:, below].astype(float)
            own, factor = own * slope**2, factor * slope[:, :, None]
        added = np.empty((count, len(units)))
        for j, (support, covariance) in enumerate(neurons[depth][unit] for unit in units.tolist()):
            x = np.column_stack([layer.design[:, support], np.ones(count)])
            hidden = np.searchsorted(below, support[support <= below.max(initial=-1)])
            block, part = covariance[: len(hidden), : len(hidden)], factor[:, hidden]
            trace = own[:, hidden] @ np.diag(block) + ((block @ part) * part).sum(axis=(1, 2))
            added[:, j] = trace + ((x @ covariance) * x).sum(axis=1)
        weight = np.asarray(layer.weight, float)[np.ix_(below, units)].T
        factor = np.concatenate([weight @ factor, weight * np.sqrt(own[:, None])], axis=2)
        own, below = np.maximum(added, 0), units
    return factor @ factor.transpose(0, 2, 1) + own[:, :, None] * np.eye(own.shape[1])


def _log_odds(logits: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's log-odds against the rest, and their variances by the delta method."""
    classes = logits.shape[1]
    if classes == 1:
        return logits, covariance[:, 0]
    others = np.where(np.eye(classes, dtype=bool), -np.inf, logits[:, None, :])
    gradient = np.eye(classes) - softmax(others, axis=2)
    return logits - logsumexp(others, axis=2), ((gradient @ covariance) * gradient).sum(axis=2)
