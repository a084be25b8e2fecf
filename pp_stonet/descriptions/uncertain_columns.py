"""Read `missing=` and `measured=`: which of a table's columns get true values of their own."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.encoding.encodings import Encoding, Levels, Number
from pp_stonet.encoding.formula_syntax import REST, Syntax, columns_in
from pp_stonet.encoding.formula_values import Reader, factor_of
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.preparation import Prepared, as_names, learn_inputs
from pp_stonet.encoding.roles import column_for, split_targets
from pp_stonet.encoding.scores import Score, read_cells
from pp_stonet.encoding.uncertain import UncertainInputs, encoded_quietly, standard_errors
from pp_stonet.io.cells import Column, counted, listing
from pp_stonet.io.frames import find_columns
from pp_stonet.runtime.rows import Values

MISSING = ("indicator", "model")
_ROLES = ("groups", "weights", "offset", "exposure")
_MOST_INPUTS, _MOST_LEVELS, _LEAST_CELLS = 50, 50, 10
_LOW_RELIABILITY, _MOSTLY_MISSING, _MANY_MISSING = 0.3, 0.5, 0.05


class Modelled(str):
    """`missing="model"`, also for some inputs that lack no cell in these rows, as in a fold."""

    names: Sequence[str] = ()

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        own = cls("model")
        own.names = names
        return own


class Completion(NamedTuple):
    """A table whose missing cells a pilot estimate has filled. Arrays have all its rows."""

    inputs: UncertainInputs
    seen: pd.DataFrame  # as it was given
    filled: pd.DataFrame
    entries: Values
    notes: list[str]
    cautions: list[str]

    @property
    def error_columns(self) -> list[str]:
        return [x.error for x in self.inputs.scores if isinstance(x.error, str)]


def is_asked_for(options: Mapping[str, Any]) -> bool:
    missing = checks.one_of("missing", options.get("missing", MISSING[0]), MISSING)
    if not isinstance(measured := options.get("measured"), Mapping | None):
        raise TypeError(
            "measured must be a dict of standard errors, such as {'dose': 0.3} or "
            f"{{'dose': 'dose_se'}}, not {type(measured).__name__}."
        )
    return missing == "model" or bool(measured)


def complete(
    frame: pd.DataFrame,
    target: Any,
    syntax: Syntax | None,
    options: Mapping[str, Any],
    columns: Any,
) -> Completion | None:
    """None if no cell is uncertain. `options` and `columns` are as in `specify`."""
    if frame.empty:  # which the table's own checks report
        return None
    errors = _errors(frame, options.get("measured") or {})
    names, as_levels = _candidates(frame, target, syntax, columns)
    read_as_errors = {x for x in errors.values() if isinstance(x, str)}
    if both := sorted(read_as_errors & {*errors, *(syntax.all_columns if syntax else ())}):
        raise ValueError(f"{listing(both)} cannot be both a standard error and an input.")
    names = [name for name in names if name not in read_as_errors]
    inputs, read = learn_inputs(frame, np.arange(len(frame)), None, names, set(), as_levels, False)
    if strangers := [name for name in errors if name not in inputs.names]:
        raise ValueError(
            f"measured names {listing(strangers)}, which is not an input, or is also needed "
            f"exactly, as in an offset. Use some of: {listing(inputs.names, 30)}."
        )
    treatment = options.get("treatment")
    treated = find_columns(frame, [treatment], "treatment") if isinstance(treatment, str) else []
    scores, notes, cautions = [], list[str](), list[str]()
    for encoding in inputs.encodings:
        name, column = encoding.name, Column(encoding.name, frame[encoding.name])
        modelled = options.get("missing") == "model" and encoding.missing and name not in treated
        if not (name in errors or modelled or name in getattr(options.get("missing"), "names", ())):
            continue
        cells = read_cells(encoding, column)
        seen = cells[~np.isnan(cells)]
        if name in treated and encoding.missing:
            raise ValueError(f"{column.locate(np.isnan(cells))}. Leave out rows with no treatment.")
        if name not in errors and (reason := _unsuited(encoding)):
            notes.append(f"The missing cells of {name!r} are not modelled, as {reason}.")
            continue
        cautions += _check_cells(name, len(seen), len(cells))
        if name in errors:
            cautions += _check_error(encoding, errors[name], frame, cells)
            assert isinstance(encoding, Number)
            scores.append(Score.of_measured(encoding, seen, errors[name]))
        else:
            order = _order(inputs, encoding, frame, cells) if isinstance(encoding, Levels) else None
            scores.append(Score.of_incomplete(encoding, seen, order))
    if not scores:
        return None
    if len(scores) > _MOST_INPUTS:
        raise ValueError(
            f"{len(scores):,} inputs are incomplete or measured, and the limit is {_MOST_INPUTS}. "
            'Drop some, or use missing="indicator".'
        )
    own = {score.name for score in scores}
    known = InputEncoder(tuple(x for x in inputs.encodings if x.name not in own), ())
    found = UncertainInputs.learn(tuple(scores), known, frame)
    if len(known.names) > (axes := found.axes.shape[1] - 1):
        notes.append(
            f"The inputs' model reads {counted(axes, 'principal component')} of the others."
        )
    # The table's own encoder will see those columns as plain, complete numbers.
    starts = tuple(f"Read {name!r}" for name in own)
    notes += [note for note in read if note.startswith(starts)]
    return Completion(found, frame, *found.completed(frame), notes, cautions)


def missing_advice(table: Prepared) -> list[str]:
    """A note for a table that lacks many cells, or that lost many rows to them."""
    shares = [encoding.missing for encoding in table.inputs.encodings] or [0.0]
    dropped = any(" without a value of " in note for note in table.notes)
    lost = dropped * (1 - len(table.y) / (table.positions[-1] + 1))
    if max(float(np.mean(shares)), max(shares) / 4, lost) < _MANY_MISSING:
        return []
    return ['Many cells are missing. missing="model" would impute them within the fit.']


def _errors(frame: pd.DataFrame, measured: Mapping[Any, Any]) -> dict[str, float | str]:
    found: dict[str, float | str] = {}
    names = find_columns(frame, list(measured), "measured")
    for name, error in zip(names, measured.values(), strict=True):
        if isinstance(error, str):
            found[name] = find_columns(frame, [error], "standard error")[0]
        elif isinstance(error, Real) and not isinstance(error, bool) and 0 <= float(error) < np.inf:
            found[name] = float(error)
        else:
            raise ValueError(
                f"measured[{name!r}] must be a standard error of 0 or more, or the name of a "
                f"column of them, not {error if np.isscalar(error) else type(error).__name__!r}."
            )
    return found


def _candidates(
    frame: pd.DataFrame, target: Any, syntax: Syntax | None, columns: Mapping[str, Any]
) -> tuple[list[str], set[str]]:
    """The columns that the model reads only as inputs, and those of them that hold levels."""
    taken = set(find_columns(frame, as_names(columns.get("drop")), "drop"))
    as_levels = set(find_columns(frame, as_names(columns.get("categorical")), "categorical"))
    given = [(role, columns[role]) for role in _ROLES if columns.get(role) is not None]
    given += [] if target is None else [("target", x) for x in split_targets(frame, target)]
    taken |= {str(column_for(frame, x, role, False)[1]) for role, x in given}
    names = list(frame.columns)
    if syntax:
        taken.update(*map(columns_in, (*syntax.left.values(), *syntax.offsets)))
        taken.update(find_columns(frame, syntax.excluded, "formula"))
        taken.update(*(syntax.columns_of(bar.factor) for bar in syntax.bars))
        names = [x for x in names if REST in syntax.all_columns or x in syntax.all_columns]
        nodes = *syntax.calls.values(), *(node for net in syntax.nets for node in net)
        as_levels |= {factor_of(node)[0] for node in nodes if Reader.names_levels(node)}
    return [name for name in names if name not in taken], as_levels


def _unsuited(encoding: Encoding) -> str:
    count = len(encoding.levels) if isinstance(encoding, Levels) else 2
    return "it has one value" if count == 1 else f"it has {count} levels" * (count > _MOST_LEVELS)


def _check_cells(name: str, seen: int, rows: int) -> list[str]:
    if seen < _LEAST_CELLS:
        raise ValueError(
            f"{name!r} has only {counted(seen, 'value')}, and a model of it needs {_LEAST_CELLS}. "
            "Leave it out with drop."
        )
    text = f"{name!r} is missing in {1 - seen / rows:.0%} of the rows, so its effect rests much"
    return [f"{text} on the model of the inputs."] * (seen < (1 - _MOSTLY_MISSING) * rows)


def _check_error(
    encoding: Encoding, error: float | str, frame: pd.DataFrame, cells: np.ndarray
) -> list[str]:
    name, absent = encoding.name, np.isnan(cells)
    if not isinstance(encoding, Number) or len(np.unique(cells[~absent])) < 3:
        raise ValueError(
            f"measured is for quantities, and {name!r} holds levels, dates or just two values. "
            "Take it out of measured."
        )
    size = float(np.sqrt(np.mean(standard_errors(encoding, error, frame, absent)[~absent] ** 2)))
    if size >= encoding.scale:
        raise ValueError(
            f"The standard error of {name!r}, {size:.3g}, is as large as the standard deviation of "
            f"its values, {encoding.scale:.3g}, which would then be all error. Check its units, "
            "and that it is no variance."
        )
    reliability = 1 - (size / encoding.scale) ** 2
    text = f"The reliability of {name!r} is only {reliability:.2f}, so its effect depends much"
    return [f"{text} on the stated error."] * (reliability < _LOW_RELIABILITY)


def _order(inputs: InputEncoder, own: Encoding, frame: pd.DataFrame, codes: np.ndarray) -> Any:
    """The levels along the axis on which their means of the other inputs differ most."""
    others = InputEncoder(tuple(x for x in inputs.encodings if x is not own), ())
    X = pd.DataFrame(encoded_quietly(others, frame)).assign(none=0.0).groupby(codes)
    means, root = X.mean().to_numpy(float), np.sqrt(X.size().to_numpy())
    axis = np.linalg.svd(means * root[:, None], full_matrices=False)[0][:, 0] / root
    return np.argsort(axis, kind="stable")
