"""From a user's table to the arrays that a model is fitted to."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.kinds import SetAside, choose_encoding, is_row_names
from pp_stonet.encoding.responses import adapt, together
from pp_stonet.encoding.roles import (
    OFFSETS,
    check_total,
    column_for,
    group_codes,
    read_offset,
    read_weights,
    split_targets,
)
from pp_stonet.encoding.scaling import among
from pp_stonet.encoding.target import TargetEncoder, learn_target
from pp_stonet.io.cells import Column, counted, listing
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.files import MISSING_WORDS_USED, NOTES
from pp_stonet.io.frames import as_frame, find_columns, is_bare
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.io.missing_codes import code_cautions
from pp_stonet.io.numerals import read_numbers


@dataclass(frozen=True, eq=False)
class Prepared:
    """An encoded training table."""

    X: np.ndarray  # (row, column), in single precision
    y: np.ndarray  # standardised responses, counts or class codes
    frame: pd.DataFrame  # the inputs in use, as given
    groups: np.ndarray | None  # each row's, numbered from 0 with no gaps
    inputs: InputEncoder
    target: TargetEncoder
    notes: tuple[str, ...]  # on what was done to rows and columns
    weights: np.ndarray | None  # frequencies, above 0
    offset: np.ndarray | None  # in the units of the linear predictor
    level: float  # the usual size of the linear predictor, less the offset
    named: dict[str, str | None]  # by role that was given: its column, or None if it came as values
    given: dict[str, Any]  # the values of the target and of those roles, for the rows kept
    positions: np.ndarray  # of the rows kept, in the user's table
    copies: int = 0  # the rows that were dropped as copies of others
    cautions: tuple[str, ...] = ()  # on values that look like codes for missing cells
    conventions: Conventions = field(default_factory=Conventions)
    entries: dict[str, np.ndarray] = field(default_factory=dict)  # what else the model's rows hold

    @property
    def index(self) -> pd.Index:
        """The labels of the rows kept."""
        return self.frame.index


def prepare(
    data: Any,
    target: Any,
    *,
    drop: Iterable[str] | str | None = (),
    categorical: Iterable[str] | str | None = (),
    classes: bool | None = None,
    support: str | None = None,
    groups: Any = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    required: Mapping[str, np.ndarray] | None = None,
    least_classes: int | None = None,
) -> Prepared:
    """Learn a table's encoding and apply it. Rows without a target are dropped.

    `classes` says whether the target holds classes, and a family's `support` settles that. By
    default numbers mean regression, unless they take two values. `required` is for a formula:
    the missing cells of each column that it needs beside the inputs, of which there may be none.
    A target of categories keeps those that no row has, if its rows have `least_classes` or more.
    The rest is as in `ps.fit`.
    """
    frame = as_frame(data)
    if target is None:
        raise ValueError(
            "No target was given. Pass the responses, or the name of one of the columns: "
            f"{listing(list(frame.columns), 30)}."
        )
    dropped = set(find_columns(frame, as_names(drop), "drop"))
    as_levels = set(find_columns(frame, as_names(categorical), "categorical"))
    from_array = is_bare(frame) and "x0" in frame.columns
    aligned = isinstance(data, pd.DataFrame | pd.Series) and not from_array
    targets = [column_for(frame, one, "target", aligned) for one in split_targets(frame, target)]
    conventions = Conventions.of(frame)
    targets = [
        (Column(own.name, conventions.without_codes(own.name, own.values)), name)
        for own, name in targets
    ]
    roles = {"groups": groups, "weights": weights, "offset": offset, "exposure": exposure}
    found = {r: column_for(frame, one, r, aligned) for r, one in roles.items() if one is not None}
    named = {role: name for role, (_, name) in found.items()}
    if support is not None:
        classes = support in ("classes", "ordered")
    if len(targets) > 1:
        if support not in (None, "real") or named.keys() & set(OFFSETS):
            raise ValueError(
                "Several targets need family 'adaptive', 'mixture', 'gaussian' or 'student', and "
                "no offset. Fit them one at a time, or use ps.fit_model."
            )
        classes = False
    for name in (name for _, name in targets if name is not None):
        if name in dropped or name in named.values():
            raise ValueError(
                f"The target {name!r} cannot also be named in drop, groups, weights or an offset."
            )
        if name in as_levels and classes is False:
            raise ValueError(
                f"The target {name!r} is named in categorical, but the family needs numbers."
            )

    notes = list(frame.attrs.get(NOTES, ()))
    rows, every = np.arange(len(frame)), None
    if "weights" in found:
        rows = np.flatnonzero(every := read_weights(found["weights"][0]))
        if len(rows) < len(frame):
            notes.append(f"Dropped {counted(len(frame) - len(rows), 'row')} of weight 0.")
    learnt = [
        learn_target(
            _cut(column, rows, every),
            name in as_levels or classes,
            name in as_levels,
            least_classes,
        )
        for column, name in targets
    ]
    kept = np.all([present for _, present, _ in learnt], axis=0)
    if not kept.all():
        notes.append(f"Dropped {counted(int((~kept).sum()), 'row')} without a target.")
    rows, needed = rows[kept], "every target"
    for name, absent in (required or {}).items():
        if lost := int(absent[rows].sum()):
            notes.append(f"Dropped {counted(lost, 'row')} without a value of {name!r}.")
            rows, needed = rows[~absent[rows]], f"{needed} and {name!r}"
    if len(rows) < MIN_ROWS:
        raise ValueError(f"Too few rows have {needed}: {len(rows)}, and a fit needs {MIN_ROWS}.")
    if len(rows) < len(frame):
        frame = frame.iloc[rows]
    columns = {role: _cut(column, rows) for role, (column, _) in found.items()}
    responses = [_cut(column, rows, every) for column, _ in targets]
    shift = read_offset(columns)
    parts = [adapt(e, own, support, shift) for (e, *_), own in zip(learnt, responses, strict=True)]
    encoder = together([part for part, _ in parts])
    if "exposure" in columns and encoder.support in ("real", "unit", "successes"):
        raise ValueError(
            "exposure needs a family with a log link, such as 'poisson' or 'lognormal'."
        )
    frequencies = among(every, rows)
    if frequencies is not None:
        check_total(frequencies)

    taken = {*named.values(), *(name for _, name in targets)}
    layout = [name for name in frame.columns if name not in taken]
    inputs, input_notes = learn_inputs(
        frame, rows, frequencies, layout, dropped, as_levels, required is None
    )
    read = [Column(name, frame[name]) for name in {*inputs.names, *(required or ())} - as_levels]
    read = [*(responses if encoder.classes is None else ()), *sorted(read, key=lambda x: x.name)]
    cautions = tuple(text for column in read for text in _code_cautions(column))
    frame = frame[list(inputs.names)]
    X = inputs.transform(frame)
    values = pd.concat({own.name: own.values for own in responses}, axis=1)
    response = values if encoder.parts else values.iloc[:, 0]
    y = encoder.transform(response)
    target_notes = [note for *_, own in learnt for note in own if encoder.support == "real"]
    return Prepared(
        X=X,
        y=y,
        frame=frame,
        groups=group_codes(columns["groups"]) if "groups" in columns else None,
        inputs=inputs,
        target=encoder,
        notes=(*notes, *target_notes, *input_notes, *_copies(X, y, inputs)),
        weights=frequencies,
        offset=None if shift is None else encoder.encode_offset(shift),
        level=parts[0][1],
        named=named,
        given={"target": response, **{role: own.values for role, own in columns.items()}},
        positions=rows,
        cautions=cautions,
        conventions=conventions,
    )


def _code_cautions(column: Column) -> list[str]:
    kind, unit = kind_of(column)
    try:
        return code_cautions(column.name, read_numbers(column, unit)) if kind == "number" else []
    except ValueError:  # a formula reads it as levels
        return []


def _cut(column: Column, rows: np.ndarray, weights: np.ndarray | None = None) -> Column:
    return Column(column.name, column.values.iloc[rows], rows, among(weights, rows))


def as_names(names: Any) -> list[Any]:
    return [] if names is None else [names] if np.isscalar(names) else list(names)


def learn_inputs(
    frame: pd.DataFrame,
    rows: np.ndarray,
    weights: np.ndarray | None,
    layout: list[str],
    dropped: set[str],
    as_levels: set[str],
    needed: bool,
) -> tuple[InputEncoder, list[str]]:
    candidates = [name for name in layout if name not in dropped]
    may_be_counter = len(candidates) > 1 and not is_bare(frame)
    missing_words = frame.attrs.get(MISSING_WORDS_USED, ())
    encodings, notes = [], []
    aside: dict[str, list[str]] = {}
    for name in candidates:
        try:
            if may_be_counter and name not in as_levels and is_row_names(frame, name):
                raise SetAside("R's row names (rename it to keep it)")
            encoding, remarks = choose_encoding(
                Column(name, frame[name], rows, weights),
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
    if needed and not encodings:
        remedy = "Add a column that varies, or name one in categorical to keep it as levels."
        raise ValueError(" ".join(["The table has no usable input.", *reasons, remedy]))
    return InputEncoder(tuple(encodings), tuple(layout)), reasons + notes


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
