"""What every trainer takes and gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from pp_stonet.model.program import Program, Rows


class Job(NamedTuple):
    """One run of a trainer."""

    penalty: float
    pool: np.ndarray  # the numbers of the rows to train on
    seed: tuple[int, ...]


class Trained(NamedTuple):
    """The end of several runs: `values` are (run, ...) and `trace` is (run, record)."""

    values: dict[str, np.ndarray]
    trace: dict[str, np.ndarray]


class Trainer(ABC):
    """An algorithm for sparse estimates. Subclasses are frozen dataclasses of its settings."""

    name: ClassVar[str]
    # What `ps.fit` gives the built-in model, unless the user says otherwise. Widths make the
    # paper's tanh network; None makes our own.
    hidden: ClassVar[tuple[int, ...] | None] = (32, 16)
    prior: ClassVar[str] = "laplace"
    # Whether the weights that the penalty removes are exactly zero.
    exact_zeros: ClassVar[bool] = True

    @abstractmethod
    def run(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        """Train once for each job."""

    def search(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        """Train for the choice of lambda, which may take a short cut."""
        return self.run(program, rows, jobs, progress)

    def penalties(self, program: Program, count: int) -> np.ndarray:
        """The rising values of lambda that `penalty="auto"` tries first."""
        return lasso_grid(program, count, 1 / 64)

    def working_variances(self, program: Program) -> tuple[float, ...] | None:
        """The layers' variances during training, where they are not the model's own."""
        return None


def lasso_grid(program: Program, count: int, least: float) -> np.ndarray:
    """Six doublings from `least` times the Lasso's rate sqrt(log p / n).

    The reweighted penalty is much steeper at zero than plain l1, so its lambda is smaller.
    """
    inputs = max(len(block.inputs) for block in program.blocks)
    if program.blocks[0].prior == "hierarchical":
        least = least / 5
    return least * math.sqrt(math.log(inputs + 1) / count) * 2.0 ** np.arange(6)


def with_steps(trace: dict[str, np.ndarray], interval: int) -> dict[str, np.ndarray]:
    """A trace (run, record), with the step at which each record was made."""
    runs, records = trace["objective"].shape
    return {**trace, "step": np.tile(interval * np.arange(1, records + 1), (runs, 1))}
