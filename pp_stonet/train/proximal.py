"""The two trainers that run the stochastic-approximation loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pp_stonet import checks
from pp_stonet.model.program import Program, Site
from pp_stonet.model.regression import output_kind
from pp_stonet.runtime.rows import LARGE_TABLE, Rows, count_rows, padded_size
from pp_stonet.train.base import Job, Trained, Trainer, lasso_grid
from pp_stonet.train.loop import Plan, default_steps, train
from pp_stonet.train.nuisance import fit_nuisance

_BRIEF_STEPS = 3000


@dataclass(frozen=True, kw_only=True)
class _Proximal(Trainer):
    steps: int | None = None
    batch: int = 100
    rate: float = 0.01

    def __post_init__(self) -> None:
        if self.steps is not None:
            checks.whole("steps", self.steps, 1)
        checks.whole("batch", self.batch, 1)
        checks.number("rate", self.rate)

    def brief(self, count: int) -> Trainer:
        return replace(self, steps=self.steps or min(default_steps(count), _BRIEF_STEPS))

    def _plan(self, rows: Rows, imputed: tuple[Site, ...], working: str | None = None) -> Plan:
        steps = self.steps or default_steps(count_rows(rows))
        return Plan(
            imputed, working, steps, min(self.batch, padded_size(count_rows(rows))), self.rate
        )


@dataclass(frozen=True, kw_only=True)
class HMC(_Proximal):
    """The default trainer: HMC on each row's latents, and proximal Adam on the weights.

    Lambda multiplies the penalty beside the model's own mean negative log likelihood.

    Args:
        steps: The number of mini-batch steps, rounded up to hundreds; by default it grows with the
            rows.
        batch: The rows in a mini-batch.
        rate: Adam's step size.
    """

    name = "hmc"
    hidden = None
    prior = "hierarchical"

    def run(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        # Negligible latent noise is left out on a large table and beside other latents, as in the
        # search. Without a block the estimate is only the chains' start, and needs no latents.
        plain = count_rows(rows) <= LARGE_TABLE and not program.live_sites
        sites = program.row_sites if plain else program.live_sites * bool(program.blocks)
        return train(program, rows, jobs, self._plan(rows, sites), progress)

    def search(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        # Without negligible latent noise the estimates are the same (Lemma 1), four times as fast.
        return train(program, rows, jobs, self._plan(rows, program.live_sites), progress)

    def penalties(self, program: Program, count: int) -> np.ndarray:
        return lasso_grid(program, count, 1 / 16)


@dataclass(frozen=True, kw_only=True)
class Lasso(_Proximal):
    """Corollary 1's Lasso network: the same model with its latent noise set to zero.

    For a regression it minimises `MSE / 2 + lambda ||w||_1`, so lambda is scikit-learn's alpha.
    The settings are those of `HMC`.
    """

    name = "lasso"

    def run(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        kind = output_kind(program, rows)
        trained = train(
            program, rows, jobs, self._plan(rows, program.own_row_sites, kind), progress
        )
        return fit_nuisance(program, rows, jobs, trained) if kind else trained
