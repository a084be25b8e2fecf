"""The options that every way of fitting shares."""

import os
from dataclasses import dataclass
from typing import Any

from pp_stonet import checks, registry
from pp_stonet.train.base import Trainer
from pp_stonet.train.iro import IRO
from pp_stonet.train.proximal import HMC, Lasso
from pp_stonet.train.sghmc import SGHMC
from pp_stonet.train.sieve import Sieve

_BY_NAME: dict[str, Trainer] = {t.name: t for t in (HMC(), SGHMC(), IRO(), Lasso(), Sieve())}
_LEAST_DRAWS = 4  # split R-hat needs two halves of two


def as_trainer(trainer: str | Trainer) -> Trainer:
    if isinstance(trainer, Trainer):
        return trainer
    return _BY_NAME[checks.one_of("trainer", trainer, _BY_NAME)]


@dataclass(frozen=True)
class Options:
    """Checked on construction, so that a bad option fails before any work is done."""

    penalty: float | str = "auto"
    trainer: str | Trainer = "hmc"
    chains: int = 4
    draws: int | str = "auto"
    sampler: str = "auto"
    seed: int = 0
    progress: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    kernels: tuple[str, ...] = registry.KERNELS  # those that sampler="auto" may take

    def __post_init__(self) -> None:
        checks.penalty(self.penalty)
        as_trainer(self.trainer)
        checks.one_of("sampler", self.sampler, ("auto", *registry.KERNELS))
        checks.whole("chains", self.chains, 1)
        checks.whole("seed", self.seed, 0)
        if isinstance(self.draws, str) and self.draws != "auto":
            raise TypeError(f'draws must be a whole number or "auto", not {self.draws!r}.')
        if self.draws != "auto" and 0 < checks.whole("draws", self.draws, 0) < _LEAST_DRAWS:
            raise ValueError(f"draws must be 0 (no posterior) or at least {_LEAST_DRAWS}.")

    def to_dict(self) -> dict[str, Any]:
        """The options as plain data, to be saved with the fit."""
        trainer = as_trainer(self.trainer)
        unsaved = "progress", "checkpoint", "kernels"
        plain = {k: v for k, v in vars(self).items() if k not in unsaved}
        return {**plain, "trainer": trainer.name, "trainer_settings": vars(trainer)}
