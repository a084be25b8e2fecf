"""Coverage by K-fold cross-validation, for fits whose rows importance sampling cannot leave out.

Where Pareto k is high, a net may have passed through the rows, and their leave-one-out intervals
are then nearly those of the fit itself. So chains run on briefly, each without a fold of the rows.
"""

import numpy as np

from pp_stonet.model.program import Program
from pp_stonet.posterior.chains import brief_chains
from pp_stonet.posterior.diagnostics import MOST_LEFT_OUT, coverage
from pp_stonet.posterior.pointwise import pointwise
from pp_stonet.runtime.folds import independent_units, make_folds, training_pools
from pp_stonet.runtime.rows import Rows, Values, count_rows, observations, take, without_weights

_FOLDS, _CHAINS = 5, 4


def refit_coverage(program: Program, rows: Rows, draws: Rows, seed: int) -> Values:
    """The share of held-out rows in their 90% intervals, given the `draws` (chain, draw, ...)."""
    units = independent_units(rows, program.target)
    folds = make_folds(units, _FOLDS, np.random.default_rng(seed))[:_CHAINS]
    last = {name: x[:, -1] for name, x in draws.items()}
    starts = [take(last, k % count_rows(last)) for k in range(len(folds))]
    without = brief_chains(program, rows, starts, training_pools(folds, count_rows(rows)))

    held = observations(rows, MOST_LEFT_OUT)
    held = held[np.isin(held, np.concatenate(folds))]
    own, length = take(without_weights(rows), held), count_rows(take(without, 0))
    pooled = {name: x.reshape(-1, *x.shape[2:]) for name, x in without.items()}
    unseen = np.repeat([np.isin(held, fold) for fold in folds], length, axis=0)
    found = coverage(pointwise(program, pooled, own, seed), own[program.target], unseen / length)
    return {"loo_coverage": found, "refit_rows": len(np.unique(held))}
