"""What the chains need of a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet import registry
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import Values


class Batching(NamedTuple):
    """How a mini-batch relates to the table. Without row weights the two are equal."""

    rows: Array | float = 1.0  # the share of the rows in one batch
    signal: Array | float = 1.0  # the Hessian over the mean square of a batch's gradient


WHOLE = Batching()


class Kernel(registry.Registered, ABC):
    """Makes a NumPyro `MCMCKernel` for a potential, and says how the chains should run it."""

    title: str  # in the summary
    # With a number here, `sample` gets model_kwargs={"batches": row numbers (step, row)}, and
    # the potential takes a step's rows as its second argument. It cannot then draw row latents.
    batch_rows: int | None = None

    @abstractmethod
    def build(self, potential: Callable[..., Array], steps: int, batching: Batching) -> MCMCKernel:
        """The kernel. Its state has the fields `z` and `rng_key`."""

    def suits(self, program: Program, count: int) -> bool:
        """Whether `sampler="auto"` may take it for a model of so many rows."""
        return False

    def steps(self, count: int) -> int:
        """The mini-batches in one transition."""
        return 1

    def stats(self, state: Any) -> Values:
        """One draw's entries in ArviZ's `sample_stats`."""
        return {"lp": -state.potential_energy, "diverging": state.diverging}
