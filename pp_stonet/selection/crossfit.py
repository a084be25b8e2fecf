"""Sparse StoNets trained on folds, so that every row has predictions that never saw it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from pp_stonet.model import evaluate
from pp_stonet.model.program import Program
from pp_stonet.runtime.folds import make_folds, training_pools
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.rows import Rows, Values, take
from pp_stonet.train.base import Job
from pp_stonet.train.estimate import require_converged
from pp_stonet.train.loop import default_steps
from pp_stonet.train.proximal import HMC

FOLDS = 5
# In units of the Lasso's rate. The smaller finds products and symmetric effects, which give no
# gradient at first; the larger is the more accurate among many false inputs.
_PENALTIES = 0.06, 0.2
_CHUNK_ROWS = 512
_CROSS_FIT = 11


@dataclass(frozen=True, eq=False)
class CrossFit:
    """For each fold, its rows and the networks (network, ...) trained without them."""

    program: Program
    rows: Rows
    folds: list[np.ndarray]
    networks: list[Values]

    def predict(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Means or class probabilities (draw, row, output), averaged over a fold's networks.

        The columns in the mask `columns` take `values` (draw, row, column).
        """
        draws, count = values.shape[:2]
        keys = np.zeros((_CHUNK_ROWS, 2), np.uint32)  # the networks have no latents to draw
        places, parts = [], []
        for fold, networks in zip(self.folds, self.networks, strict=True):
            flat = (count * np.arange(draws)[:, None] + fold).ravel()
            for start in range(0, len(flat), _CHUNK_ROWS):
                places.append(flat[start : start + _CHUNK_ROWS])
                draw, row = np.divmod(np.resize(places[-1], _CHUNK_ROWS), count)
                rows = take(self.rows, row)
                rows["X"][:, columns] = values[draw, row]
                means = evaluate.on_grid(evaluate.mean, self.program, networks, rows, keys)
                parts.append(np.asarray(means, float).mean(axis=0)[: len(places[-1])])
        return np.concatenate(parts)[np.argsort(np.concatenate(places))].reshape(draws, count, -1)

    def strength(self) -> np.ndarray:
        """The summed size of the weights out of each column: zero if no network reads it."""
        paths = [path for path in self.program.blocks[0].paths if path.from_inputs]
        sizes = [np.abs(net[p.weight]).sum(axis=(0, 2)) for net in self.networks for p in paths]
        return np.sum(sizes, axis=0)


def default_penalties(inputs: int, rows: float) -> list[float]:
    """The lambdas for so many inputs and independent rows."""
    return [share * math.sqrt(math.log(inputs + 1) / rows) for share in _PENALTIES]


def cross_fit(
    program: Program,
    rows: Rows,
    clusters: np.ndarray,
    penalties: Sequence[float],
    seed: int,
    progress: str | None,
) -> CrossFit:
    """Train one network for each fold and lambda. Rows of one cluster share a fold.

    Raises FloatingPointError if a run diverged.
    """
    folds = make_folds(clusters, FOLDS, np.random.default_rng(raw_key(seed, _CROSS_FIT)), deal=True)
    jobs = [
        Job(penalty, pool, (seed, _CROSS_FIT, fold, k))
        for fold, pool in enumerate(training_pools(folds, len(clusters)))
        for k, penalty in enumerate(penalties)
    ]
    # The tests refit what a short run leaves out, so half a fit's steps are enough.
    trained = HMC(steps=default_steps(len(clusters)) // 2).search(program, rows, jobs, progress)
    require_converged(trained)
    return CrossFit(program, rows, folds, jax.device_put(trained.split(len(folds))))
