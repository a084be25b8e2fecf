"""The baselines that the post-StoNet is set beside.

Temperature, vector and matrix scaling are those of Guo et al. (2017): each maximises the likelihood
of the validation rows, with no penalty. Each returns a function from logits to probabilities.
"""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from pp_stonet.intervals.scores import class_scores

Calibrator = Callable[[np.ndarray], np.ndarray]
_MOST_ITERATIONS = 300


def temperature(logits: np.ndarray, codes: np.ndarray) -> float:
    def loss(log_temperature: float) -> float:
        return _loss_and_slope(np.asarray(logits, float) / math.exp(log_temperature), codes)[0]

    return math.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x)


def temperature_scaling(logits: np.ndarray, codes: np.ndarray) -> Calibrator:
    found = temperature(logits, codes)
    return lambda new: softmax(np.asarray(new, float) / found, axis=1)


def vector_scaling(logits: np.ndarray, codes: np.ndarray) -> Calibrator:
    """A slope and a bias for each class."""
    start = np.ones(logits.shape[1])
    return _affine(logits, codes, start, np.multiply, lambda z, slope: (z * slope).sum(axis=0))


def matrix_scaling(logits: np.ndarray, codes: np.ndarray) -> Calibrator:
    """Multinomial regression on the logits."""
    return _affine(logits, codes, np.eye(logits.shape[1]), np.matmul, lambda z, slope: z.T @ slope)


def split_conformal(
    predictions: np.ndarray, y: np.ndarray, new: np.ndarray, level: float
) -> pd.DataFrame:
    """Intervals of one length around the predictions `new`, from absolute held-out residuals."""
    residuals = np.sort(np.abs(np.asarray(y) - predictions))
    rank = math.ceil(round((len(residuals) + 1) * level, 9))
    half = residuals[rank - 1] if rank <= len(residuals) else np.inf
    return pd.DataFrame({"mean": new, "lower": new - half, "upper": new + half})


def probabilities_of(predictions: pd.DataFrame) -> np.ndarray:
    """The class probabilities in what `Fit.predict` returns."""
    return predictions.loc[:, predictions.columns.str.startswith("mean[")].to_numpy()


def score_table(named: dict[str, np.ndarray], codes: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame([{"method": name, **class_scores(p, codes)} for name, p in named.items()])


def _affine(
    logits: np.ndarray, codes: np.ndarray, start: np.ndarray, apply: Callable, pull_back: Callable
) -> Calibrator:
    """Fit `apply(z, weight) + bias`, from the temperature-scaled logits z."""
    first = temperature(logits, codes)
    tempered = np.asarray(logits, float) / first

    def scaled(z: np.ndarray, flat: np.ndarray) -> np.ndarray:
        return apply(z, flat[: start.size].reshape(start.shape)) + flat[start.size :]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = _loss_and_slope(scaled(tempered, flat), codes)
        return loss, np.append(pull_back(tempered, slope), slope.sum(axis=0))

    flat = np.append(start, np.zeros(logits.shape[1]))
    options = {"maxiter": _MOST_ITERATIONS}
    flat = minimize(objective, flat, jac=True, method="L-BFGS-B", options=options).x
    return lambda new: softmax(scaled(np.asarray(new, float) / first, flat), axis=1)


def _loss_and_slope(logits: np.ndarray, codes: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean log loss, and its gradient in the logits."""
    own = np.arange(len(codes)), codes
    log_p = log_softmax(logits, axis=1)
    slope = np.exp(log_p)
    slope[own] -= 1
    return -log_p[own].mean(), slope / len(codes)
