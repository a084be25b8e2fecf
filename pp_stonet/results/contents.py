"""What a `Fit` is made of: its program, and its DataTree read back as arrays."""

import copy
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.intervals.doubt import Region
from pp_stonet.intervals.eve import Eve
from pp_stonet.model.growth import grow
from pp_stonet.model.inspect import build_program, check_indices
from pp_stonet.model.program import Program
from pp_stonet.model.regression import output_kind
from pp_stonet.model.rows import DOUBT, take
from pp_stonet.results import storage
from pp_stonet.results.codecs import Arrays, TableCodec
from pp_stonet.results.kinds import codec_from_dict
from pp_stonet.results.labels import pooled
from pp_stonet.results.storage import OWN_GROUP
from pp_stonet.tables.cells import counted
from pp_stonet.train.estimate import as_trainer


class Contents:
    """The functions behind `Fit`'s methods take one of these."""

    def __init__(self, program: Program, tree: xr.DataTree) -> None:
        self.program = program
        self.tree = tree
        self.about = storage.from_json(tree[OWN_GROUP].attrs["about"])
        self.codec = codec_from_dict(self.about["codec"])
        self.seed: int = self.about["settings"]["seed"]

    @property
    def has_posterior(self) -> bool:
        return "unconstrained_posterior" in self.tree.children

    @property
    def suits_eve(self) -> bool:
        return output_kind(self.program, self.rows, extras=True) is not None

    @cached_property
    def rows(self) -> Arrays:
        """The training rows, as the model takes them."""
        return training_rows(self.tree, self.about)

    @cached_property
    def draws(self) -> Arrays:
        """The unconstrained global sites, (draw, ...), chain after chain."""
        if not self.has_posterior:
            raise ValueError(
                "This fit has no posterior, as draws was 0. Fit again with draws"
                + (', or predict with method="eve".' if self.suits_eve else ".")
            )
        return pooled(self.tree["unconstrained_posterior"].data_vars)

    @cached_property
    def estimates(self) -> Arrays:
        """The sparse estimates, (start, ...)."""
        return {str(name): x.values for name, x in self.tree["sparse_estimates"].data_vars.items()}

    @property
    def best_values(self) -> Arrays:
        """The draws, or without a posterior the sparse estimates."""
        return self.draws if self.has_posterior else self.estimates

    @cached_property
    def eve(self) -> Eve:
        program, variances = self.program, self.about["variances"]
        if variances and isinstance(self.codec, TableCodec):
            # Appendix E regresses on the latents that the trainer imputed.
            noise = tuple(np.sqrt(variances[: program.blocks[0].depth]).tolist())
            fixed = {**program.fixed, "noise": noise}
            program = build_program(program.model, self.rows, fixed, program.target)
        return Eve(
            program,
            self.estimates,
            self.rows,
            optimism=self.about["diagnostics"]["optimism"] or 1.0,
            reselect=not as_trainer(self.about["settings"]["trainer"]).exact_zeros,
            seed=self.seed,
        )

    def encode(
        self, new: Any, observed: bool = False, y: Any = None, **given: Any
    ) -> tuple[Arrays, pd.Index]:
        """New rows as the model takes them, and their labels. `given` are arrays beside `new`."""
        given = {name: value for name, value in given.items() if value is not None}
        if unknown := sorted(given.keys() - set(self.codec.extras)):
            raise TypeError(f"This fit takes no {unknown[0]}=. Leave it out.")
        if isinstance(self.codec, TableCodec):
            rows, index, unknown_cells = self.codec.encode_flagged(new, observed, y, given)
            return {**rows, DOUBT: self._doubt(self.codec, rows["X"], unknown_cells, index)}, index
        rows, index = self.codec.encode(new, observed=observed, y=y, **given)
        if self.codec.model is None:
            check_indices(self.program, take(self.best_values, 0), rows)
        return rows, index

    def with_fixed(self, fixed: Mapping[str, Any] | None) -> "Contents":
        """The same fit, with some of the model's fixed arguments changed."""
        if not fixed:
            return self
        if self.codec.model is not None:
            raise TypeError("fixed= is for a model of your own. Leave it out.")
        if unknown := sorted(fixed.keys() - self.program.fixed.keys()):
            raise ValueError(f"fixed= names {unknown}, but the fit has {list(self.program.fixed)}.")
        old, changed = self.program, copy.copy(self)
        changed.program = build_program(old.model, self.rows, {**old.fixed, **fixed}, old.target)
        changed.draws = grow(old, changed.program, self.draws, self.rows, self.seed)
        return changed

    @cached_property
    def _region(self) -> Region:
        assert isinstance(self.codec, TableCodec)
        importance = self.tree[OWN_GROUP].dataset["sparse_importance"].values.mean(axis=0)
        if self.has_posterior:
            drawn = self.tree["posterior"].dataset["importance"].values
            importance = np.median(drawn, axis=(0, 1)) / self.codec.target.output_scale
        inputs = self.codec.inputs
        numeric = np.isfinite(inputs.per_unit)
        linear = not self.program.blocks[0].hidden
        return Region(self.rows["X"], np.array(inputs.owner), numeric, importance, linear)

    def _doubt(
        self, codec: TableCodec, X: np.ndarray, unknown: np.ndarray, index: pd.Index
    ) -> np.ndarray:
        size, far, column = self._region.doubt(X, unknown)
        if far.any():
            first = int(np.argmax(far))
            cause = repr(codec.inputs.columns[column[first]])
            warnings.warn(
                f"Found {counted(int(far.sum()), 'row')} far outside the training data, first at "
                f"index {index[first : first + 1].tolist()[0]!r}, in "
                f"{cause if column[first] >= 0 else 'a combination of inputs'}. Their intervals "
                "are wider, but no data check them.",
                stacklevel=4,
            )
        return size


def training_rows(tree: xr.DataTree, about: Mapping[str, Any]) -> Arrays:
    return {name: tree[OWN_GROUP].dataset[f"rows_{name}"].values for name in about["rows"]}
