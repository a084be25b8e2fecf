"""From a user's table to the arrays that a model is fitted to."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.tables.cells import Column, counted, listing
from pp_stonet.tables.files import MISSING_WORDS_USED, NOTES
from pp_stonet.tables.frames import as_frame, as_series, find_columns, is_bare
from pp_stonet.tables.inputs import InputEncoder
from pp_stonet.tables.kinds import SetAside, choose_encoding
from pp_stonet.tables.levels import find_levels, match_levels
from pp_stonet.tables.target import TargetEncoder, learn_target


@dataclass(frozen=True, eq=False)
class Prepared:
    """An encoded training table.

    Attributes:
        X: the inputs, float32, row x column.
        y: standardised float32 responses, or int32 class codes.
        frame: the inputs in use, as given.
        index: the labels of the rows kept.
        groups: an int32 code for each row's group, from 0 with no gaps, or None.
        inputs, target: the encoders, for new rows.
        notes: sentences on what was done to rows and columns.
    """

    X: np.ndarray
    y: np.ndarray
    frame: pd.DataFrame
    index: pd.Index
    groups: np.ndarray | None
    inputs: InputEncoder
    target: TargetEncoder
    notes: tuple[str, ...]


def prepare(
    data: Any,
    target: Any,
    *,
    drop: Iterable[str] | str | None = (),
    categorical: Iterable[str] | str | None = (),
    classes: bool | None = None,
    groups: Any = None,
) -> Prepared:
    """Learn a table's encoding and apply it. Rows without a target are dropped.

    Args:
        data: anything that `as_frame` takes.
        target: a column's name, or one response a row.
        drop: columns to leave out.
        categorical: columns to take as levels, exactly as spelt. It may name the target.
        classes: whether the target holds classes. By default numbers mean regression, unless
            they take two values.
        groups: a column's name (it is then no input), or one label a row.
    """
    frame = as_frame(data)
    if target is None:
        raise ValueError(
            "No target was given. Pass the responses, or the name of one of the columns: "
            f"{listing(list(frame.columns), 30)}."
        )
    dropped = set(find_columns(frame, _names(drop), "drop"))
    as_levels = set(find_columns(frame, _names(categorical), "categorical"))
    from_array = is_bare(frame) and "x0" in frame.columns
    aligned = isinstance(data, pd.DataFrame | pd.Series) and not from_array
    response, target_name = _column(frame, target, "target", aligned)
    grouping, groups_name = (
        (None, None) if groups is None else _column(frame, groups, "groups", aligned)
    )
    if target_name in dropped or (target_name is not None and target_name == groups_name):
        raise ValueError(f"The target {target_name!r} cannot also be named in drop or groups.")
    exact = target_name in as_levels
    if exact and classes is False:
        raise ValueError(
            f"The target {target_name!r} is named in categorical, but the family needs numbers."
        )

    encoder, kept, target_notes = learn_target(response, True if exact else classes, exact)
    notes = list(frame.attrs.get(NOTES, ()))
    rows = np.flatnonzero(kept)
    if not kept.all():
        notes.append(f"Dropped {counted(len(kept) - len(rows), 'row')} without a target.")
        frame = frame.iloc[rows]
    layout = [name for name in frame.columns if name not in (target_name, groups_name)]
    inputs, input_notes = _learn_inputs(frame, rows, layout, dropped, as_levels)
    frame = frame[list(inputs.names)]
    X = inputs.transform(frame)
    y = encoder.transform(response.values.iloc[rows])
    return Prepared(
        X=X,
        y=y,
        frame=frame,
        index=frame.index,
        groups=None if grouping is None else _group_codes(grouping, rows),
        inputs=inputs,
        target=encoder,
        notes=(*notes, *target_notes, *input_notes, *_copies(X, y, inputs)),
    )


def _names(names: Any) -> list[Any]:
    if names is None:
        return []
    return [names] if np.isscalar(names) else list(names)


def _column(frame: pd.DataFrame, given: Any, role: str, aligned: bool) -> tuple[Column, str | None]:
    """The values of the target or the groups, and their name if they are one of the columns."""
    if isinstance(given, str | int):
        name = find_columns(frame, [given], role)[0]
        return Column(name, frame[name]), name
    values = as_series(given, role)
    if len(values) != len(frame):
        raise ValueError(
            f"The table has {counted(len(frame), 'row')}, but the {role} argument has "
            f"{counted(len(values), 'value')}. Give one a row, or the name of one column."
        )
    labelled = isinstance(given, pd.Series | pd.DataFrame)
    if aligned and labelled and not values.index.equals(frame.index):
        if values.index.isin(frame.index).all() and frame.index.isin(values.index).all():
            if not (values.index.is_unique and frame.index.is_unique):
                raise ValueError(
                    f"The index of the {role} is in another order than the table's, and has "
                    "repeated labels. Pass .to_numpy() to match rows by position."
                )
            values = values.reindex(frame.index)
        elif not any(i.equals(pd.RangeIndex(len(frame))) for i in (frame.index, values.index)):
            raise ValueError(
                f"The index of the {role} has other labels than the table's. Give them the same "
                "index, or pass .to_numpy() to match rows by position."
            )
    named = isinstance(values.name, str) and values.name and not is_bare(values.to_frame())
    name = str(values.name) if named else "y" if role == "target" else role
    values = values.set_axis(frame.index)
    is_own_column = role == "target" and name in frame.columns and frame[name].equals(values)
    return Column(name, values), name if is_own_column else None


def _learn_inputs(
    frame: pd.DataFrame, rows: np.ndarray, layout: list[str], dropped: set[str], as_levels: set[str]
) -> tuple[InputEncoder, list[str]]:
    candidates = [name for name in layout if name not in dropped]
    may_be_counter = len(candidates) > 1 and not is_bare(frame)
    missing_words = frame.attrs.get(MISSING_WORDS_USED, ())
    encodings, notes = [], []
    aside: dict[str, list[str]] = {}
    for name in candidates:
        try:
            encoding, remarks = choose_encoding(
                Column(name, frame[name], rows),
                as_levels=name in as_levels,
                missing_words=() if name in as_levels else missing_words,
                may_be_counter=may_be_counter,
            )
        except SetAside as reason:
            aside.setdefault(str(reason), []).append(name)
        else:
            encodings.append(encoding)
            notes += remarks
    reasons = [f"Set aside as {reason}: {listing(names, 30)}." for reason, names in aside.items()]
    if not encodings:
        remedy = "Add a column that varies, or name one in categorical to keep it as levels."
        raise ValueError(" ".join(["The table has no usable input.", *reasons, remedy]))
    return InputEncoder(tuple(encodings), tuple(layout)), reasons + notes


def _group_codes(grouping: Column, rows: np.ndarray) -> np.ndarray:
    column = Column(grouping.name, grouping.values.iloc[rows], rows)
    codes = match_levels(column, find_levels(column, (), exact=True)[0])
    if (codes < 0).any():
        raise ValueError(f"{column.locate(codes < 0)}. Give every row a group.")
    return codes.astype(np.int32)


def _copies(X: np.ndarray, y: np.ndarray, inputs: InputEncoder) -> list[str]:
    """Notes on numeric inputs that repeat the target or each other."""

    def digest(values: np.ndarray) -> bytes:
        return hashlib.blake2b(values.tobytes()).digest()

    same: dict[bytes, list[str]] = {}
    for position in np.flatnonzero(np.isfinite(inputs.per_unit)):
        same.setdefault(digest(X[:, position]), []).append(inputs.columns[position])
    notes = [
        f"Inputs {listing(names)} are copies of each other, so a fit may select any of them."
        for names in same.values()
        if len(names) > 1
    ]
    for name in same.get(digest(y), []):
        notes.append(f"Input {name!r} is a copy of the target; leave it out with drop.")
    return notes
