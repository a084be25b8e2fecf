"""What the chains need of a kernel."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet import registry
from pp_stonet.model.block import Pass
from pp_stonet.model.program import Program
from pp_stonet.runtime.devices import shared_out
from pp_stonet.runtime.rows import Rows, Values, take


class Batching(NamedTuple):
    """How a mini-batch relates to the table. Without row weights the two are equal."""

    rows: Array | float = 1.0  # the share of the rows in one batch
    signal: Array | float = 1.0  # the Hessian over the mean square of a batch's gradient


WHOLE = Batching()


class Target(NamedTuple):
    """The posterior that a kernel is to sample."""

    program: Program
    rows: Rows
    weight: Array  # (row,), which is 0 for padding; or the observations that a batch stands for
    steps: int
    batching: Batching

    def energy(self, z: Values, called: Pass | None = None) -> Array:
        """The negative log density of unconstrained sites, with `called` as in `Program.run`."""
        run = self.program.run(z, shared_out(self.rows), called=called)
        return -(self.weight * run.log_rows).sum() - sum(run.log_prior.values())

    def batch_energy(self, z: Values, index: Array | None = None) -> Array:
        """Its estimate from the rows at `index`."""
        if index is None:
            return self.energy(z)
        return self._replace(rows=take(self.rows, index), weight=self.weight / len(index)).energy(z)


class Kernel(registry.Registered, ABC):
    """Makes a NumPyro `MCMCKernel` for a target, and says how the chains should run it."""

    title: str  # in the summary
    # With a number here, `sample` gets model_kwargs={"batches": row numbers (step, row)}, and
    # `Target.batch_energy` takes a step's rows.
    batch_rows: int | None = None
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

    def steps(self, count: int) -> int:
        """The gradient steps in one transition."""
        return 1

    def stats(self, state: Any) -> Values:
        """One draw's entries in ArviZ's `sample_stats`."""
        return {"lp": -state.potential_energy, "diverging": state.diverging}
