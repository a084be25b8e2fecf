"""Sparse estimates from several starts, by a trainer of the user's choice."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import WEIGHT, Rows, Values, count_rows, take, weights_of
from pp_stonet.train.base import Job, Trained
from pp_stonet.train.options import Options, as_trainer
from pp_stonet.train.search import Rule, Search, choose_penalty

# The search also settles parts of the model, which must not depend on the user's seed.
_SEARCH_SEED = 0
_TRAIN, _ON_POOLS = 2, 10
# A loss that ends this far above its start has diverged, though it may still be finite.
_DIVERGED = 1e3


@dataclass(frozen=True)
class Estimates:
    """What a trainer found."""

    trained: Trained  # one run for each start
    starts: Values  # (chain, ...): where the chains begin
    penalty: float
    search: Search | None
    variances: tuple[float, ...] | None


def estimate(
    program: Program,
    rows: Rows,
    options: Options,
    rule: Rule,
    groups: Any,
    *,
    hold_out: bool = False,
    dense: bool = False,
    search: Search | None = None,
) -> Estimates:
    """Choose lambda by `rule` if the penalty is "auto", then train from each start.

    With `hold_out`, held-out rows are scored at a given lambda too. With `dense`, every other chain
    starts from an estimate at the weakest penalty that the held-out rows allow. A `search`
    that has already run is taken as it is.
    Raises FloatingPointError if a run diverged.
    """
    trainer, seed = as_trainer(options.trainer), options.seed
    if not program.blocks:  # nothing is penalised
        options, hold_out = replace(options, penalty=0.0), False
    if search is None and (options.penalty == "auto" or hold_out):
        search = search_for(program, rows, options, rule, groups)
    rows = _per_observation(rows)
    chosen, pool = search.chosen if search else float(options.penalty), np.arange(count_rows(rows))
    jobs = [Job(chosen, pool, (seed, _TRAIN, k)) for k in range(options.chains)]
    starts = np.arange(options.chains)
    if search and dense and search.weakest < chosen:
        jobs += [job._replace(penalty=search.weakest) for job in jobs[::2]]
        starts[::2] = np.arange(options.chains, len(jobs))
    trained = trainer.run(program, rows, jobs, "training" if options.progress else None)
    require_converged(trained)
    sparse = Trained(*(take(part, slice(options.chains)) for part in trained))
    variances = trainer.working_variances(program)
    return Estimates(sparse, take(trained.values, starts), chosen, search, variances)


def search_for(program: Program, rows: Rows, options: Options, rule: Rule, groups: Any) -> Search:
    """Score held-out rows along `rule`'s values of lambda, or at the one that is given."""
    rule = rule if options.penalty == "auto" else Rule([float(options.penalty)])
    label, count = "choosing penalty" if options.progress else None, round(weights_of(rows).sum())
    trainer, rows = as_trainer(options.trainer), _per_observation(rows)
    return choose_penalty(program, rows, trainer, rule, _SEARCH_SEED, label, groups, count)


def on_pools(
    program: Program, rows: Rows, options: Options, penalty: float, pools: list[np.ndarray]
) -> Values:
    """A quick estimate (pool, ...) from each pool of rows."""
    jobs = [Job(penalty, pool, (_SEARCH_SEED, _ON_POOLS, k)) for k, pool in enumerate(pools)]
    trained = as_trainer(options.trainer).search(program, _per_observation(rows), jobs, None)
    require_converged(trained)
    return trained.values


def _per_observation(rows: Rows) -> Rows:
    """Lambda stands beside the mean loss of one observation."""
    return {**rows, WEIGHT: rows[WEIGHT] / rows[WEIGHT].mean()} if WEIGHT in rows else rows


def require_converged(trained: Trained) -> None:
    loss = trained.trace["loss"]
    if not all(np.isfinite(value).all() for value in (*trained.values.values(), loss[:, -1])):
        raise FloatingPointError("the trainer's objective stopped being finite")
    if (loss[:, -1] > _DIVERGED * (1 + np.abs(loss[:, 0]))).any():
        raise FloatingPointError("the trainer's objective grew without bound")
