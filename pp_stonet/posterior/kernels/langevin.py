"""`sampler="langevin"`: the kernel of `sghmc.py`, with its batches and its length for a model."""

from functools import partial

from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.embedding import LEVELS, VALUES
from pp_stonet.model.program import Program
from pp_stonet.posterior.kernels.base import Kernel, Target
from pp_stonet.posterior.kernels.eigenbasis import layers_of
from pp_stonet.posterior.kernels.sghmc import Climb, Langevin, LangevinState
from pp_stonet.posterior.scale_moves import move_scales, parents
from pp_stonet.runtime.compiled import accelerated
from pp_stonet.runtime.rows import Values

_OTHER_UNITS = 0.1  # the climb's rate for a site that is no standardised weight, over a weight's
_LEAST_STEPS, _WORK = 25, 600_000  # a draw's steps; and their number times the model's size
_BATCH, _ACCELERATOR_BATCH, _MANY_ROWS = 512, 4096, 50_000


class StochasticGradient(Kernel):
    title, row_latents, exact = "SGHMC (approximate)", False, False

    def build(self, target: Target) -> MCMCKernel:
        program, climb, move = target.program, None, None
        if self.starts_afresh(program):
            sites, scales = program.global_sites, parents(program)
            small = [
                s.name for s in sites if s.role not in ("weight", "effect") and s not in scales
            ]
            # An optimiser would give a value's own vector all the noise of its few rows.
            held = {*scales, *(s for s in sites if s.name.endswith((VALUES, LEVELS)))}
            moved = {s.name: s not in held and s.role not in ("scale", "spread") for s in sites}
            climb = Climb({s.name: _OTHER_UNITS if s.name in small else 1.0 for s in sites}, moved)
            move = partial(move_scales, program, target.rows)
        batches = 0.0 if target.batch is None else target.weight[-1] / target.batch
        return Langevin(target.batch_energy, target.steps, batches, layers_of(program), climb, move)

    def starts_afresh(self, program: Program) -> bool:
        return any(block.prior.starts_afresh and block.hidden for block in program.blocks)

    def suits(self, program: Program, count: int) -> bool:
        return not program.live_sites

    def rounds(self, program: Program, count: int) -> tuple[int, ...]:
        return (100,) if self.starts_afresh(program) else (250,)

    def batch(self, count: int) -> int | None:
        size = _BATCH * (1 + (count > 2 * _MANY_ROWS))
        size = _ACCELERATOR_BATCH if accelerated() else size
        return size if size < count else None

    def steps(self, program: Program, count: int) -> int:
        """Two passes through the rows, as far as the model's size allows."""
        affordable = min(2 * count / _BATCH, _WORK / (program.size + 2000))
        growth = max(count / _MANY_ROWS, 1) ** 0.25
        return 5 * round(max(affordable, _LEAST_STEPS) * growth / 5)

    def stats(self, state: LangevinState) -> Values:
        own = {"step_size": state.step_size, "temperature": state.temperature}
        return super().stats(state) | own
