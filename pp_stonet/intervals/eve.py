"""Eve's-law intervals: section 4 and equations (A12)-(A13) of the StoNet paper."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import expit, logsumexp, ndtri, softmax

from pp_stonet.intervals.neurons import Neuron, Regressions, fit_regressions, in_double
from pp_stonet.intervals.posterior import Interval
from pp_stonet.intervals.pruned import kept_layers, kept_network, kept_neurons, kept_positions
from pp_stonet.model import evaluate
from pp_stonet.model.block import Layer
from pp_stonet.model.evaluate import Draws
from pp_stonet.model.program import Program, Rows
from pp_stonet.model.regression import offset_of, require_regression
from pp_stonet.model.rows import DOUBT, count_rows, take


class _Narrow(NamedTuple):
    """One estimate without its pruned inputs and units."""

    values: Rows
    columns: np.ndarray
    network: Any
    regressions: Regressions


class Eve:
    """Eve's law for a set of sparse estimates. It is built once and asked for any rows.

    `optimism` multiplies the training error of step (i), where held-out rows showed it too small.
    For `reselect`, see `fit_regressions`.
    """

    def __init__(
        self,
        program: Program,
        estimates: Draws,
        rows: Rows,
        *,
        optimism: float,
        reselect: bool,
        seed: int,
    ) -> None:
        self.program = program
        self.estimates = [take(estimates, k) for k in range(count_rows(estimates))]
        remedy = 'method="posterior", on a fit with draws'
        kind = require_regression(program, rows, "Eve's law", remedy, extras=True)
        self.logistic = kind == "logistic"
        self.optimism = max(optimism, 1.0)
        self.regressions = [
            fit_regressions(
                program, values, rows, logistic=self.logistic, reselect=reselect, seed=seed
            )
            for values in self.estimates
        ]
        block, row = program.blocks[0], take(rows, slice(1))
        self._narrow = [
            _Narrow(
                jax.device_put(values),
                kept[0],
                kept_network(program, values, row, kept),
                own._replace(neurons=kept_neurons(block, own.neurons, kept)),
            )
            for values, own, kept in zip(
                self.estimates, self.regressions, kept_positions(block, estimates), strict=True
            )
        ]

    def interval(self, rows: Rows, level: float, of: str) -> Interval:
        """Equation (7), with its end points averaged over the estimates."""
        quantile = float(ndtri((1 + level) / 2))

        def averaged(chunk: Rows, _: Array) -> Interval:
            each = [self._one(narrow, chunk, quantile, of) for narrow in self._narrow]
            centre, lower, upper = np.mean(each, axis=0)
            if centre.shape[1] == 1:
                centre, lower, upper = centre[:, 0], lower[:, 0], upper[:, 0]
            return Interval(centre, centre, lower, upper)

        return evaluate.over_chunks(averaged, rows, np.zeros(count_rows(rows)), axis=0)

    def _one(self, narrow: _Narrow, rows: Rows, quantile: float, of: str) -> np.ndarray:
        rows, regressions = dict(rows), narrow.regressions
        doubt = np.asarray(rows.pop(DOUBT, 0.0), float).reshape(-1, 1)
        found, slopes = kept_layers(
            self.program, narrow.values, rows, narrow.columns, narrow.network
        )
        layers = in_double(found, count_rows(rows))
        covariance = propagate(layers, jax.device_get(slopes), regressions.neurons)
        centre = np.asarray(layers[-1].value) + np.reshape(offset_of(rows), (-1, 1))
        if self.logistic:
            centre, variance = _log_odds(centre, covariance)
        else:
            variance = np.diagonal(covariance, axis1=1, axis2=2)
            if of == "observation":
                variance = variance + self.optimism * regressions.residual_variance
        half = quantile * np.sqrt(variance + doubt**2)
        ends = np.stack([centre, centre - half, centre + half])
        return expit(ends) if self.logistic else ends


def propagate(
    layers: Sequence[Layer], slopes: Sequence[np.ndarray], neurons: Sequence[Sequence[Neuron]]
) -> np.ndarray:
    """The covariance (row, output, output) of the output layer, by the recursion (A12).

    With x a layer's regressors, V_j the covariance of neuron j's weights w_j, and
    S = D Sigma D the covariance of x (D holds the activation's slopes),

        Sigma = diag(tr(V_j S) + x' V_j x) + W' S W.

    Inputs are known, so S = 0 for the first layer (A13) and for a skip path. Sigma is kept as
    `diag(own) + factor factor'`, so that a wide layer needs no (unit, unit) matrix for each row.
    """
    count = len(layers[0].design)
    own, factor = np.zeros((count, 0)), np.zeros((count, 0, 0))
    for depth, (layer, units) in enumerate(zip(layers, neurons, strict=True)):
        if depth:
            own, factor = own * slopes[depth - 1] ** 2, factor * slopes[depth - 1][:, :, None]
        uncertain = own.shape[1]
        added = np.empty((count, len(units)))
        for j, (support, covariance) in enumerate(units):
            x = np.column_stack([layer.design[:, support], np.ones(count)])
            hidden = support[support < uncertain]
            block, part = covariance[: len(hidden), : len(hidden)], factor[:, hidden]
            trace = own[:, hidden] @ np.diag(block) + ((block @ part) * part).sum(axis=(1, 2))
            added[:, j] = trace + ((x @ covariance) * x).sum(axis=1)
        weight = np.asarray(layer.weight[:uncertain])
        live = np.flatnonzero(weight.any(axis=1))
        carried = weight[live].T * np.sqrt(own[:, None, live])
        own, factor = np.maximum(added, 0), np.concatenate([weight.T @ factor, carried], axis=2)
    return factor @ factor.transpose(0, 2, 1) + own[:, :, None] * np.eye(own.shape[1])


def _log_odds(logits: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's log-odds against the rest, and their variances by the delta method."""
    classes = logits.shape[1]
    if classes == 1:
        return logits, covariance[:, 0]
    others = np.where(np.eye(classes, dtype=bool), -np.inf, logits[:, None, :])
    gradient = np.eye(classes) - softmax(others, axis=2)
    return logits - logsumexp(others, axis=2), ((gradient @ covariance) * gradient).sum(axis=2)
