"""The choices of a model that take training to make: its net's widths, and its noise floor.

They are part of the model, so they come from the default trainer whatever a fit's options are.
"""

from dataclasses import replace
from typing import Generic, TypeVar

from pp_stonet.api.noise_floor import noise_floor
from pp_stonet.model.program import Program
from pp_stonet.posterior.chains import kernel_for
from pp_stonet.runtime.rows import Rows, count_rows
from pp_stonet.spec.description import Description
from pp_stonet.spec.training import TrainingData
from pp_stonet.train.estimate import search_for
from pp_stonet.train.options import Options, as_trainer
from pp_stonet.train.search import Rule, Search

_Described = TypeVar("_Described", bound=Description)


class Pilot(Generic[_Described]):
    """Completes `description`, a choice at a time. `program` is the trainer's, with no floor."""

    def __init__(
        self, description: _Described, program: Program, data: TrainingData, *, progress: bool
    ) -> None:
        self.description, self.program, self._data = description, program, data
        self._options = briefer(Options(progress=progress), program, data.rows)
        self._search: Search | None = None
        if any(description.noise_floor):
            zeros = (0.0,) * len(description.noise_floor)
            self.program = description.with_noise_floor(zeros).program(data.rows)

    def choose_widths(self) -> None:
        """A truth is simple if held-out rows choose no more weights than the nets have units."""
        if not self.description.awaits_widths:
            return
        units = sum(sum(block.hidden) for block in self.program.blocks)
        widen = self._searched().weights_left > units
        self.description = self.description.sized(widen=widen)
        if widen:
            self.program, self._search = self.description.program(self._data.rows), None

    def choose_noise_floor(self) -> None:
        if self.description.noise_floor and not any(self.description.noise_floor):
            penalty = self._searched().weakest
            sizes = noise_floor(self.program, self._data.rows, self._options, penalty)
            self.description = self.description.with_noise_floor(sizes)

    def search_serving(self, options: Options, rule: Rule) -> Search | None:
        """The pilot's search for lambda, if it is also the one that a fit asks for."""
        same_trainer = as_trainer(options.trainer) == as_trainer(self._options.trainer)
        serves = same_trainer and options.penalty == "auto" and rule == Rule()
        return self._searched() if serves and self.program.blocks else None

    def _searched(self) -> Search:
        if self._search is None:
            rows, groups = self._data.rows, self._data.groups
            self._search = search_for(self.program, rows, self._options, Rule(), groups)
        return self._search


def briefer(options: Options, program: Program, rows: Rows) -> Options:
    """Some chains need no more than a rough start."""
    kernel = kernel_for(program, count_rows(rows), options) if options.draws else None
    if kernel and (kernel.starts_afresh(program) or program.live_sites):
        return replace(options, trainer=as_trainer(options.trainer).brief(count_rows(rows)))
    return options
