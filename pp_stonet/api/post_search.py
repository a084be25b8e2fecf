"""Five-fold cross-validation: the post-StoNet's lambda, and its noise from out-of-fold residuals.

Every row is held out once. A correction gains too little for one fold to show, and the ratio of the
out-of-fold to the in-sample error is much steadier when both come from the same rows.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from pp_stonet.model import evaluate
from pp_stonet.model.keys import raw_key
from pp_stonet.model.program import Program, Rows
from pp_stonet.model.rows import count_rows, take
from pp_stonet.train.base import Job, Trainer
from pp_stonet.train.search import Search

_FOLDS = 5
_SEARCH = 1
# The one-standard-error rule gives away accuracy to drop inputs, and features are not reported.
_TOLERATED_SE = 0.25


def cross_validate(
    program: Program,
    rows: Rows,
    trainer: Trainer,
    penalties: Sequence[float] | np.ndarray,
    *,
    classes: bool,
    coverage: float | None,
    seed: int,
    progress: bool,
) -> Search:
    """Choose among rising `penalties` by log loss or squared error, or else by the paper's rule.

    That takes the lambda whose intervals, with the in-sample error as their noise, cover the share
    of the held-out rows that is nearest to `coverage`.
    """
    count, penalties = count_rows(rows), np.asarray(penalties, float)
    fold_of = np.random.default_rng(raw_key(seed, _SEARCH)).permutation(count) % _FOLDS
    jobs = [
        Job(penalty, np.flatnonzero(fold_of != fold), (seed, _SEARCH, fold))
        for fold in range(_FOLDS)
        for penalty in penalties
    ]
    values = trainer.search(program, rows, jobs, "choosing penalty" if progress else None).values
    outside, inside = np.empty((2, len(penalties), count))
    for fold in range(_FOLDS):
        own = take(values, slice(fold * len(penalties), (fold + 1) * len(penalties)))
        fn = evaluate.log_likelihood if classes else evaluate.mean
        found = evaluate.evaluate(fn, program, own, rows, seed).astype(float)
        errors, held = -found if classes else (rows[program.target] - found) ** 2, fold_of == fold
        outside[:, held] = errors[:, held]
        inside[:, held] = errors[:, ~held].mean(axis=1, keepdims=True)

    loss = np.nan_to_num(outside.mean(axis=1), nan=np.inf, posinf=np.inf)
    if not np.isfinite(loss).any():
        raise FloatingPointError("the loss was not finite at any penalty")
    with np.errstate(invalid="ignore"):
        se = (outside - outside[np.argmin(loss)]).std(axis=1, ddof=1) / math.sqrt(count)
    if coverage is None:
        chosen = int(np.flatnonzero(loss <= loss.min() + _TOLERATED_SE * se)[-1])
    else:
        covered = (outside <= ndtri((1 + coverage) / 2) ** 2 * inside).mean(axis=1)
        chosen = int(np.argmin(np.where(np.isfinite(loss), np.abs(covered - coverage), np.inf)))
    optimism = loss[chosen] / max(inside[chosen].mean(), 1e-30)
    if not classes:  # a Search holds negative log likelihoods: here, of normal noise of that size
        loss, se = 0.5 * np.log(2 * np.pi * np.e * loss), se / (2 * loss)
    return Search(penalties, loss, se, float(penalties[chosen]), float(optimism))
