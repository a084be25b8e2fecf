"""Read `missing=` and `measured=`: which of a table's columns get true values of their own."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.encodings import Encoding, Levels, Number
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.net_inputs import learn_inputs
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.encoding.scores import Score, read_cells
from pp_stonet.encoding.uncertain import UncertainInputs, encoded_quietly, standard_errors
from pp_stonet.io.cells import Column, counted, listing
from pp_stonet.io.frames import find_columns
from pp_stonet.runtime.rows import Values

_MOST_INPUTS, _MOST_LEVELS, _LEAST_CELLS = 50, 50, 10
_LOW_RELIABILITY, _MOSTLY_MISSING, _MANY_MISSING = 0.3, 0.5, 0.05


class Completion(NamedTuple):
    """A table whose missing cells a pilot estimate has filled. Arrays have all its rows."""

    inputs: UncertainInputs
    seen: pd.DataFrame  # as it was given
    filled: pd.DataFrame
    entries: Values
    notes: list[str]
    cautions: list[str]


def complete(
    columns: Columns,
    candidates: Sequence[Expression],
    errors: Mapping[str, float | str],
    *,
    impute: bool,
    always: Collection[str] = (),
    treatment: Any = None,
) -> Completion | None:
    """None if no cell is uncertain.

    Args:
        columns: The whole table.
        candidates: The columns that the model reads only as inputs.
        errors: From `read_errors`.
        impute: Whether missing cells are modelled.
        always: Inputs that are modelled even if they lack no cell in these rows, as in a fold.
        treatment: The name of one, whose cells are never imputed.
    """
    frame = columns.frame
    inputs = learn_inputs(columns, candidates)[0]
    if strangers := [name for name in errors if name not in inputs.names]:
        raise ValueError(
            f"measured names {listing(strangers)}, which is not an input, or is also needed "
            f"exactly, as in an offset. Use some of: {listing(inputs.names, 30)}."
        )
    treated = find_columns(frame, [treatment], "treatment") if isinstance(treatment, str) else []
    scores, notes, cautions = [], list[str](), list[str]()
    for encoding in inputs.encodings:
        name, column = encoding.name, Column(encoding.name, frame[encoding.name])
        modelled = impute and encoding.missing and name not in treated
        if not (name in errors or modelled or name in always):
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
    starts = tuple(f"Read {how}{name!r}" for name in own for how in ("", "the text of "))
    notes += [note for note in columns.notes if note.startswith(starts)]
    return Completion(found, frame, *found.completed(frame), notes, cautions)


def missing_advice(table: Prepared) -> list[str]:
    """A note for a table that lacks many cells, or that lost many rows to them."""
    shares = [encoding.missing for encoding in table.inputs.encodings] or [0.0]
    dropped = any(" without a value of " in note for note in table.notes)
    lost = dropped * (1 - len(table.y) / (table.positions[-1] + 1))
    if max(float(np.mean(shares)), max(shares) / 4, lost) < _MANY_MISSING:
        return []
    return ['Many cells are missing. missing="model" would impute them within the fit.']


def read_errors(frame: pd.DataFrame, measured: Mapping[Any, Any]) -> dict[str, float | str]:
    """By measured column: its standard error, or the column that holds them."""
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
