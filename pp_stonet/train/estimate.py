"""Sparse estimates from several starts, by a trainer of the user's choice."""

from dataclasses import dataclass

import numpy as np

from pp_stonet import checks
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import WEIGHT, Rows, count_rows, weights_of
from pp_stonet.train.base import Job, Trained, Trainer
from pp_stonet.train.iro import IRO
from pp_stonet.train.proximal import HMC, Lasso
from pp_stonet.train.search import Rule, Search, choose_penalty
from pp_stonet.train.sghmc import SGHMC
from pp_stonet.train.sieve import Sieve

_BY_NAME: dict[str, Trainer] = {t.name: t for t in (HMC(), SGHMC(), IRO(), Lasso(), Sieve())}
_TRAIN = 2
# A loss that ends this far above its start has diverged, though it may still be finite.
_DIVERGED = 1e3


@dataclass(frozen=True)
class Estimates:
    """What a trainer found."""

    trained: Trained  # one run for each start
    penalty: float
    search: Search | None
    variances: tuple[float, ...] | None


def as_trainer(trainer: str | Trainer) -> Trainer:
    if isinstance(trainer, Trainer):
        return trainer
    return _BY_NAME[checks.one_of("trainer", trainer, _BY_NAME)]


def estimate(
    program: Program,
    rows: Rows,
    *,
    trainer: Trainer,
    penalty: float | str,
    starts: int,
    seed: int,
    progress: bool,
    groups: np.ndarray | None,
    rule: Rule,
    hold_out: bool,
) -> Estimates:
    """Choose lambda if `penalty` is "auto", by `rule`, then train from each start.

    With `hold_out`, held-out rows are scored at a given lambda too.
    Raises FloatingPointError if a run diverged.
    """
    count = round(weights_of(rows).sum())
    if WEIGHT in rows:  # lambda stands beside the mean loss of one observation
        rows = {**rows, WEIGHT: rows[WEIGHT] / rows[WEIGHT].mean()}
    search, label = None, "choosing penalty" if progress else None
    if penalty == "auto" or hold_out:
        rule = rule if penalty == "auto" else Rule([float(penalty)])
        search = choose_penalty(program, rows, trainer, rule, seed, label, groups, count)
    chosen = search.chosen if search else float(penalty)
    pool = np.arange(count_rows(rows))
    jobs = [Job(chosen, pool, (seed, _TRAIN, start)) for start in range(starts)]
    trained = trainer.run(program, rows, jobs, "training" if progress else None)
    require_converged(trained)
    return Estimates(trained, chosen, search, trainer.working_variances(program))


def require_converged(trained: Trained) -> None:
    loss = trained.trace["loss"]
    if not all(np.isfinite(value).all() for value in (*trained.values.values(), loss[:, -1])):
        raise FloatingPointError("the trainer's objective stopped being finite")
    if (loss[:, -1] > _DIVERGED * (1 + np.abs(loss[:, 0]))).any():
        raise FloatingPointError("the trainer's objective grew without bound")
