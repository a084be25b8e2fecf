"""Eve's-law intervals: section 4 and equations (A12)-(A13) of the StoNet paper.

The law gives the variance of the net's output. An interval for anything that depends on the output,
such as the mean under a link, is the image of the output's interval: the paper's transformation of
the end points.
"""

from collections.abc import Sequence
from functools import cached_property

import jax
import numpy as np
from jax import Array
from numpyro import distributions as dist
from scipy.special import expit, logsumexp, ndtri, softmax

from pp_stonet.intervals import further_parameters, output_neuron
from pp_stonet.intervals.neurons import Neuron, Regressions, fit_regressions
from pp_stonet.intervals.output_neuron import LOCATION, LOGITS, WITH_LOCATION, Network, network_at
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model import evaluate
from pp_stonet.model.block import Layer
from pp_stonet.model.distributions import innermost, is_categorical
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import (
    EXTRAPOLATION,
    GROUP,
    LINK,
    ONWARD,
    TYPICAL_GROUP,
    Rows,
    Values,
    count_rows,
    evenly,
    take,
    weights_of,
    without_weights,
)

_PROBED_ROWS = 64
# Across the output's interval. A middle class's probability has its peak between the end points.
_STEPS = np.linspace(-1, 1, 9)
_WITH_NORMAL_NOISE = (*WITH_LOCATION, dist.LogNormal)
_USE_THE_POSTERIOR = 'Use method="posterior", on a fit with draws.'


def predicts_responses(program: Program, values: Values, rows: Rows) -> bool:
    """Whether the law gives an interval for a new response, or for the probabilities of classes."""
    fn = innermost(evaluate.response_shape(program, values, rows))
    classes = is_categorical(fn) or fn.support is dist.constraints.boolean
    return _has_one_output_neuron(program) and (classes or isinstance(fn, _WITH_NORMAL_NOISE))


def _has_one_output_neuron(program: Program) -> bool:
    """Row latents of a user's own have no value at which to take it."""
    return program.called_once and all(site.held for site in program.own_row_sites)


