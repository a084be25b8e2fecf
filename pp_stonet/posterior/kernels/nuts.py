"""NumPyro's No-U-Turn sampler, on all rows."""

from typing import Any

from numpyro.infer import NUTS
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.program import Program
from pp_stonet.posterior.kernels.base import Kernel, Target
from pp_stonet.runtime.rows import Values

# NUTS takes about ten times Langevin's gradients, each on all rows, so it gets the smallest models.
_MOST_PARAMETERS, _MOST_WORK = 100, 100_000


def is_small(program: Program, count: int) -> bool:
    return program.size <= _MOST_PARAMETERS and program.size * count <= _MOST_WORK


class Nuts(Kernel):
    title = "NUTS"

    def build(self, target: Target) -> MCMCKernel:
        return NUTS(potential_fn=target.energy, max_tree_depth=8, target_accept_prob=0.96)

    def suits(self, program: Program, count: int) -> bool:
        return is_small(program, count)

    def rounds(self, program: Program, count: int) -> tuple[int, ...]:
        return (250,) * 4

    def stats(self, state: Any) -> Values:
        return super().stats(state) | {
            "energy": state.energy,
            "step_size": state.adapt_state.step_size,
            "acceptance_rate": state.accept_prob,
            "n_steps": state.num_steps,
        }
