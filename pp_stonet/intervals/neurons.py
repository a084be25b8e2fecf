"""Each neuron as a regression: the Lasso+OLS variances of Appendix E."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.linalg import cho_factor, cho_solve

from pp_stonet.intervals.output_neuron import (
    LOCATION,
    Network,
    curvature,
    network_at,
    with_jacobian,
)
from pp_stonet.model.block import Layer
from pp_stonet.model.program import Program
from pp_stonet.runtime.keys import as_key, raw_key
from pp_stonet.runtime.rows import (
    Rows,
    Values,
    chunks,
    count_rows,
    padded_size,
    weights_of,
    without_weights,
)
from pp_stonet.train.impute import impute

_CHUNK_ROWS = 4096
_SWEEPS = 20
# Designs are computed in single precision, so a larger condition number is rounding error.
_SINGULAR = 1e10
_IMPUTE = 4


class Neuron(NamedTuple):
    """The regressors that the Lasso kept, and the covariance of their weights and the bias."""

    support: np.ndarray
    covariance: np.ndarray  # the bias comes last


class Effects(NamedTuple):
    """The covariances of one grouping factor's standardised effects."""

    known: np.ndarray  # (group, effect, effect): given the group's own rows
    new: np.ndarray  # (effect, effect): over the population


class Regressions(NamedTuple):
    """One sparse estimate, as Eve's law needs it."""

    neurons: list[list[Neuron]]  # by layer and unit
    residual_variance: np.ndarray  # (output,): step (i) of section 4, under least squares
    effects: dict[str, Effects]


def fit_regressions(
    program: Program,
    values: Values,
    rows: Rows,
    *,
    least_squares: bool,
    temperature: float,
    reselect: bool,
    seed: int,
) -> Regressions:
    """Impute the training rows' latents, and regress each neuron on its selected regressors.

    A linear neuron has `Var(w) = s^2 (D'D)^-1`, with s^2 from least squares on its design D.
    Any other output has the inverse of its information, `(D' diag(c) D)^-1`, where c is the
    curvature of the untempered likelihood: p (1 - p) for a logistic one.

    The selected regressors are those whose weights are not zero. Plain stochastic gradients leave
    few exact zeros, so with `reselect` a Lasso chooses among a linear output's regressors.
    """
    count = round(weights_of(rows).sum())
    totals: Any = None
    for chunk, weight, noiseless, layers in _imputed_layers(program, values, rows, seed):
        parts = [_moments(layer, layer.value, weight) for layer in layers[:-1]]
        if least_squares:
            y = np.asarray(chunk[program.target], float).reshape(count_rows(chunk), -1)
            residual = (y - with_jacobian(program, LOCATION, values, chunk)[0])[: len(weight)]
            parts.append(_moments(layers[-1], noiseless.layers[-1].value + residual, weight))
            information, squared_error = weight[:, None], weight @ residual**2
        else:
            curvatures = np.asarray(curvature(program, values, chunk), float)[: len(weight)]
            information, squared_error = temperature * curvatures * weight[:, None], np.empty(0)
            parts.append(_information(layers[-1], information))
        by_group = {
            site: _by_group(design, codes, information[:, 0], len(values[site]))
            for site, (design, codes) in noiseless.groups.items()
        }
        of_chunk = parts, squared_error, by_group
        totals = jax.tree.map(np.add, totals, of_chunk) if totals else of_chunk
    sums, squared_error, by_group = totals
    variance = squared_error / count
    dispersion = variance[0] if least_squares else 1.0
    effects = {site: _effects(x / dispersion, values[site]) for site, x in by_group.items()}

    neurons = []
    for layer, moments in zip(layers, sums, strict=True):
        used = _used(layer)
        by_unit = []
        for unit, weights in enumerate(layer.weight.T):
            kept = np.append(np.flatnonzero(weights[used]), len(used))
            if len(moments) == 1:
                covariance = invert_gram(moments[0][unit][np.ix_(kept, kept)], count)[0]
            else:
                gram, cross, squares = moments
                if reselect and layer is layers[-1]:
                    own = np.append(weights[used], layer.bias[unit])
                    noise = np.sqrt(squares[unit] / count)
                    kept = _lasso_support(gram, cross[:, unit] + gram @ own, noise, len(weights))
                    cross[:, unit], squares[unit] = _without(
                        gram, cross[:, unit], squares[unit], own, kept
                    )
                inverse, rank = invert_gram(gram[np.ix_(kept, kept)], count)
                explained = cross[kept, unit] @ inverse @ cross[kept, unit]
                covariance = inverse * max(squares[unit] - explained, 0) / max(count - rank, 1)
            by_unit.append(Neuron(used[kept[:-1]], covariance))
        neurons.append(by_unit)
    return Regressions(neurons, variance, effects)