class Eve:
    """Eve's law for the first block, at some sparse estimates. It is built once for any rows.

    Args:
        optimism: Multiplies the training error of step (i), where held-out rows show it too small.
        reselect, temperature: As in `fit_regressions`.
        varying_noise: Whether the estimates give each row a size of noise of its own.
    """

    def __init__(
        self,
        program: Program,
        estimates: Rows,
        rows: Rows,
        *,
        optimism: float,
        reselect: bool,
        seed: int,
        temperature: float = 1.0,
        varying_noise: bool = False,
    ) -> None:
        self.estimates = jax.device_put([take(estimates, k) for k in range(count_rows(estimates))])
        response = evaluate.response_shape(program, self.estimates[0], rows)
        if not (_has_one_output_neuron(program) and output_neuron.has_mean(response)):
            raise ValueError(
                "Eve's law needs a model that calls its StoNet once, has no row latents of its "
                f"own, and whose response has a mean. {_USE_THE_POSTERIOR}"
            )
        self.program, self.response = program, innermost(response)
        self.optimism, self.rows, self.varying_noise = max(optimism, 1.0), rows, varying_noise
        probe = take(without_weights(rows), evenly(count_rows(rows), _PROBED_ROWS))
        self.least_squares = not varying_noise and bool(
            output_neuron.is_least_squares(program, self.estimates[0], probe)
        )
        self._covariances: dict[int, np.ndarray] = {}  # of the further parameters, by estimate
        self.regressions = [
            fit_regressions(
                program,
                values,
                rows,
                least_squares=self.least_squares,
                temperature=temperature,
                reselect=reselect,
                seed=seed,
            )
            for values in self.estimates
        ]

    def interval(self, rows: Rows, level: float, of: str) -> Interval:
        """Equation (7), with its end points averaged over the estimates."""
        if of == "observation" and not isinstance(self.response, _WITH_NORMAL_NOISE):
            raise ValueError(
                "Eve's interval for a new observation needs normal or log-normal noise. Ask for "
                "of='mean', use method='posterior', or fit with family='gaussian'."
            )
        quantile = float(ndtri((1 + level) / 2))

        def averaged(chunk: Rows, _: Array) -> Interval:
            ends = np.mean(
                [self._one(k, chunk, quantile, of) for k in range(len(self.estimates))], 0
            )
            return Interval(*(ends[..., 0] if ends.shape[-1] == 1 else ends))

        # A new group gets no effects, and their variance instead.
        typical = {
            k: np.where(x < 0, TYPICAL_GROUP, x) for k, x in rows.items() if k.endswith(GROUP)
        }
        return evaluate.over_chunks(averaged, {**rows, **typical}, np.zeros(count_rows(rows)), 0)

    def _one(self, start: int, rows: Rows, quantile: float, of: str) -> np.ndarray:
        """The fields of an `Interval`, each (row, component), from one sparse estimate."""
        values, regressions, rows = self.estimates[start], self.regressions[start], dict(rows)
        far = np.hypot(rows.pop(EXTRAPOLATION, 0.0), rows.pop(ONWARD, 0.0), dtype=float)
        far = far.reshape(-1, 1) ** 2
        network = network_at(self.program, values, rows, count_rows(rows))
        covariance = propagate(network.layers, network.slopes, regressions.neurons)
        covariance[:, 0, 0] += _of_group_effects(network, regressions)

        def with_covariance(of: str, covariance: np.ndarray) -> tuple[np.ndarray, ...]:
            found = output_neuron.with_jacobian(self.program, of, values, rows)
            value, jacobian = (np.asarray(x, float) for x in found)
            return value, jacobian @ covariance, jacobian @ covariance @ jacobian.mT

        if of == "mean" and is_categorical(self.response) and covariance.shape[1] > 1:
            logits, _, of_logits = with_covariance(LOGITS, covariance)
            centre, variance = _log_odds(logits, of_logits)
            return expit(_symmetric(centre, quantile * np.sqrt(variance + far)))

        covariance = covariance + far[:, :, None] * np.eye(covariance.shape[1])
        value, cross, own = with_covariance(LOCATION if of == "observation" else of, covariance)
        variance = np.diagonal(own, axis1=1, axis2=2)
        if of == "observation":
            return self._of_observation(start, rows, value, variance, quantile)
        if self.least_squares:
            return _symmetric(value, quantile * np.sqrt(variance))
        if covariance.shape[1] == 1:
            image = self._image(values, rows, of, quantile * np.sqrt(covariance[:, 0]))
        else:  # each component moves the outputs in the direction in which it is least sure
            moves = quantile * cross / np.sqrt(np.maximum(variance, 1e-300))[:, :, None]
            each = [self._image(values, rows, of, moves[:, k])[..., k] for k in range(len(value.T))]
            image = np.stack(each, axis=-1)
        ends = np.stack([value, value, image.min(axis=0), image.max(axis=0)])

        sites = further_parameters.trained_sites(self.program, values, network.linear)
        slopes = further_parameters.jacobian(self.program, sites, of, values, rows) if sites else 0
        if not np.any(slopes):
            return ends
        slopes = np.asarray(slopes, float)
        added = ((slopes @ self._covariance_of(sites, start)) * slopes).sum(axis=2)
        return further_parameters.widened(ends, quantile * np.sqrt(added), self._link_of(of))

    def _link_of(self, of: str) -> str:
        """The scale on which a quantity that depends on further parameters has no bounds."""
        if of == LINK or isinstance(self.response, WITH_LOCATION):
            return "identity"
        return "logit" if is_categorical(self.response) else "log"

    def _image(self, values: Values, rows: Rows, of: str, half: np.ndarray) -> np.ndarray:
        """A quantity (step, row, component) across the outputs' interval of half-width `half`."""
        moves = (_STEPS[:, None, None] * half).astype(np.float32)
        return np.asarray(output_neuron.moved(self.program, of, values, rows, moves), float)

    def _of_observation(
        self, start: int, rows: Rows, location: np.ndarray, variance: np.ndarray, quantile: float
    ) -> np.ndarray:
        values, noise = self.estimates[start], self.regressions[start].residual_variance
        if not self.least_squares:
            noise = np.asarray(output_neuron.noise_variance(self.program, values, rows), float)
            noise = noise * (self._training_errors[start] if self.varying_noise else 1.0)
        ends = _symmetric(location, quantile * np.sqrt(variance + self.optimism * noise))
        if not isinstance(self.response, dist.LogNormal):
            return ends
        ends[0] += noise / 2
        return np.exp(ends)

    @cached_property
    def _training_errors(self) -> list[float]:
        """Step (i) under noise of varying size: the mean square of the standardised residuals."""
        rows, weights = without_weights(self.rows), weights_of(self.rows)
        squares = (output_neuron.squared_residuals(self.program, x, rows) for x in self.estimates)
        return [float(np.average(own, weights=weights)) for own in squares]

    def _covariance_of(self, sites: tuple[str, ...], start: int) -> np.ndarray:
        if start not in self._covariances:
            values = self.estimates[start]
            self._covariances[start] = further_parameters.covariance(
                self.program, sites, values, self.rows
            )
        return self._covariances[start]


def _symmetric(centre: np.ndarray, half: np.ndarray) -> np.ndarray:
    return np.stack([centre, centre, centre - half, centre + half])


def _of_group_effects(network: Network, regressions: Regressions) -> np.ndarray:
    """The variance (row,) that trained group effects add to the first output."""
    variance = np.zeros(len(network.output))
    for site, (design, codes) in network.groups.items():
        known, new = regressions.effects[site]
        covariance = np.where(codes[:, None, None] < 0, new, known[codes])
        variance += np.einsum("ra,rab,rb->r", design, covariance, design)
    return variance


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
