"""What every trainer takes and gives, and where it starts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np

from pp_stonet.model.program import Program
from pp_stonet.runtime.loops import Loops, run_chunks
from pp_stonet.runtime.rows import Rows, Values, count_rows, take


class Job(NamedTuple):
    """One run of a trainer."""

    penalty: float
    pool: np.ndarray  # the numbers of the rows to train on
    seed: tuple[int, ...]


class Trained(NamedTuple):
    """The end of several runs: `values` are (run, ...) and `trace` is (run, record)."""

    values: dict[str, np.ndarray]
    trace: dict[str, np.ndarray]

    def split(self, parts: int) -> list[Values]:
        """The values of equally many consecutive runs."""
        runs = np.arange(count_rows(self.values)).reshape(parts, -1)
        return [take(self.values, part) for part in runs]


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

    def brief(self, count: int) -> "Trainer":
        """The trainer for chains that train networks of their own."""
        return self

    def working_variances(self, program: Program) -> tuple[float, ...] | None:
        """The layers' variances during training, where they are not the model's own."""
        return None


def lasso_grid(program: Program, count: int, least: float) -> np.ndarray:
    """Six doublings from `least` times the Lasso's rate sqrt(log p / n)."""
    inputs = max(len(block.inputs) for block in program.blocks)
    least = least / program.blocks[0].prior.steepness
    return least * math.sqrt(math.log(inputs + 1) / count) * 2.0 ** np.arange(6)


def train_loops(work: Loops, chunks: int, steps: int, progress: str | None) -> tuple[Any, Values]:
    """The runs' last states, and their traces (run, record), with the step of each record."""
    last, trace = run_chunks(work, chunks, progress)
    return last, {**trace, "step": np.tile(steps * np.arange(1, chunks + 1), (len(work.states), 1))}


def random_start(program: Program, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Unconstrained values of the global sites that trainers move; the others stay held.

    Weights keep the variance of their layer near 1. A path into the output layer starts small,
    so that the first gradients come from the data and not from a random function.
    """
    values = {site.name: np.zeros(site.shape) for site in program.global_sites if not site.held}
    for block in program.blocks:
        if block.learns_noise:
            values[block.noise_site] = np.log(block.noise)
        for layer in range(1, block.depth + 2):
            gain = 1.0 if layer <= block.depth else 0.3
            for position, path in enumerate(block.into(layer)):
                size = gain * len(path.owner) ** -0.5 if position == 0 else 0.0
                values[path.weight] = rng.normal(0, size, values[path.weight].shape)
            if layer <= block.depth:
                values[block.bias(layer)] = rng.normal(0, 0.3, block.hidden[layer - 1])
    return {name: value.astype(jnp.result_type(float)) for name, value in values.items()}
