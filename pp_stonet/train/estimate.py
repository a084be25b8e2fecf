"""Sparse estimates from several starts, by a trainer of the user's choice."""

from dataclasses import dataclass

import numpy as np

from pp_stonet.model.program import Program, Rows
from pp_stonet.model.rows import count_rows
from pp_stonet.train.loop import Job, Trained, default_steps, train
from pp_stonet.train.search import Search, choose_penalty

TRAINERS = ("hmc",)
_TRAIN = 2


@dataclass(frozen=True)
class Estimates:
    """What a trainer found."""

    trained: Trained  # one run for each start
    penalty: float
    search: Search | None


def estimate(
    program: Program,
    rows: Rows,
    *,
    trainer: str,
    penalty: float | str,
    starts: int,
    seed: int,
    progress: bool,
) -> Estimates:
    """Choose lambda if `penalty` is "auto", then train from each start on all rows.

    Raises FloatingPointError if an estimate is not finite.
    """
    count = count_rows(rows)
    steps = default_steps(count)
    search = None
    if isinstance(penalty, str):
        label = "choosing penalty" if progress else None
        search = choose_penalty(program, rows, steps=steps, seed=seed, progress=label)
        penalty = search.chosen
    jobs = [Job(penalty, np.arange(count), (seed, _TRAIN, start)) for start in range(starts)]
    label = "training" if progress else None
    trained = train(program, rows, jobs, imputed=program.row_sites, steps=steps, progress=label)
    last = [*trained.values.values(), trained.trace["objective"][:, -1]]
    if not all(np.isfinite(value).all() for value in last):
        raise FloatingPointError("the trainer's objective stopped being finite")
    return Estimates(trained, penalty, search)
