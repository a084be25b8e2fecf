"""Read `missing=` and `measured=`: which of a table's columns get true values of their own."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.encodings import Encoding, Levels, Number
from pp_stonet.encoding.input_groups import Groups, is_constant_within, of_groups
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.joint_normal import emphasis
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.encoding.scores import Score, read_cells
from pp_stonet.encoding.uncertain import (
    UncertainInputs,
    encoded_quietly,
    standard_errors,
    with_columns,
)
from pp_stonet.io.cells import counted, listing
from pp_stonet.io.frames import find_columns, has_columns
from pp_stonet.runtime.rows import SPREAD, Values, copies_for, take

_MOST_LEVELS, _LEAST_CELLS = 50, 10
_LOW_RELIABILITY, _MOSTLY_MISSING, _MANY_MISSING = 0.3, 0.5, 0.05
_ACCEPT = 'pass missing="indicator", which can bias effects.'
_MOST_OBSERVATIONS = 100_000  # from which the distribution of a weighted column is taken


class Wanted(NamedTuple):
    """Which inputs are to be modelled."""

    errors: Mapping[str, float | str]  # from `read_errors`
    impute: bool  # whether missing cells are
    unbiased: bool  # whether the fit estimates effects, so that no gap may get the average
    always: Collection[str]  # inputs that are even if these rows have no gap, as in a fold
    treatment: Any  # the name of one, whose cells are never imputed
    effects: Collection[str]  # the columns that have coefficients


class Completion(NamedTuple):
    """A table whose missing cells a pilot estimate has filled. Arrays have all its rows."""

    inputs: UncertainInputs
    filled: pd.DataFrame
    entries: Values
    notes: list[str]
    cautions: list[str]


def complete(
    table: pd.DataFrame,
    columns: Columns,
    inputs: InputEncoder,
    factors: Sequence[Groups],
    wanted: Wanted,
) -> Completion | None:
    """None if no cell is uncertain.

    Args:
        table: All rows.
        columns: The rows that the fit may keep, from which alone anything is learnt.
        inputs: The columns that the model reads only as inputs.
        factors: Those by which the model has group effects.
    """
    frame, errors, treatment = columns.frame, wanted.errors, wanted.treatment
    if strangers := [name for name in errors if name not in inputs.names]:
        raise ValueError(
            f"measured names {listing(strangers)}, which is not an input, or is also needed "
            f"exactly, as in an offset. Use some of: {listing(inputs.names, 30)}."
        )
    is_column = isinstance(treatment, str) and has_columns(frame, [treatment])
    treated = find_columns(frame, [treatment] * is_column, "treatment")
    chosen = [x for x in inputs.encodings if _is_modelled(x, columns, wanted, treated)]
    if not chosen:
        return None

    essential, cautions = treated or list(wanted.effects), list[str]()
    codes = {groups: groups.codes(frame) for groups in factors}
    coarsest_first = sorted(codes, key=lambda groups: codes[groups].max())
    others = _emphasised(inputs, frame, essential)
    sets: dict[Groups | None, list[Score]] = {None: []}
    for encoding in chosen:
        name, cells = encoding.name, read_cells(encoding, columns.column(encoding.name))
        groups = next((x for x in coarsest_first if is_constant_within(codes[x], cells)), None)
        seen = _observations(cells, columns.weights)
        if groups:
            cells = (seen := of_groups(codes[groups], cells))[codes[groups]]
        cautions += _check_cells(name, cells)
        if name in errors:
            cautions += _check_error(encoding, errors[name], columns)
            assert isinstance(encoding, Number)
            if groups:
                _require_one_error(encoding, errors[name], columns, groups)
            score = Score.of_measured(encoding, seen[~np.isnan(seen)], errors[name])
        else:
            order = _order(others, name, cells) if isinstance(encoding, Levels) else None
            score = Score.of_incomplete(encoding, seen[~np.isnan(seen)], order)
        sets.setdefault(groups, []).append(score)

    known = InputEncoder(tuple(x for x in inputs.encodings if x not in chosen), ())
    sets = {groups: scores for groups, scores in sets.items() if scores}
    found = UncertainInputs.learn(sets, known, frame, factors, essential)
    filled, entries = found.completed(frame, training=True)
    if columns.weights is not None:
        uncertain = entries[SPREAD][:, : found.by_row].any(axis=1)
        cautions += _check_weights(columns.weights[uncertain])
    filled, entries = _among_all(table, columns, filled[found.names], entries)
    return Completion(found, filled, entries, _notes(found, columns), cautions)


def _is_modelled(encoding: Encoding, columns: Columns, wanted: Wanted, treated: list[str]) -> bool:
    name, column = encoding.name, columns.column(encoding.name)
    gaps = wanted.impute and encoding.missing and name not in treated
    if not (name in wanted.errors or gaps or name in wanted.always):
        return False
    absent = np.isnan(read_cells(encoding, column))
    if name in treated and absent.any():
        raise ValueError(f"{column.locate(absent)}. Leave out rows with no treatment.")
    levels = len(encoding.levels) if isinstance(encoding, Levels) else 2
    if name not in wanted.errors and (
        levels < 2 or (levels > _MOST_LEVELS and not wanted.unbiased)
    ):
        return False
    if name not in wanted.errors and levels > _MOST_LEVELS:
        raise ValueError(
            f"{column.locate(absent)}, and {name!r} has {levels} levels, of which at most "
            f"{_MOST_LEVELS} can be imputed. Pool its levels, make the gaps a level, leave those "
            f"rows out, or {_ACCEPT}"
        )
    # A fold has fewer values than the table that passed this test, and must keep its model.
    if (seen := int((~absent).sum())) < (2 if name in wanted.always else _LEAST_CELLS):
        raise ValueError(
            f"{name!r} has only {counted(seen, 'value')}, and a model of it needs {_LEAST_CELLS}. "
            + ("Leave it out with drop." if name in wanted.errors else f"Drop it, or {_ACCEPT}")
        )
    return True


def _observations(cells: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The cells, each about as often as its weight says, and at least once."""
    if weights is None:
        return cells
    copies = np.ceil(weights * min(1, _MOST_OBSERVATIONS / weights.sum()))
    return np.repeat(cells, copies.astype(int))


