"""A user's own NumPyro model, whose rows are a dict of arrays."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.changes import Changes
from pp_stonet.model import evaluate
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.tracing import build_program
from pp_stonet.model.validation import check_indices, signature
from pp_stonet.runtime.rows import Rows, Values, count_rows, evenly, take
from pp_stonet.saved import LeftOut, saved
from pp_stonet.spec.description import Description, Remedies, Trained
from pp_stonet.terms.labels import Variable

_COMPARED_ROWS = 64


@saved
@dataclass(frozen=True, kw_only=True, eq=False)
class CustomDescription(Description):
    kind = "model"

    model: Any  # the function, which is not saved
    arguments: Mapping[str, Any]  # its fixed ones
    arrays: Mapping[str, tuple[tuple[int, ...], str]]  # each one's shape in a row, and its type
    optional: tuple[str, ...]  # those for which the model has a default
    signature: np.ndarray  # by which the function is known again

    @property
    def function(self) -> Any:
        return self.model

    @property
    def remedies(self) -> Remedies:
        funnel = "Write effects that have a scale of their own non-centred."
        return Remedies(funnel=funnel, diverging=funnel)

    def program(self, rows: Rows) -> Program:
        return build_program(self.model, rows, self.arguments, self.target.name)

    def encode(
        self, new: Any, observed: bool, y: Any, fitted: Trained | None = None
    ) -> tuple[Values, pd.Index]:
        needed = [name for name in self.arrays if observed or name != self.target.name]
        if not isinstance(new, Mapping):
            raise TypeError(f"Pass the new rows as a dict of arrays, with the keys {needed}.")
        given = dict(new) if y is None else {**new, self.target.name: y}
        needed = [name for name in needed if name in given or observed or name not in self.optional]
        if missing := [name for name in needed if name not in given]:
            raise ValueError(f"The new rows lack {missing}. The model needs {needed}.")
        rows = as_rows({name: given[name] for name in needed})
        for name, value in rows.items():
            shape, dtype = self.arrays[name]
            if value.shape[1:] != tuple(shape):
                raise ValueError(
                    f"{name!r} has shape {value.shape}, but each training row had shape "
                    f"{tuple(shape)}. Pass it with the row as its first axis."
                )
            rows[name] = value.astype(dtype)
            if np.dtype(dtype).kind != "f" and not np.array_equal(rows[name], value):
                raise ValueError(f"{name!r} held whole numbers in training. Pass whole numbers.")
        if fitted is not None:
            check_indices(fitted.program, rows)
        frames = [given[name] for name in needed if isinstance(given[name], pd.DataFrame)]
        return rows, frames[0].index if frames else pd.RangeIndex(count_rows(rows))

    def changes(self, fitted: Trained) -> Changes:
        """Its arrays of one number a row, and the inputs of a block that gets an array as it is."""
        rows, shrunk = fitted.rows, set[str]()
        given = {name: rows[name] for name in self.arrays if name != self.target.name}
        places: Any = {name: (name, np.s_[:]) for name, value in given.items() if value.ndim == 1}
        some = take(rows, evenly(count_rows(rows), _COMPARED_ROWS))
        run = fitted.program.run(take(fitted.best_values, 0), some, draw=fitted.program.live_sites)
        for block, name in itertools.product(fitted.program.blocks, given):
            inputs, own = np.asarray(run.passes[block.name].inputs), some[name].astype(np.float32)
            if own.ndim == 1 and (own == inputs.T).all(axis=1).any():
                shrunk.add(name)
            elif np.array_equal(inputs, own):
                single = np.flatnonzero(np.bincount(block.owner)[list(block.owner)] == 1)
                columns = {block.inputs[block.owner[j]]: (name, np.s_[:, j]) for j in single}
                places, shrunk = columns | places, shrunk | (columns.keys() - places.keys())
        return Changes(places, shrunk)

    def for_new_groups(self, fixed: Mapping[str, Any]) -> Self:
        if unknown := sorted(fixed.keys() - self.arguments.keys()):
            raise ValueError(f"fixed= names {unknown}, but the fit has {list(self.arguments)}.")
        return replace(self, arguments={**self.arguments, **fixed})

    def variable(self, block: Layout, name: str) -> str:
        return f"{block.name}_{name}"

    def cautions(self, parameters: Mapping[str, Any]) -> list[str]:
        text = (
            "groups= weighs a group's rows down, which shrinks and blurs contrasts within it. For "
            "those, give the model an effect for each group, and leave groups= out."
        )
        return [text] * self.grouped

    def parameters(self, program: Program, draws: Rows, rows: Rows) -> dict[str, Variable]:
        values = evaluate.summaries(program, draws, rows, average_blocks=False)[0]
        shown = (site.name for site in program.global_sites if site.role in (None, "noise"))
        return {name: Variable(values[name]) for name in (*shown, *program.derived)}

    def restored(self, model: Any, fixed: Mapping[str, Any]) -> Self:
        if model is None:
            raise ValueError(
                "This is a fit of your own model, and a file holds no code. "
                "Pass the function back, in Python: ps.load(path, model=model)."
            )
        whole = replace(self, model=model, arguments={**self.arguments, **fixed})
        if lost := [name for name, x in whole.arguments.items() if isinstance(x, LeftOut)]:
            raise ValueError(f"The file could not hold the model's arguments {lost}. Pass fixed=.")
        return whole

    def recognises(self, program: Program, rows: Rows) -> bool:
        return np.allclose(signature(program, rows), self.signature, 1e-3, 1e-3, equal_nan=True)


def as_rows(rows: Mapping[str, Any]) -> Values:
    """A user's arrays as finite NumPy arrays of one length."""
    arrays = {}
    for name, value in rows.items():
        array = np.array(value)
        if array.dtype.kind not in "biuf" or array.ndim == 0:
            raise TypeError(
                f"{name!r} must be an array of numbers with one entry for each row. "
                "Encode text as integer codes, and pass other arguments in fixed=."
            )
        bad = ~np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
        if bad.any():
            raise ValueError(
                f"{name!r} is missing or infinite in row {int(np.argmax(bad))}. "
                "Fill it in, or leave the row out."
            )
        arrays[name] = array
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The arrays differ in length: {lengths}. Give each one entry for each row, "
            "and pass other arguments in fixed=."
        )
    return arrays
