"""`sampler="hmc"`: the kernel of `trajectory.py`, in turn with any row latents; and its budget."""

import math

from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.program import Program
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.kernels.alternating import Alternating, Alternation
from pp_stonet.posterior.kernels.base import Kernel, Target
from pp_stonet.posterior.kernels.nuts import is_small
from pp_stonet.posterior.kernels.trajectory import State, Transition
from pp_stonet.runtime.rows import LARGE_TABLE, Values

_MOST_STEPS = 16
# A gradient costs about as much as its rows and 400 more. The budget is of draws times that cost.
_ROUND, _OVERHEAD, _BUDGET = 150, 400, 360_000
_LEAST_ROUNDS = 2  # after one, half of the time would have gone to warm-up
_ROUNDS_WITHOUT_BLOCKS = (250, 250, 500, 500)  # a draw then takes a few cheap gradients
_MOST_FOR_ROUNDS, _SHORT_ROUND = 20_000, 100  # beyond, one round already takes minutes
# Coefficients and spreads need an exact sampler, and get it up to so many rows times weights.
_MOST_WORK = 10**8


class Hamiltonian(Kernel):
    title = "exact HMC"
    # Its chains soon shed structure that the data do not support, but are slow to find any.
    starts_dense = True

    def build(self, target: Target) -> MCMCKernel:
        return (Alternating if target.program.live_sites else Transition)(target)

    def suits(self, program: Program, count: int) -> bool:
        """NUTS mixes better on a small model, unless the output layer can be whitened."""
        better = output_layer.replaced_sites(program) or not is_small(program, count)
        weights = sum(math.prod(site.shape) for site in program.sites if site.role == "weight")
        # A prior that starts afresh is for the wide networks of mini-batch chains.
        lean = all(x.prior.is_linear(x) and not x.prior.starts_afresh for x in program.blocks)
        whitened = program.linear and lean
        affordable = count <= LARGE_TABLE or (whitened and count * weights <= _MOST_WORK)
        return bool(program.live_sites or (better and affordable))

    def rounds(self, program: Program, count: int) -> tuple[int, ...]:
        if not program.blocks:
            return _ROUNDS_WITHOUT_BLOCKS
        if count > (LARGE_TABLE if program.live_sites else _MOST_FOR_ROUNDS):
            return (_SHORT_ROUND,)
        return (_ROUND,) * max(round(_BUDGET / (count + _OVERHEAD) / _ROUND), _LEAST_ROUNDS)

    def steps(self, program: Program, count: int) -> int:
        return _MOST_STEPS

    def stats(self, state: State | Alternation) -> Values:
        if isinstance(state, Alternation):
            own = self.stats(state.shared) | {"row_acceptance_rate": state.accept_prob}
            del own["energy"]  # no one Hamiltonian covers a sweep
            return own
        return super().stats(state) | {
            "energy": state.energy,
            "step_size": state.step_size,
            "acceptance_rate": state.accept_prob,
            "n_steps": state.num_steps,
        }
