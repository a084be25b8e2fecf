"""`sampler="hmc"`: exact HMC, in turn with any row latents; and its budget."""

import math

from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.program import Program
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.adaptation.hmc import STEPS_A_QUARTER
from pp_stonet.posterior.kernels.base import Kernel, Target
from pp_stonet.posterior.kernels.composition import alternating, group_cells, hmc
from pp_stonet.posterior.kernels.nuts import is_small
from pp_stonet.runtime.rows import LARGE_TABLE, Values

# A gradient costs about as much as its rows and 400 more. The budget is of draws times that cost.
_OVERHEAD = 400
_BUDGET = 360_000
_ROUND = 150
_MORE_DRAWS = 4  # times that budget, where longer chains mostly converge
_LEAST_ROUNDS = 2  # after one, half of the time would have gone to warm-up
_ROUNDS_WITHOUT_BLOCKS = (250, 250, 500, 500)  # a draw then takes a few cheap gradients
_MOST_FOR_ROUNDS = 20_000  # rows; beyond, one round already takes minutes
_SHORT_ROUND = 100
_STIFF = 8  # times the steps for a draw, where the output layer cannot be whitened
# Coefficients and spreads need an exact sampler, and get it up to so many rows times weights.
_MOST_WORK = 10**8


class Hamiltonian(Kernel):
    title = "exact HMC"
    # Its chains soon shed structure that the data do not support, but are slow to find any.
    starts_dense = True
    warmup_in_state = True

    def build(self, target: Target) -> MCMCKernel:
        if _alternates(target.program):
            return alternating.Alternating(target)
        return hmc.AdaptiveHMC(target)

    def suits(self, program: Program, count: int) -> bool:
        """NUTS mixes better on a small model, unless the output layer can be whitened."""
        stiff = _is_stiff(program)
        better = stiff or output_layer.replaced_sites(program) or not is_small(program, count)
        weights = sum(math.prod(site.shape) for site in program.sites if site.role == "weight")
        # A prior that starts afresh is for the wide networks of mini-batch chains.
        linear_priors = all(
            block.prior.is_linear(block) and not block.prior.starts_afresh
            for block in program.blocks
        )
        whitened = stiff or (program.linear and linear_priors)
        affordable = count <= LARGE_TABLE or (whitened and count * weights <= _MOST_WORK)
        return bool(_alternates(program) or (better and affordable))

    def rounds(self, program: Program, count: int) -> tuple[int, ...]:
        if not program.blocks:
            return _ROUNDS_WITHOUT_BLOCKS
        if count > (LARGE_TABLE if program.live_sites else _MOST_FOR_ROUNDS):
            return (_SHORT_ROUND,)
        draws = (_MORE_DRAWS if _is_patient(program) else 1) * _BUDGET / (count + _OVERHEAD)
        return (_ROUND,) * max(round(draws / _ROUND), _LEAST_ROUNDS)

    def warmup_rounds(self, program: Program) -> int:
        return 1 + any(block.prior.settles_slowly(block) for block in program.blocks)

    def spare_rounds(self, program: Program, count: int) -> tuple[int, ...]:
        return self.rounds(program, count) if program.blocks else ()

    def is_brief(self, program: Program) -> bool:
        return program.is_light and not (program.blocks or _alternates(program))

    def steps(self, program: Program, count: int) -> int:
        return STEPS_A_QUARTER * (_STIFF if _is_stiff(program) else 1 + _is_patient(program))

    def stats(self, state: hmc.Chain | alternating.Chain) -> Values:
        if isinstance(state, alternating.Chain):
            entries = self.stats(state.global_chain)
            del entries["energy"]  # no one Hamiltonian covers a sweep
            return entries | {"row_acceptance_rate": state.row_accept_prob}
        return super().stats(state.stats) | {
            "energy": state.stats.energy,
            "step_size": state.adaptation.step_size,
            "acceptance_rate": state.stats.accept_prob,
            "n_steps": state.stats.num_steps,
        }


def _alternates(program: Program) -> bool:
    return bool(program.live_sites or group_cells.has_sites(program))


def _is_stiff(program: Program) -> bool:
    return any(block.prior.stiff for block in program.blocks)


def _is_patient(program: Program) -> bool:
    return bool(program.blocks) and all(x.prior.repays_patience(x) for x in program.blocks)
