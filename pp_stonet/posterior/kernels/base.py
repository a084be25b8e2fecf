"""What the chains need of a kernel."""

from abc import ABC, abstractmethod
from typing import Any

from numpyro.infer.mcmc import MCMCKernel

from pp_stonet import registry
from pp_stonet.model.program import Program
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values


class Kernel(registry.Registered, ABC):
    """Makes a NumPyro `MCMCKernel` for a target, and says how the chains should run it."""

    title: str  # in the summary
    exact = True  # whether the posterior is its stationary distribution
    row_latents = True  # whether it can draw them
    starts_dense = False  # whether its chains start from estimates at a weaker penalty
    warmup_in_state = False  # whether the length of its warm-up may be a traced number

    @abstractmethod
    def build(self, target: Target) -> MCMCKernel:
        """The kernel. Its state has the fields `z` and `rng_key`."""

    def suits(self, program: Program, count: int) -> bool:
        """Whether `sampler="auto"` may take it for a model of so many rows."""
        return False

    def rounds(self, program: Program, count: int) -> tuple[int, ...]:
        """The budget of `draws="auto"`: the draws before each check of convergence."""
        return (250,)

    def warmup_rounds(self, program: Program) -> int:
        """The length of warm-up under `draws="auto"`, in first rounds."""
        return 1

    def spare_rounds(self, program: Program, count: int) -> tuple[int, ...]:
        """Further rounds, for chains that are on course to converge within them."""
        return ()

    def is_brief(self, program: Program) -> bool:
        """Whether its loop would take longer to compile than to run."""
        return False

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