def _among_all(
    table: pd.DataFrame, columns: Columns, filled: pd.DataFrame, entries: Values
) -> tuple[pd.DataFrame, Values]:
    """For all of the table's rows. Those that the fit drops lack the filled columns."""
    source = np.full(len(table), -1)
    source[columns.positions] = np.arange(len(filled))
    whole = filled.reset_index(drop=True).reindex(source).set_axis(table.index)
    return with_columns(table, {name: whole[name] for name in whole}), take(entries, source)


def _notes(found: UncertainInputs, columns: Columns) -> list[str]:
    notes = [
        f"No {own.groups.title} has two values of {listing([found.names[k] for k in own.places])}, "
        "so each group has one true value, which any of its rows may give."
        for own in found.of_groups
    ]
    if found.axes is not None and len(found.known.names) > (axes := found.axes.shape[1] - 1):
        notes.append(
            f"The inputs' model reads {counted(axes, 'principal component')} of the others."
        )
    # The table's own encoder will see those columns as plain, complete numbers.
    starts = tuple(f"Read {how}{name!r}" for name in found.names for how in ("", "the text of "))
    return notes + [note for note in columns.notes if note.startswith(starts)]


def missing_advice(table: Prepared) -> list[str]:
    """A note for a table that lacks many cells, or that lost many rows to them."""
    shares = [encoding.missing for encoding in table.inputs.encodings] or [0.0]
    dropped = any(" without a value of " in note for note in table.notes)
    lost = dropped * (1 - len(table.y) / (table.positions[-1] + 1))
    if max(float(np.mean(shares)), max(shares) / 4, lost) < _MANY_MISSING:
        return []
    return ['Many cells are missing. missing="model" would impute them within the fit.']


def filling_caution(table: Prepared) -> list[str]:
    """For a fit that estimates effects, on the inputs whose gaps a net fills with the average."""
    varying = (x for x in table.inputs.encodings if not isinstance(x, Levels) or len(x.levels) > 1)
    if not (names := [x.name for x in varying if x.missing]):
        return []
    return [
        f"The missing cells of {listing(names)} count as the average, which biases the effects of "
        'correlated inputs. missing="model" imputes them within the chains.'
    ]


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


def _check_cells(name: str, cells: np.ndarray) -> list[str]:
    share = float(np.isnan(cells).mean())
    text = f"{name!r} is missing in {share:.0%} of the rows, so its effect rests much"
    return [f"{text} on the model of the inputs."] * (share > _MOSTLY_MISSING)


def _check_weights(weights: np.ndarray) -> list[str]:
    """`weights` are those of the rows that have a latent."""
    copies = copies_for(weights)
    if (copies >= weights.round()).all():
        return []
    return [
        f"The rows with uncertain cells stand for {weights.sum():,.0f} observations, and the "
        f"chains impute only {copies.sum():,} of those. So intervals are too wide. If the weights "
        "are not frequencies, scale them to sum to the number of rows."
    ]


def _require_one_error(
    encoding: Number, error: float | str, columns: Columns, groups: Groups
) -> None:
    absent, codes = columns.absent(encoding.name), groups.codes(columns.frame)
    errors = np.where(absent, np.nan, standard_errors(encoding, error, columns.frame, absent))
    if (differs := ~absent & (errors != of_groups(codes, errors)[codes])).any():
        raise ValueError(
            f"{columns.column(str(error)).locate(differs)}, unlike an earlier row of its group. "
            f"{encoding.name!r} is measured once for each {groups.title}, so give each group one "
            "standard error."
        )


def _check_error(encoding: Encoding, error: float | str, columns: Columns) -> list[str]:
    cells = read_cells(encoding, columns.column(encoding.name))
    name, absent, frame = encoding.name, np.isnan(cells), columns.frame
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


def _emphasised(inputs: InputEncoder, frame: pd.DataFrame, essential: list[str]) -> pd.DataFrame:
    """The encoded columns, each under its input's name."""
    owners = np.array(inputs.names)[list(inputs.owner)]
    X = encoded_quietly(inputs, frame) * emphasis(np.isin(owners, essential))
    return pd.DataFrame(X, columns=owners)


def _order(inputs: pd.DataFrame, name: str, codes: np.ndarray) -> np.ndarray:
    """The levels along the axis on which their means of the other inputs differ most."""
    X = inputs.drop(columns=name).assign(**{name: 0.0}).groupby(codes)
    means, root = X.mean().to_numpy(float), np.sqrt(X.size().to_numpy())
    axis = np.linalg.svd(means * root[:, None], full_matrices=False)[0][:, 0] / root
    return np.argsort(axis, kind="stable")
