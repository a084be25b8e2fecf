"""Choose lambda by the loss on held-out rows."""

import math
from typing import NamedTuple

import numpy as np
from jax import Array

from pp_stonet.model import evaluate
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import count_rows, take
from pp_stonet.train.base import Job, Trainer
from pp_stonet.train.runner import raw_key

_MOST_EXTENSIONS = 2
_FOLDS = 5
_ENOUGH_HELD_OUT = 400
_MOST_SCORED = 10_000
_SEARCH = 1


class Search(NamedTuple):
    """The lambdas tried, in rising order, and what was chosen."""

    penalties: np.ndarray
    loss: np.ndarray  # mean negative log likelihood of held-out rows
    loss_se: np.ndarray  # standard error of the difference from the best
    chosen: float
    optimism: float  # at the chosen lambda: held-out over in-sample squared error


def choose_penalty(
    program: Program, rows: Rows, trainer: Trainer, *, seed: int, progress: str | None
) -> Search:
    """The largest lambda whose held-out loss is within one standard error of the best."""
    count = count_rows(rows)
    order = np.random.default_rng(raw_key(seed, _SEARCH)).permutation(count)
    folds = np.array_split(order, _FOLDS)
    folds = folds[: math.ceil(_ENOUGH_HELD_OUT / len(folds[0]))]

    def score(penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _cross_validate(program, rows, trainer, folds, penalties, seed, progress)

    penalties = trainer.penalties(program, count)
    losses, optimism = score(penalties)
    for _ in range(_MOST_EXTENSIONS):
        best = int(np.argmin(losses.mean(axis=1)))
        if best < len(penalties) - 1:
            break
        more = penalties[-1] * np.array([2.0, 4.0])
        penalties = np.concatenate([penalties, more])
        losses, optimism = map(np.concatenate, zip((losses, optimism), score(more), strict=True))

    loss = losses.mean(axis=1)
    if not np.isfinite(loss).any():
        raise FloatingPointError("the loss was not finite at any penalty")
    with np.errstate(invalid="ignore"):
        se = (losses - losses[np.argmin(loss)]).std(axis=1, ddof=1) / math.sqrt(losses.shape[1])
    chosen = np.flatnonzero(loss <= loss.min() + se)[-1]
    return Search(penalties, loss, se, float(penalties[chosen]), float(optimism[chosen]))


def _cross_validate(
    program: Program,
    rows: Rows,
    trainer: Trainer,
    folds: list[np.ndarray],
    penalties: np.ndarray,
    seed: int,
    progress: str | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Held-out losses (penalty, row), and each penalty's optimism."""
    pools = [np.setdiff1d(np.arange(count_rows(rows)), fold) for fold in folds]
    jobs = [
        Job(penalty, pool, (seed, _SEARCH, k))
        for k, pool in enumerate(pools)
        for penalty in penalties
    ]
    values = trainer.search(program, rows, jobs, progress).values
    losses, outside, inside = [], [], []
    for k, (fold, pool) in enumerate(zip(folds, pools, strict=True)):
        own = take(values, slice(k * len(penalties), (k + 1) * len(penalties)))
        held = fold[:_MOST_SCORED]
        scored = np.concatenate([held, pool[:: math.ceil(len(pool) / _MOST_SCORED)]])
        loss, error = evaluate.evaluate(_loss_and_error, program, own, take(rows, scored))
        losses.append(np.where(np.isfinite(loss), loss, np.inf)[:, : len(held)])
        outside.append(error[:, : len(held)])
        inside.append(error[:, len(held) :])
    optimism = np.hstack(outside).mean(axis=1) / np.maximum(np.hstack(inside).mean(axis=1), 1e-30)
    return np.hstack(losses).astype(float), optimism


def _loss_and_error(program: Program, values: Values, row: Rows, key: Array) -> tuple[Array, Array]:
    fn = evaluate.response(program, values, row, key)
    loss = -evaluate.log_likelihood(program, values, row, key)
    if fn.support.is_discrete or not evaluate.offers(fn, "mean"):
        return loss, loss
    return loss, ((row[program.target] - fn.mean) ** 2).sum()
