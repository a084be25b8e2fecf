"""The pilot that sets the noise floor m, in: variance = m^2 + sigma(x)^2.

Outside the identity link, and for a mixture, that is the variance of the family's own residual.

A net can pass through its training rows, above all if they are few or some are repeated, so they
do not bound the noise from below, and its prior must. As BART does (Chipman, George and McCulloch,
2010), we take the bound from a rough fit: m is half the error of brief chains on rows that they
did not see. If it is smaller at the rows that they expect to be quietest, it is taken there.
"""

import math

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from pp_stonet.model import evaluate
from pp_stonet.model.censored import EXACT
from pp_stonet.model.program import Program
from pp_stonet.model.specification import SCALES
from pp_stonet.model.summand import MEAN
from pp_stonet.posterior.chains import brief_chains
from pp_stonet.posterior.start import chain_start
from pp_stonet.runtime.folds import independent_units, make_folds, training_pools
from pp_stonet.runtime.rows import (
    CENSORING,
    LARGE_TABLE,
    Rows,
    Values,
    count_rows,
    take,
    weights_of,
    without_weights,
)
from pp_stonet.terms.group_effects import GroupEffects
from pp_stonet.train.estimate import on_pools
from pp_stonet.train.options import Options

_SHARE = 0.5  # of the held-out error; the rest may be due to the unknown weights
_FOLDS, _MOST_FOLDS, _ENOUGH_ROWS = 5, 4, 400
_PARTS, _ALPHA = np.array([1 / 2, 1 / 4, 1 / 8, 1 / 16]), 0.05
_FARTHEST = 3  # robust standard deviations, beyond which a residual counts no more


def noise_floor(
    program: Program, rows: Rows, options: Options, penalty: float
) -> tuple[float, ...]:
    """Each target's m. The chains start from estimates at `penalty`."""
    count, plain = count_rows(rows), without_weights(rows)
    folds = make_folds(independent_units(rows, program.target), _FOLDS, np.random.default_rng(0))
    folds = folds[: min(math.ceil(_ENOUGH_ROWS / len(folds[0])), _MOST_FOLDS)]
    pools = training_pools(folds, count)
    estimates = on_pools(program, rows, options, penalty, pools)
    if count <= LARGE_TABLE and not program.live_sites:
        rng = np.random.default_rng(0)
        starts = [chain_start(program, take(estimates, k), rows, rng) for k in range(len(pools))]
        draws = brief_chains(program, rows, starts, pools, "pilot" if options.progress else None)
    else:
        draws = {name: x[:, None] for name, x in estimates.items()}
    held = take(rows, np.concatenate(folds))
    residuals, noise, expected = _on_folds(program, draws, plain, folds)
    if steady := _steady_group_effects(program, draws):
        # A small group leaves its effects unknown, and that part of the error is no noise.
        rest = _on_folds(program, draws | steady, plain, folds)[2]
        residuals = residuals * np.sqrt(np.minimum(rest / expected, 1))
    # The floor must lie under the quietest rows. Constant noise shows where the mean is known.
    orders = np.argsort(noise if _noise_varies(program) else expected, axis=1, kind="stable")
    weights = weights_of(held) * (held[CENSORING] == EXACT if CENSORING in held else 1)
    # The rows that are seen may be the extreme ones, so a censored row counts as having no error.
    share = _SHARE * math.sqrt(weights.sum() / weights_of(held).sum())
    errors = [least_error(own[at], weights[at]) for own, at in zip(residuals, orders, strict=True)]
    return tuple(float(f"{share * error:.2g}") for error in errors)


def _on_folds(
    program: Program, draws: Rows, rows: Rows, folds: list[np.ndarray]
) -> tuple[np.ndarray, ...]:
    """(target, held-out row): residuals, and the squares expected of the noise and of them."""
    found = [
        evaluate.evaluate(_errors, program, take(draws, k), take(rows, fold))
        for k, fold in enumerate(folds)
    ]
    each, sizes = (
        np.hstack(own).reshape(-1, sum(map(len, folds)), math.prod(own[0].shape[2:]))
        for own in zip(*found, strict=True)
    )
    noise = np.median(sizes, axis=0).T ** 2
    return np.median(each, axis=0).T, noise, noise + each.var(axis=0).T


def _noise_varies(program: Program) -> bool:
    specification = program.fixed["specification"]
    noise = specification.likelihood.noise_parameter
    return not noise.is_site or specification.predictor(noise.name) is not None


def _steady_group_effects(program: Program, draws: Rows) -> Values:
    """The sites of the mean's group effects, with each chain's average in all its draws."""
    terms = program.fixed["specification"].terms_of(MEAN)
    stems = tuple(stem for x in terms if isinstance(x, GroupEffects) for stem in x.stems)
    return {
        name: np.broadcast_to(np.mean(x, axis=1, keepdims=True), x.shape)
        for name, x in draws.items()
        if name.startswith(stems)
    }


def least_error(residuals: np.ndarray, weights: np.ndarray) -> float:
    """The residuals' size, or less if the first ones show beyond doubt that theirs is less.

    The first half, quarter and so on each give an upper confidence bound on their own size.
    """
    known = (weights > 0) & np.isfinite(residuals)
    if not known.any():
        return 0.0
    sizes, weights = np.abs(residuals[known]).astype(float), weights[known]
    variances = [_mean_square(sizes, weights)]
    for count in 1 + np.searchsorted(np.cumsum(weights), _PARTS * weights.sum()):
        own = weights[:count]
        effective = own.sum() ** 2 / (own @ own)
        margin = effective / scipy.stats.chi2.ppf(_ALPHA / len(_PARTS), effective)
        variances.append(margin * _mean_square(sizes[:count], own))
    return math.sqrt(min(variances))


def _mean_square(sizes: np.ndarray, weights: np.ndarray) -> float:
    usual = np.quantile(sizes, 0.8, weights=weights, method="inverted_cdf") / scipy.stats.norm.ppf(
        0.9
    )
    return float(np.average(np.minimum(sizes, _FARTHEST * usual) ** 2, weights=weights))


def _errors(program: Program, values: Values, row: Rows, key: Array) -> tuple[Array, Array]:
    """A row's residual and its noise's size, in the units of the family's site."""
    specification = program.fixed["specification"]
    noise, y = specification.likelihood.noise_parameter, row[program.target]
    response = evaluate.response(program, values, row, key)
    residual = noise.residual(response, y) if noise.residual else y - response.mean
    size = jnp.broadcast_to(noise.value(response) ** noise.power, residual.shape)
    unit = program.numbers[SCALES][0, 1] if noise.has_units else 1.0
    return residual[0] / unit, size[0] / unit
