"""A description with its fitted values: what predictions, explanations and figures work on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.encoding.changes import Cases, Changes
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.intervals.eve import Eve, predicts_responses
from pp_stonet.intervals.extrapolation import TrainingRange
from pp_stonet.model.cells import SITE
from pp_stonet.model.layout import Layout
from pp_stonet.model.new_groups import with_new_groups
from pp_stonet.model.program import Program
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.compiled import require_own_process
from pp_stonet.runtime.rows import CELL_DRAWS, Values, count_rows, evenly, take, without_weights
from pp_stonet.spec.description import Description
from pp_stonet.spec.training import TrainingData, constant_data
from pp_stonet.train.options import as_trainer

OWN_GROUP = "pp_stonet"  # of the DataTree: the training rows, and each block's summaries
LATENTS = "row_latents"  # a group of evenly spaced draws of those
LABELS, GIVEN = "row_label", "given_"  # in it: the rows' labels, and the description's kept columns
UNITS = "unit"  # and under `groups=`, each row's group


class Record(NamedTuple):
    """How a fit was made."""

    settings: dict[str, Any]
    diagnostics: dict[str, Any]
    variances: tuple[float, ...] | None  # the trainer's, where they are not the model's
    version: str


@dataclass(eq=False)
class FittedModel:
    description: Description
    program: Program
    tree: xr.DataTree
    record: Record

    @property
    def target(self) -> TargetEncoder:
        return self.description.target

    @property
    def seed(self) -> int:
        return self.record.settings["seed"]

    @property
    def has_posterior(self) -> bool:
        return "unconstrained_posterior" in self.tree.children

    @property
    def best_method(self) -> str:
        return "posterior" if self.has_posterior else "eve"

    @property
    def suits_eve(self) -> bool:
        """Whether Eve's law gives it intervals for a new response, or for classes."""
        values = take(self.estimates, 0)
        return self._has_one_net and predicts_responses(self.program, values, self.rows)

    @property
    def _has_one_net(self) -> bool:
        nets = {x.name for own in self.description.of_the_mean for x in self.blocks_of(own)}
        return len(nets) == len(self.blocks) == 1

    @property
    def blocks(self) -> list[Layout]:
        """Those that add to the mean."""
        return self.blocks_of(MEAN)

    def blocks_of(self, parameter: str) -> list[Layout]:
        return [x for x in self.program.blocks if parameter in self.description.parameters_of(x)]

    @property
    def with_own_nets(self) -> list[str]:
        """The parameters beside the mean whose formulas have a net."""
        first = (self.description.parameters_of(block)[0] for block in self.program.blocks)
        return [name for name in dict.fromkeys(first) if name != MEAN]

    @cached_property
    def rows(self) -> Values:
        """The training rows, as the model takes them."""
        return stored_rows(self.tree[OWN_GROUP])

    @cached_property
    def changes(self) -> Changes:
        return self.description.changes(self)

    @cached_property
    def cell_draws(self) -> Values:
        """The entry that makes the training rows' means those at their cells' posterior draws.

        Which cells are missing may depend on the response, so draws that ignore it would be biased.
        """
        kept = self.tree.children.get(LATENTS)
        return as_cell_draws(kept.data_vars if kept and self.description.uncertain else {})

    def training_cases(self, names: Sequence[str], kept: Any = slice(None)) -> Cases:
        """Some training rows without their responses, and those of `names` that the fit knows."""
        own, rows = self.tree[OWN_GROUP].dataset, without_weights(self.rows) | self.cell_draws
        rows = take(rows, kept)
        del rows[self.program.target]
        given = {
            name: own[f"{GIVEN}{k}"].values[kept]
            for k, name in enumerate(self.description.kept_columns)
        }
        frame = self.changes.columns(rows, pd.DataFrame(given).replace("", None), names)
        return Cases(rows, frame.set_axis(own[LABELS].values[kept]))

    @property
    def training_data(self) -> TrainingData:
        """What the model was fitted to."""
        own, constant = self.tree[OWN_GROUP].dataset, self.tree["constant_data"].to_dataset()
        if not np.array_equal(self.diagnosed, np.arange(count_rows(self.rows))):
            constant = constant_data(self.changes.as_seen(self.training_cases(self.changes.names)))
        return TrainingData(
            rows=self.rows,
            labels=pd.Index(own[LABELS].values),
            constant=constant,
            groups=own[UNITS].values if UNITS in own else None,
            kept=[own[f"{GIVEN}{k}"].values for k in range(len(self.description.kept_columns))],
        )

    @cached_property
    def gradients(self) -> dict[str, np.ndarray]:
        """By block, some draws (draw, column, output) of the average gradient, if they are kept."""
        own, blocks = self.tree[OWN_GROUP].dataset, self.program.blocks
        names = {b.name: self.description.variable(b, "gradient_draws") for b in blocks}
        return {block: own[name].values for block, name in names.items() if name in own}

    @property
    def diagnosed(self) -> np.ndarray:
        """The numbers of the training rows that ArviZ's groups hold, repeated by their weights."""
        own = self.tree[OWN_GROUP].dataset
        if "diagnosed" in own:
            return own["diagnosed"].values
        return evenly(count_rows(self.rows), self.tree["observed_data"].sizes["row"])

    @property
    def diagnosed_rows(self) -> Values:
        return take(without_weights(self.rows), self.diagnosed)

    @cached_property
    def draws(self) -> Values:
        """The unconstrained global sites, (draw, ...), chain after chain."""
        if not self.has_posterior:
            raise ValueError(
                "This fit has no posterior, as draws was 0. Fit again with draws"
                + (', or predict with method="eve".' if self.suits_eve else ".")
            )
        return pooled(self.tree["unconstrained_posterior"].data_vars)

    @cached_property
    def estimates(self) -> Values:
        """The sparse estimates, (start, ...)."""
        return {str(name): x.values for name, x in self.tree["sparse_estimates"].data_vars.items()}

    @property
    def best_values(self) -> Values:
        """The draws, or without a posterior the sparse estimates."""
        return self.draws if self.has_posterior else self.estimates

    def summary_of(self, block: Layout, name: str, group: str = OWN_GROUP) -> np.ndarray:
        """A block's "selected", "gradient" or "sparse_importance"; or a posterior "importance"."""
        return self.tree[group].dataset[self.description.variable(block, name)].values

    @cached_property
    def eve(self) -> Eve:
        if not self._has_one_net:
            raise ValueError(
                "Eve's law needs the mean to depend on just one net, which is in its own formula. "
                'Use method="posterior", on a fit with draws.'
            )
        program, (settings, diagnostics, variances, _) = self.program, self.record
        if variances:
            program = self.description.as_trained(variances).program(self.rows)
        return Eve(
            program,
            self.estimates,
            self.rows,
            optimism=diagnostics["optimism"] or 1.0,
            reselect=not as_trainer(settings["trainer"]).exact_zeros,
            seed=self.seed,
            temperature=settings.get("temperature", 1.0),
            varying_noise=self.description.has_varying_noise,
        )

    @cached_property
    def training_range(self) -> TrainingRange:
        X, blocks = self.rows[str(self.description.inputs_entry)], self.program.blocks
        names, numeric = np.empty(X.shape[1], object), np.zeros(X.shape[1], bool)
        squares, signs = Counter[str](), np.zeros(X.shape[1], int)
        for block in blocks:
            importance = self.summary_of(block, "sparse_importance").mean(axis=0)
            if self.has_posterior:
                drawn = self.summary_of(block, "importance", "posterior")
                importance = np.median(drawn, axis=(0, 1)) / self.target.output_scale
            importance = importance * (block in self.blocks)  # the term widens the mean alone
            squares.update(dict(zip(block.inputs, importance**2, strict=True)))
            columns = self.description.columns(block)
            names[columns] = np.array(block.inputs, object)[list(block.owner)]
            if block.signs and block in self.blocks:
                signs[columns] = np.where(block.signs, block.signs, signs[columns])
            numeric[columns] = np.isfinite(self.description.per_unit(block))
        owner, inputs = pd.factorize(names)
        importance = np.sqrt([squares[name] for name in inputs])
        return TrainingRange(X, owner, numeric, importance, not blocks[0].hidden, signs)

    def encode(
        self, new: Any, observed: bool = False, y: Any = None, **given: Any
    ) -> tuple[Values, pd.Index]:
        """New rows as the model takes them, and their labels. `given` are arrays beside `new`."""
        require_own_process()
        given = {name: value for name, value in given.items() if value is not None}
        if unknown := sorted(given.keys() - set(self.description.extras)):
            raise TypeError(f"This fit takes no {unknown[0]}=. Leave it out.")
        return self.description.encode(new, observed, y, self, **given)

    def with_fixed(self, fixed: Mapping[str, Any] | None) -> "FittedModel":
        """The same fit, with some of the model's fixed arguments changed."""
        if not fixed:
            return self
        description = self.description.for_new_groups(fixed)
        changed = replace(self, description=description, program=description.program(self.rows))
        changed.draws = with_new_groups(
            self.program, changed.program, self.draws, self.rows, self.seed
        )
        return changed


def as_cell_draws(latents: Mapping[Any, Any]) -> Values:
    """From draws (chain, draw, row, ...) of the row latents."""
    return {CELL_DRAWS: pooled(latents)[SITE].swapaxes(0, 1)} if SITE in latents else {}


def stored_rows(group: Any) -> Values:
    named = {str(name): x.values for name, x in group.data_vars.items()}
    return {name.removeprefix("rows_"): x for name, x in named.items() if name.startswith("rows_")}


def pooled(draws: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """Arrays (chain, draw, ...) as (draw, ...)."""
    arrays = {name: np.asarray(value) for name, value in draws.items()}
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in arrays.items()}
