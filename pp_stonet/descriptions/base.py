"""The one object that knows what kind of model a fit is of."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
import pandas as pd

from pp_stonet.descriptions.changes import Changes
from pp_stonet.descriptions.linear_terms import Variable
from pp_stonet.descriptions.treatment import Treatment
from pp_stonet.encoding.encodings import Encoding
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.roles import column_for
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.io.cells import Column, quoted
from pp_stonet.io.conventions import Conventions
from pp_stonet.model.evaluate import constrained
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.user_priors import Named
from pp_stonet.runtime.rows import Rows, Values, take

if TYPE_CHECKING:
    from pp_stonet.descriptions.fitted_model import FittedModel

_ENCODERS: dict[str, Any] = {
    "target": TargetEncoder,
    "inputs": InputEncoder,
    "treatment": Treatment,
    "uncertain": UncertainInputs,
    "written": Conventions,
}


def site_values(program: Program, names: tuple[str, ...], draws: Rows, rows: Rows) -> Values:
    if not names:
        return {}
    found = jax.device_get(constrained(program, names, dict(draws), take(rows, slice(1))))
    return {name: found[name] for name in names}


class Remedies(NamedTuple):
    """What the verdict advises, where that depends on the kind of fit."""

    check: str = "Check them on held-out rows, with fit.report(path, test)."  # the intervals
    funnel: str = ""
    family: Mapping[str, str] = {}  # as `Family.advice`
    shrunk: str = "Give {!r} a coefficient of its own in the model."
    pit: str = ""  # a cause of a skewed PIT other than the family


@dataclass(frozen=True, kw_only=True, eq=False)
class Description(ABC):
    """It builds the program, encodes new rows, labels results, and is its own saved form.

    The defaults are those of a built-in model whose block's columns have no units of their own.
    """

    kind: ClassVar[str]  # its key in `registry.DESCRIPTIONS`
    extras: ClassVar[tuple[str, ...]] = ()  # the arrays that may come by keyword beside new rows
    # The entry of the rows that holds all the inputs, as the block gets them. Effects are on the
    # response if there is one, and otherwise on the block's output.
    inputs_entry: ClassVar[str | None] = None
    inputs_note: ClassVar[str] = "the inputs are as the block gets them, after any scaling"

    target: TargetEncoder
    arguments: Mapping[str, Any] = field(default_factory=dict)  # the model's, but for the rows
    grouped: bool = False
    by_support: bool = False  # whether the default family is not normal, yet owes Eve's law
    copies: int = 0  # the rows that were dropped as copies of others
    notes: Sequence[str] = ()  # on what was done to the data
    data_cautions: Sequence[str] = ()  # on what looks wrong in it
    written: Conventions = field(default_factory=Conventions)  # how its cells were
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    treatment: Treatment | None = None
    uncertain: UncertainInputs | None = None  # those whose true values are latents

    @abstractmethod
    def program(self, rows: Rows) -> Program:
        """The model, traced on some of its rows."""

    @abstractmethod
    def encode(
        self, new: Any, observed: bool, y: Any, fitted: "FittedModel | None" = None
    ) -> tuple[Values, pd.Index]:
        """The model's rows and their labels. If `observed`, with the response: `y`, or from `new`.

        It takes `extras` by keyword. With `fitted`, the rows are ready for its predictions.
        """

    def read(self, new: Any) -> Any:
        """New rows as the user gave them, with any file read as the training table was."""
        return new

    def completed(self, rows: Values, fitted: "FittedModel | None" = None) -> Values:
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

    def changes(self, fitted: "FittedModel") -> Changes:
        """How contrasts and slopes set the inputs."""
        return Changes({}, set())

    @property
    def kept_columns(self) -> list[str]:
        """The user's columns that a fit must keep, as its rows cannot give them back."""
        return []

    def site_units(self, name: str) -> TargetEncoder:
        """What takes a site with a row axis to the user's units."""
        return TargetEncoder(name)

    @property
    def remedies(self) -> Remedies:
        return Remedies()

    @property
    def discounts_groups(self) -> bool:
        """Whether the chains weigh a group's rows down, as the model has no effect for it."""
        return self.grouped

    @property
    def summaries(self) -> tuple[str, ...]:
        """The variables of `posterior` that a reader might take for parameters, and are none."""
        return ()

    def left_out_of_effect(self, name: str) -> list[str]:
        """The terms that read a block's input too."""
        return []

    def parameters(self, program: Program, draws: Rows, rows: Rows) -> dict[str, Variable]:
        """What `posterior` holds of the global sites, by name."""
        shown = (site.name for site in program.global_sites if site.role in (None, "noise"))
        own = (*shown, *program.derived)
        return {name: Variable(x, {}) for name, x in site_values(program, own, draws, rows).items()}

    def cautions(self, parameters: Mapping[str, Variable]) -> list[str]:
        """What the verdict should say of the model itself."""
        return []

    def named_priors(self) -> Mapping[str, Named]:
        """Priors in the user's units, which stand for those of the terms' sites."""
        return {}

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

    def with_arguments(self, **changes: Any) -> Self:
        return replace(self, arguments={**self.arguments, **changes})

    def for_new_groups(self, fixed: Mapping[str, Any]) -> Self:
        """The model with the arguments that a user has changed for prediction."""
        raise TypeError("fixed= is for a model of your own. Leave it out.")

    def as_trained(self, variances: Sequence[float]) -> Self:
        """The model for Eve's law, given a trainer's own working variances."""
        return self

    def needs_noise_prior(self, rows: Rows) -> bool:
        """Whether the chains' model takes `least_noise` and `median_noise` from held-out rows."""
        return False

    def held_out_column(self, new: Any, count: int, role: str, given: Any) -> Column:
        """The groups or the weights of `count` held-out rows."""
        if given is None:
            raise ValueError(f"This fit was made with {role}=. Pass it for the held-out rows too.")
        values = np.full(count, given) if np.isscalar(given) else given
        return column_for(pd.DataFrame(index=range(count)), values, role, False)[0]

    def variable(self, block: Layout, name: str) -> str:
        """What a block's variable or axis is called in the DataTree."""
        return name

    def noise_summary(self, variance: np.ndarray) -> Values:
        """For `posterior`, from the response's variance (draw, row, ...)."""
        return {"sigma": self.target.scales * np.sqrt(variance.mean(axis=1, dtype=float))}

    def encodings(self, block: Layout) -> Sequence[Encoding | None]:
        """How each of a block's inputs became its columns, where that is known."""
        return [None] * len(block.inputs)

    def column_names(self, block: Layout) -> list[str]:
        return [block.inputs[i] for i in block.owner]

    def per_unit(self, block: Layout) -> np.ndarray:
        """Each column's derivative in its input, or NaN for one of a set of levels."""
        return np.where(np.bincount(block.owner)[list(block.owner)] == 1, 1.0, np.nan)

    def units(self) -> tuple[str, str]:
        """What effects are effects on, and the units of importances and interactions."""
        return "the block's output", "units of the block's output"

    def left_sides(self, block: Layout) -> tuple[list[str], Any, Any]:
        """A formula's left sides, and the centre and scale that take the block's output there."""
        suffixes = [f"[{k}]" for k in range(block.outputs)] if block.outputs > 1 else [""]
        return [quoted(block.name) + suffix for suffix in suffixes], 0.0, self.target.scale

    def conventions(self, rows: Rows, inputs: set[int]) -> list[str]:
        """What a reader must know to evaluate a formula in the inputs at these positions."""
        return [self.inputs_note] if inputs else []

    def data_table(self, rows: Rows) -> tuple[list[str], list[tuple[str, ...]]]:
        """The header and lines of a table that says what the model was fitted to."""
        return ["array", "shape", "type"], [
            (k, str(x.shape), str(x.dtype)) for k, x in rows.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        saved = {k: x.to_dict() if k in _ENCODERS and x else x for k, x in vars(self).items()}
        return {"kind": self.kind, **saved}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        own = {f.name: saved[f.name] for f in fields(cls) if f.name in saved}
        unset = {f.name for f in fields(cls) if f.default is None and own.get(f.name) is None}
        kinds = {k: kind for k, kind in _ENCODERS.items() if k in own.keys() - unset}
        return cls(**own | {k: kind.from_dict(own[k]) for k, kind in kinds.items()})

    def restored(self, model: Any, fixed: Mapping[str, Any]) -> Self:
        """After loading: with what a file cannot hold, which the user has passed back."""
        if model is not None or fixed:
            raise ValueError("This is a fit of the built-in model. Pass the path alone.")
        return self

    def recognises(self, program: Program, rows: Rows) -> bool:
        """Whether a program with the right sites is the one that was fitted."""
        return True
