"""`sampler="langevin"`: SGHMC, with its batches and its length for a model."""

from functools import partial

from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.program import Program
from pp_stonet.posterior.adaptation.training import training_for
from pp_stonet.posterior.kernels.base import Kernel, Target
from pp_stonet.posterior.kernels.composition.sghmc import Chain, Langevin
from pp_stonet.posterior.scale_moves import move_scales
from pp_stonet.runtime.compiled import accelerated
from pp_stonet.runtime.rows import Values

_LEAST_STEPS = 25  # of a draw
_WORK = 600_000  # a draw's steps times the model's size
_BATCH = 512
_ACCELERATOR_BATCH = 4096
_MANY_ROWS = 50_000


class StochasticGradient(Kernel):
    title = "SGHMC (approximate)"
    row_latents = False
    exact = False

    def build(self, target: Target) -> MCMCKernel:
        program = target.program
        trains = self.starts_afresh(program)
        return Langevin(
            target.batch_energy,
            num_steps=target.steps,
            num_batches=0.0 if target.batch is None else target.weight[-1] / target.batch,
            stacks=_layers(program),
            training=training_for(program) if trains else None,
            move_fn=partial(move_scales, program, target.rows) if trains else None,
        )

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

    def stats(self, state: Chain) -> Values:
        return {
            "lp": -state.checkpoint.potential_energy,
            "diverging": state.diverging,
            "step_size": state.stats.step_size,
            "temperature": state.stats.temperature,
        }


def _layers(program: Program) -> list[list[str]]:
    """The sites of each layer of each block, which multiply one set of regressors."""
    stacks = []
    for block in program.blocks:
        for layer in range(1, block.depth + 2):
            embedding = [block.embedding] if layer == 1 and block.embedded else []
            weights = [path.weight for path in (*block.into(layer), *embedding)]
            stacks.append([*weights, block.bias(layer)])
    return stacks
