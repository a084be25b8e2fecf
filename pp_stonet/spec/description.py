"""The one object that knows what kind of model a fit is of."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.changes import Changes
from pp_stonet.encoding.encodings import Encoding
from pp_stonet.encoding.roles import column_for
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.intervals.extrapolation import TrainingRange
from pp_stonet.io.cells import Column, quoted
from pp_stonet.io.conventions import Conventions
from pp_stonet.model import evaluate
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.summand import MEAN
from pp_stonet.model.user_priors import Named
from pp_stonet.runtime.rows import Rows, Values
from pp_stonet.spec.outline import Outline
from pp_stonet.terms.labels import Variable
from pp_stonet.terms.treatment import Treatment


class Trained(Protocol):
    """What a description may ask of its fit."""

    program: Program

    @property
    def rows(self) -> Values: ...

    @property
    def best_values(self) -> Values: ...

    @property
    def training_range(self) -> TrainingRange: ...


class Quantity(NamedTuple):
    """Something that a row has at each draw, and that `predict(of=...)` can name."""

    at_row: evaluate.OneRow
    units: TargetEncoder


class Remedies(NamedTuple):
    """What the verdict advises, where that depends on the kind of fit."""

    check: str = "Check them on held-out rows, with fit.report(path, test)."  # the intervals
    funnel: str = ""
    family: Mapping[str, str] = {}  # as `Family.advice`
    shrunk: str = "A coefficient outside the net would not be shrunk."
    shrunk_factor: str = ""  # for an input of levels, whose name goes in its braces
    diverging: str = 'Tighter priors, or sampler="nuts", may stop that.'
    grouped: str = "give each group an intercept, and any slope that it needs"  # if rows correlate
    gaps: str = ""  # a cause of a misfit other than the model


@dataclass(frozen=True, kw_only=True, eq=False)
class Description(ABC):
    """It builds the program, encodes new rows, labels results, and its fields are its saved form.

    The defaults suit a model whose blocks' columns have no units of their own.
    """

    kind: ClassVar[str]  # its key in `registry.DESCRIPTIONS`
    extras: ClassVar[tuple[str, ...]] = ()  # what may come by keyword beside new rows
    # The entry of the rows that holds all the inputs, as the block gets them. Effects are on the
    # response if there is one, and otherwise on the block's output.
    inputs_entry: ClassVar[str | None] = None
    inputs_note: ClassVar[str] = "the inputs are as the block gets them, after any scaling"

    target: TargetEncoder
    grouped: bool = False
    copies: int = 0  # the rows that were dropped as copies of others
    notes: Sequence[str] = ()  # on what was done to the data
    data_cautions: Sequence[str] = ()  # on what looks wrong in it
    written: Conventions = field(default_factory=Conventions)  # how its cells were
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    kept_columns: Sequence[str] = ()  # the user's columns that the model's rows do not give back

    @property
    def function(self) -> Any:
        """The user's own model function, if the model is one."""
        return None

    @property
    def treatment(self) -> Treatment | None:
        return None

    @property
    def uncertain(self) -> UncertainInputs | None:
        """The inputs whose true values are latents."""
        return None

    @property
    def has_event_times(self) -> bool:
        """Whether the response is written as `Surv`."""
        return False

    @abstractmethod
    def program(self, rows: Rows) -> Program:
        """The model, traced on some of its rows."""

    @abstractmethod
    def encode(
        self, new: Any, observed: bool, y: Any, fitted: Trained | None = None
    ) -> tuple[Values, pd.Index]:
        """The model's rows and their labels. If `observed`, with the response: `y`, or from `new`.

        It takes `extras` by keyword. With `fitted`, the rows are ready for its predictions.
        """

    @property
    def known_levels(self) -> dict[str, Sequence[str]]:
        """By column that is read as levels, those that training had."""
        return {}

    def read(self, new: Any) -> Any:
        """New rows as the user gave them, with any file read as the training table was."""
        return new

    def completed(self, rows: Values, fitted: Trained | None = None) -> Values:
        """Rows whose inputs were changed, with the entries that follow from those made afresh.

        With `fitted`, rows that are now far from its own get wider intervals, and a warning.
        """
        return rows

    def slopes_beside(self, block: Layout, draws: Rows, rows: Rows) -> Any:
        """A term that importances count with the block, if there is one.

        It has regressors, with derivatives (row, regressor, column) in the block's inputs, and
        coefficients (draw, regressor, output).
        """
        return None

    def changes(self, fitted: Trained) -> Changes:
        """How contrasts and slopes set the inputs."""
        return Changes({}, set())

    def quantities(self, program: Program) -> dict[str, Quantity]:
        """By their names: the response, its mean, and the sites that have a row axis."""
        sites = {x: Quantity(evaluate.SiteValue(x), TargetEncoder(x)) for x in program.by_row}
        own = {"observation": evaluate.observation, "mean": evaluate.mean}
        return {name: Quantity(at_row, self.target) for name, at_row in own.items()} | {
            name: quantity for name, quantity in sites.items() if name not in own
        }

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The parameters of the response that a block could add to."""
        return (MEAN,)

    @property
    def of_the_mean(self) -> tuple[str, ...]:
        """Those on which the response's mean depends."""
        return (MEAN,)

    @property
    def has_identity_link(self) -> bool:
        """Whether the response's mean is known to be the sum of its terms."""
        return False

    def parameters_of(self, block: Layout) -> tuple[str, ...]:
        """Those that a block adds to. With several, it has an output for each."""
        return (MEAN,)

    def output_scale(self, block: Layout) -> float:
        """One unit of a block's output: in the target's units, or on the scale of a link."""
        return self.target.output_scale if MEAN in self.parameters_of(block) else 1.0

    @property
    def jump_sites(self) -> Sequence[str]:
        """As in `Term`."""
        return ()

    @property
    def nuisance_sites(self) -> Sequence[str]:
        """As in `Term`."""
        return ()

    @property
    def remedies(self) -> Remedies:
        return Remedies()

    @property
    def outline(self) -> Outline | None:
        """What its formulas hold, if it is a model that formulas can state."""
        return None

    @property
    def discounts_groups(self) -> bool:
        """Whether the chains weigh a group's rows down, as the model has no effect for it."""
        return self.grouped

    @property
    def summaries(self) -> tuple[str, ...]:
        """The variables of `posterior` that a reader might take for parameters, and are none."""
        return ()

    def left_out_of_effect(self, name: str) -> list[str]:
        """For an input that is computed from columns, what else the mean computes from those."""
        return []

    @abstractmethod
    def parameters(self, program: Program, draws: Rows, rows: Rows) -> dict[str, Variable]:
        """What `posterior` holds of the global sites, by name."""

    def cautions(self, parameters: Mapping[str, Variable]) -> list[str]:
        """What the verdict should say of the model itself."""
        return []

    def named_priors(self) -> Mapping[str, Named]:
        """Priors in the user's units, which stand for those of the terms' sites."""
        return {}

    def formula_lines(self) -> Sequence[str]:
        return ()

    def model_lines(self) -> list[str]:
        """For the summary."""
        return []

    def columns(self, block: Layout) -> Any:
        """The index of a block's columns in the entry that holds all the inputs."""
        return slice(None)

    def output_suffixes(self, block: Layout) -> list[str]:
        labels = self.target.labels
        outputs = labels if len(labels) == block.outputs else range(block.outputs)
        return [f"[{label}]" for label in outputs] if block.outputs > 1 else [""]

    def for_new_groups(self, fixed: Mapping[str, Any]) -> Self:
        """The model with the arguments that a user has changed for prediction."""
        raise TypeError("fixed= is for a model of your own. Leave it out.")

    @property
    def has_varying_noise(self) -> bool:
        """Whether the sparse estimates give each row a size of noise of its own."""
        return False

    def as_trained(self, variances: Sequence[float]) -> Self:
        """The model for Eve's law, given a trainer's own working variances."""
        return self

    @property
    def reads_ranks(self) -> bool:
        """Whether a net blends its inputs with their ranks."""
        return False

    @property
    def awaits_widths(self) -> bool:
        """Whether a pilot has yet to choose between the model's net and a wider one."""
        return False

    def sized(self, *, widen: bool) -> Self:
        """The model with that choice made."""
        return self

    @property
    def noise_floor(self) -> tuple[float, ...]:
        """Each target's least noise, which is 0 until a pilot sets it; or none."""
        return ()

    def with_noise_floor(self, sizes: tuple[float, ...]) -> Self:
        """The model with another `noise_floor`."""
        return self

    def above_floor(self, starts: Rows) -> Values:
        """Unconstrained estimates, with any noise that interpolated rows left too small raised."""
        return dict(starts)

    def less_floor(self, estimates: Rows) -> Values:
        """Estimates from a model with no floor, as the values that give the same noise with it."""
        return dict(estimates)

    def held_out_column(self, new: Any, count: int, role: str, given: Any) -> Column:
        """The groups or the weights of `count` held-out rows."""
        if given is None:
            raise ValueError(f"This fit was made with {role}=. Pass it for the held-out rows too.")
        values = np.full(count, given) if np.isscalar(given) else given
        return column_for(pd.DataFrame(index=range(count)), values, role, False)[0]

    def variable(self, block: Layout, name: str) -> str:
        """What a block's variable or axis is called in the DataTree."""
        return name

    def row_averages(self, variance: Any, gate: Any) -> Values:
        """For `posterior`, from those fields (draw, row, ...) of `Pointwise`."""
        return {}

    def encodings(self, block: Layout) -> Sequence[Encoding | None]:
        """How each of a block's inputs became its columns, where that is known."""
        return [None] * len(block.inputs)

    def column_names(self, block: Layout) -> list[str]:
        return [block.inputs[i] for i in block.owner]

    def per_unit(self, block: Layout) -> np.ndarray:
        """Each column's derivative in its input, or NaN for one of a set of levels."""
        return np.where(np.bincount(block.owner)[list(block.owner)] == 1, 1.0, np.nan)

    def units(self, parameter: str = MEAN) -> tuple[str, str]:
        """What effects are effects on, and the units of importances and interactions."""
        return "the block's output", "units of the block's output"

    def left_sides(self, block: Layout) -> tuple[list[str], Any, Any]:
        """A formula's left sides, and the centre and scale that take the block's output there."""
        suffixes = [f"[{k}]" for k in range(block.outputs)] if block.outputs > 1 else [""]
        return [quoted(block.name) + suffix for suffix in suffixes], 0.0, self.target.scale

    def conventions(self, rows: Rows, block: Layout, inputs: set[int]) -> list[str]:
        """What a reader must know to evaluate a formula in the inputs at these positions."""
        return [self.inputs_note] if inputs else []

    def data_table(self, rows: Rows) -> tuple[list[str], list[tuple[str, ...]]]:
        """The header and lines of a table that says what the model was fitted to."""
        return ["array", "shape", "type"], [
            (k, str(x.shape), str(x.dtype)) for k, x in rows.items()
        ]

    def restored(self, model: Any, fixed: Mapping[str, Any]) -> Self:
        """After loading: with what a file cannot hold, which the user has passed back."""
        if model is not None or fixed:
            raise ValueError("This is a fit of the built-in model. Pass the path alone.")
        return self

    def recognises(self, program: Program, rows: Rows) -> bool:
        """Whether a program with the right sites is the one that was fitted."""
        return True