def _lasso_support(gram: np.ndarray, cross: np.ndarray, noise: float, sources: int) -> np.ndarray:
    """The regressors that the Lasso keeps at the rate of Assumption A4; the bias comes last."""
    from sklearn.linear_model import lars_path_gram

    count, sums = gram[-1, -1], gram[-1, :-1]
    if not len(sums):
        return np.array([0])
    weights = lars_path_gram(
        cross[:-1] - sums * cross[-1] / count,
        gram[:-1, :-1] - np.outer(sums, sums) / count,
        n_samples=int(count),
        alpha_min=noise * np.sqrt(np.log(max(sources, 2)) / count),
        method="lasso",
        return_path=False,
    )[2]
    return np.append(np.flatnonzero(weights), len(sums))


def _without(
    gram: np.ndarray, cross: np.ndarray, squares: float, weights: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, float]:
    """D'r and r'r once the residual r takes back the terms of the regressors not `kept`."""
    dropped = np.where(np.isin(np.arange(len(weights)), kept), 0, weights)
    return cross + gram @ dropped, squares + 2 * dropped @ cross + dropped @ gram @ dropped


def invert_gram(gram: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """The inverse of D'D and its rank.

    Where D is singular this is modified least squares (mLS; Liu and Yu, 2013): directions in
    which `D / sqrt(n)` has a singular value under 1 / n are left out.
    """
    with contextlib.suppress(np.linalg.LinAlgError):
        inverse = cho_solve(cho_factor(gram), np.eye(len(gram)))
        if np.linalg.norm(gram) * np.linalg.norm(inverse) < _SINGULAR:  # bounds the condition
            return inverse, len(gram)
    eigenvalues, vectors = np.linalg.eigh(gram)
    singular = eigenvalues[0] * _SINGULAR <= eigenvalues[-1]
    floor = max(1 / count, eigenvalues[-1] / _SINGULAR) if singular else 0.0
    kept = eigenvalues > floor
    return (vectors[:, kept] / eigenvalues[kept]) @ vectors[:, kept].T, int(kept.sum())


def _imputed_layers(
    program: Program, values: Values, rows: Rows, seed: int
) -> Iterator[tuple[Values, np.ndarray, Network, list[Layer]]]:
    """By padded chunk: its rows, the real ones' weights, the noise-free net, and imputed layers."""
    size = min(_CHUNK_ROWS, padded_size(count_rows(rows)))
    noise = tuple(site for site in program.row_sites if site.role == "latent")
    for i, (chunk, real) in enumerate(chunks(rows, size)):
        weight, chunk = weights_of(chunk)[:real], without_weights(chunk)
        imputed = noiseless = network_at(program, values, chunk, real)
        if noise:
            key = as_key(raw_key(seed, _IMPUTE, i))
            latents = impute(program, noise, _SWEEPS, values, chunk, key)
            imputed = network_at(program, {**values, **latents}, chunk, real)
        yield chunk, weight, noiseless, imputed.layers


def _by_group(design: np.ndarray, codes: np.ndarray, weight: np.ndarray, groups: int) -> np.ndarray:
    """Each group's weighted Gram matrix (group, effect, effect)."""
    grams = np.zeros((groups, design.shape[1], design.shape[1]))
    np.add.at(grams, codes, weight[:, None, None] * design[:, :, None] * design[:, None, :])
    return grams


def _effects(information: np.ndarray, estimates: Any) -> Effects:
    """Under their standard normal prior. The population's covariance is one step of EM."""
    known = np.linalg.inv(np.eye(information.shape[1]) + information)
    z = np.asarray(estimates, float)
    return Effects(known, z.T @ z / len(z) + known.mean(axis=0))


def _used(layer: Layer) -> np.ndarray:
    return np.flatnonzero(np.any(layer.weight != 0, axis=1))


def _design(layer: Layer) -> np.ndarray:
    return np.column_stack([layer.design[:, _used(layer)], np.ones(len(layer.design))])


def _moments(layer: Layer, response: np.ndarray | Array, weight: np.ndarray) -> list[np.ndarray]:
    # Regressing the Lasso's residual gives the same least-squares residual, without cancellation.
    design = _design(layer)
    residual = np.asarray(response - layer.design @ layer.weight - layer.bias)
    weighted = design.T * weight
    return [weighted @ design, weighted @ residual, weight @ residual**2]


def _information(layer: Layer, curvatures: np.ndarray) -> list[np.ndarray]:
    design = _design(layer)
    return [np.stack([(design.T * by_row) @ design for by_row in curvatures.T])]
