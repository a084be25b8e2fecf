"""What the chains need of a kernel."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet import registry
from pp_stonet.model.block import Pass
from pp_stonet.model.program import Program, Run
from pp_stonet.runtime.devices import shared_out
from pp_stonet.runtime.rows import Rows, Values, take


class Target(NamedTuple):
    """The posterior that a kernel is to sample."""

    program: Program
    rows: Rows
    # (row,): 1, or 0 for padding. With a `batch`, the running total of the observations instead.
    weight: Array
    steps: int
    batch: int | None = None  # the rows that one step draws
    latents: Values = {}  # the rows' own sites, where they are held fixed
    # (row,): taken off the rows' log densities, whose sum single precision could not resolve.
    baseline: Any = 0.0

    def run(self, z: Values, called: Pass | None = None, total: Array | None = None) -> Run:
        latents, rows = shared_out(self.latents), shared_out(self.rows)
        return self.program.run(z | latents, rows, called=called, total=total)

    def energy(self, z: Values, called: Pass | None = None, prior: Any = 1) -> Array:
        """The negative log density of unconstrained sites, with `called` as in `Program.run`.

        `prior` multiplies the log prior.
        """
        run = self.run(z, called)
        by_row = self.weight * (run.log_rows - self.baseline)
        return -by_row.sum() - prior * sum(run.log_prior.values())

    def batch_energy(self, z: Values, key: Array, prior: Any = 1) -> Array:
        """Its estimate from rows that are drawn on the device, in proportion to their weights."""
        if self.batch is None:
            return self.energy(z, prior=prior)
        total = self.weight[-1]
        points = total * jax.random.uniform(key, (self.batch,), total.dtype)
        index = jnp.searchsorted(self.weight, points, side="right")
        return self._replace(rows=take(self.rows, index), weight=total / self.batch).energy(
            z, prior=prior
        )


class Kernel(registry.Registered, ABC):
    """Makes a NumPyro `MCMCKernel` for a target, and says how the chains should run it."""

    title: str  # in the summary
    exact = True  # whether the posterior is its stationary distribution
    row_latents = True  # whether it can draw them
    starts_dense = False  # whether its chains start from estimates at a weaker penalty

    @abstractmethod
    def build(self, target: Target) -> MCMCKernel:
        """The kernel. Its state has the fields `z` and `rng_key`."""

    def suits(self, program: Program, count: int) -> bool:
        """Whether `sampler="auto"` may take it for a model of so many rows."""
        return False

    def rounds(self, program: Program, count: int) -> tuple[int, ...]:
        """The budget of `draws="auto"`: the draws before each check of convergence."""
        return (250,)

    def starts_afresh(self, program: Program) -> bool:
        """Whether its chains train networks of their own, and take only scales from an estimate."""
        return False

    def batch(self, count: int) -> int | None:
        """The rows that a step reads, by `Target.batch_energy`, or None for all."""
        return None

    def steps(self, program: Program, count: int) -> int:
        """The gradient steps in one transition."""
        return 1

    def stats(self, state: Any) -> Values:
        """One draw's entries in ArviZ's `sample_stats`."""
        return {"lp": -state.potential_energy, "diverging": state.diverging}
