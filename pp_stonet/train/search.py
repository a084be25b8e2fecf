"""Choose lambda by the loss on held-out rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import distributions as dist
from scipy.special import ndtri

from pp_stonet.model import evaluate
from pp_stonet.model.johnson_su import JohnsonSU
from pp_stonet.model.program import Program
from pp_stonet.runtime.folds import independent_units, make_folds, training_pools
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.rows import Rows, Values, count_rows, take, weights_of
from pp_stonet.train.base import Job, Trainer
from pp_stonet.train.design_effect import correlation

_MOST_EXTENSIONS = 2
_FOLDS = 5
_MOST_SCORED = 10_000
_SEARCH = 1


class Rule(NamedTuple):
    """How lambda is chosen: the largest whose held-out loss is near the least."""

    penalties: Sequence[float] | None = None  # rising; by default the trainer's, and more if needed
    held_out: float = 400  # folds are used until they hold so many rows
    tolerance: float = 1.0  # in standard errors
    # Or the paper's rule: the lambda whose intervals, with the training error as their noise,
    # cover the share of the held-out rows that is nearest to this.
    coverage: float | None = None
    deal: bool = False  # as in `make_folds`


class Search(NamedTuple):
    """The lambdas tried, in rising order, and what was chosen."""

    penalties: np.ndarray
    loss: np.ndarray  # mean negative log likelihood of held-out rows
    loss_se: np.ndarray  # standard error of the difference from the best
    chosen: float
    weakest: float  # the least lambda whose loss is within two standard errors of the best
    optimism: float  # at the chosen lambda: held-out over in-sample squared error
    weights_left: float  # at the chosen lambda: the median over the folds
    correlation: float | None = None  # at the chosen lambda: of held-out residuals within a group


class _Scores(NamedTuple):
    """Arrays are (penalty, held-out row, ...), or else (penalty,)."""

    loss: np.ndarray
    residual: np.ndarray
    training_error: np.ndarray  # of the estimate that did not see the row
    optimism: np.ndarray
    weights_left: np.ndarray
    normal: np.ndarray  # whether `loss` leaves out a normal target's own term


def choose_penalty(
    program: Program,
    rows: Rows,
    trainer: Trainer,
    rule: Rule,
    seed: int,
    progress: str | None,
    groups: np.ndarray | None,
    count: int,
) -> Search:
    """Cross-validate, with `groups` kept whole. The rows stand for `count` observations."""
    units = independent_units(rows, program.target) if groups is None else groups
    folds = make_folds(units, _FOLDS, np.random.default_rng(raw_key(seed, _SEARCH)), rule.deal)
    if groups is None:
        folds = folds[: math.ceil(min(rule.held_out / len(folds[0]), _FOLDS))]
    held = np.concatenate([fold[:_MOST_SCORED] for fold in folds])
    weight, unit = weights_of(rows)[held], np.unique(units[held], return_inverse=True)[1]
    share = weight / weight.sum()

    def score(penalties: np.ndarray) -> _Scores:
        return _cross_validate(program, rows, trainer, folds, penalties, seed, progress)

    penalties = np.array(rule.penalties or trainer.penalties(program, count))
    scores = score(penalties)
    losses = _comparable(scores, share)
    for _ in range(0 if rule.penalties else _MOST_EXTENSIONS):
        if np.argmin(losses @ share) < len(penalties) - 1:
            break
        more = penalties[-1] * np.array([2.0, 4.0])
        penalties = np.concatenate([penalties, more])
        scores = _Scores(*map(np.concatenate, zip(scores, score(more), strict=True)))
        losses = _comparable(scores, share)

    loss = losses @ share
    if not np.isfinite(loss).any():
        raise FloatingPointError("the loss was not finite at any penalty")
    with np.errstate(invalid="ignore"):
        centred = losses - loss[:, None]
        terms = share * (centred - centred[np.argmin(loss)])
    se = np.array([np.linalg.norm(np.bincount(unit, own)) for own in terms])
    chosen = np.flatnonzero(loss <= loss.min() + rule.tolerance * se)[-1]
    if rule.coverage is not None:
        reach = ndtri((1 + rule.coverage) / 2) ** 2 * scores.training_error
        miss = np.abs(((scores.residual**2).sum(axis=2) <= reach) @ share - rule.coverage)
        chosen = np.argmin(np.where(np.isfinite(loss), miss, np.inf))
    within = None if groups is None else correlation(scores.residual[chosen], unit)
    optimism = float(scores.optimism[chosen])
    left = float(scores.weights_left[chosen])
    weakest = min(chosen, np.flatnonzero(loss <= loss.min() + 2 * se)[0])
    largest, least = penalties[[chosen, weakest]].tolist()
    return Search(penalties, loss, se, largest, least, optimism, left, within)


def _comparable(scores: _Scores, share: np.ndarray) -> np.ndarray:
    """The losses, with normal responses scored at one noise size: the least held-out error.

    Each estimate's own noise size is its training error. Where there is little noise, that would
    penalise a good fit for its small variance, and choose a much worse one.
    """
    losses = scores.loss
    if scores.normal.all():
        squares = np.where(np.isfinite(scores.residual), scores.residual, np.inf) ** 2
        variance = np.maximum((share @ squares).min(axis=0), 1e-30)
        with np.errstate(invalid="ignore"):
            losses = losses + 0.5 * (squares / variance + np.log(2 * np.pi * variance)).sum(axis=2)
    return np.where(np.isfinite(losses), losses, np.inf)


def _cross_validate(
    program: Program,
    rows: Rows,
    trainer: Trainer,
    folds: list[np.ndarray],
    penalties: np.ndarray,
    seed: int,
    progress: str | None,
) -> _Scores:
    pools = training_pools(folds, count_rows(rows))
    jobs = [
        Job(penalty, pool, (seed, _SEARCH, k))
        for k, pool in enumerate(pools)
        for penalty in penalties
    ]
    trained = trainer.search(program, rows, jobs, progress)
    by_fold = trained.split(len(folds))
    left = np.median(trained.trace["weights_left"][:, -1].reshape(len(folds), -1), axis=0)
    parts, is_held, weights = [], [], []
    for fold, pool, own in zip(folds, pools, by_fold, strict=True):
        held = fold[:_MOST_SCORED]
        scored = np.concatenate([held, pool[:: math.ceil(len(pool) / _MOST_SCORED)]])
        parts.append(evaluate.evaluate(_score_row, program, own, take(rows, scored)))
        is_held.append(np.arange(len(scored)) < len(held))
        weights.append(weights_of(rows)[scored])
    loss, residual, error, normal = (np.hstack(x).astype(float) for x in zip(*parts, strict=True))
    out, weight = np.concatenate(is_held), np.concatenate(weights)
    outside, inside = (np.average(error[:, m], 1, weight[m]) for m in (out, ~out))
    own_fold = [x[2][:, ~m].mean(axis=1) for x, m in zip(parts, is_held, strict=True)]
    training = np.repeat(np.transpose(own_fold), [m.sum() for m in is_held], axis=1)
    optimism = outside / np.maximum(inside, 1e-30)
    return _Scores(loss[:, out], residual[:, out], training, optimism, left, normal[:, 0])


def _score_row(program: Program, values: Values, row: Rows, key: Array) -> tuple[Array, ...]:
    """A row's loss (less the target's, if that is normal), residuals, error, and if it is."""
    run = evaluate.run_row(program, values, row, key)
    own = -evaluate.log_likelihood(program, values, row, key, run)
    y, mean = row[program.target][0], evaluate.mean(program, values, row, key, run)
    if evaluate.is_categorical(run.response):
        y = jnp.arange(len(mean)) == y
    residual = jnp.ravel(y - mean)
    normal = isinstance(run.response, dist.Normal | JohnsonSU) and not program.live_sites
    loss = -run.log_others[0] - (run.log_factors[0] if normal else -own)
    error = own if run.response.support.is_discrete else residual @ residual
    return loss, residual, error, jnp.asarray(normal)
