"""From a user's table to the arrays that a model is fitted to."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.codes import require_no_codes
from pp_stonet.encoding.encoder import Columns, Encoder
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.left_side import Evidence
from pp_stonet.encoding.net_inputs import learn_inputs
from pp_stonet.encoding.responses import adapt, check_counted, together
from pp_stonet.encoding.roles import (
    OFFSETS,
    check_total,
    column_for,
    group_codes,
    read_offset,
    read_weights,
    split_targets,
)
from pp_stonet.encoding.row_numbers import check_counters
from pp_stonet.encoding.scaling import among
from pp_stonet.encoding.target import TargetEncoder, learn_target
from pp_stonet.io.cells import Column, counted, listing
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.files import NOTES
from pp_stonet.io.frames import as_frame, find_columns, is_bare
from pp_stonet.io.limits import MIN_ROWS


@dataclass(frozen=True, eq=False)
class Prepared:
    """An encoded training table."""

    X: np.ndarray  # (row, column), in single precision
    y: np.ndarray  # standardised responses, counts or class codes
    columns: Columns  # of the rows kept, as given
    response: Any  # the target's values, as given
    groups: np.ndarray | None  # each row's, numbered from 0 with no gaps
    inputs: InputEncoder
    target: TargetEncoder
    notes: tuple[str, ...]  # on what was done to rows and columns
    level: float  # the usual size of the linear predictor, less the offset
    named: dict[str, str | None]  # by role that was given: its column, or None if it came as values
    positions: np.ndarray  # of the rows kept, in the user's table
    copies: int = 0  # the rows that were dropped as copies of others
    cautions: tuple[str, ...] = ()  # on what the data cannot say
    conventions: Conventions = field(default_factory=Conventions)

    @property
    def index(self) -> pd.Index:
        """The labels of the rows kept."""
        return self.columns.frame.index

    @property
    def weights(self) -> np.ndarray | None:
        """Frequencies, above 0."""
        return self.columns.weights

    def take(self, kept: np.ndarray) -> Self:
        """Some of the rows, under the same encoding."""
        columns = replace(
            self.columns,
            frame=self.columns.frame.iloc[kept],
            positions=self.positions[kept],
            weights=among(self.weights, kept),
            given={role: _cut(own, kept) for role, own in self.columns.given.items()},
        )
        return replace(
            self,
            X=self.X[kept],
            y=self.y[kept],
            columns=columns,
            response=self.response.iloc[kept],
            groups=among(self.groups, kept),
            positions=self.positions[kept],
        )


class Needs(NamedTuple):
    """What a model's terms need of the table. Arrays have all its rows."""

    inputs: Sequence[Expression]  # of the nets
    encoder: Encoder
    absent: Mapping[str, np.ndarray] = {}  # by column that no row may lack: its missing cells
    offset: np.ndarray | None = None  # of a formula
    has_nets: bool = True
    evidence: Evidence = Evidence()
    named: Collection[str] = ()  # the columns that the user wrote out


def prepare(
    data: Any,
    target: Any,
    *,
    drop: Iterable[str] | str | None = (),
    categorical: Iterable[str] | str | None = (),
    classes: bool | None = None,
    support: str | None = None,
    least_classes: int | None = None,
    needs: Needs | None = None,
    aligned: bool | None = None,
    **roles: Any,
) -> Prepared:
    """Learn a table's encoding and apply it. Rows without a target are dropped.

    Args:
        classes: Whether the target holds classes. A family's `support` settles that; by default
            numbers mean regression, unless they take two values.
        least_classes: A target of categories keeps those that no row has, if its rows have so many.
        needs: By default, every other column is a net's input.
        aligned: Whether a Series of values is matched to the rows by its index.
        **roles: groups, weights, offset and exposure, as in `ps.fit`.
    """
    frame = as_frame(data)
    aligned = is_aligned(data, frame) if aligned is None else aligned
    dropped = set(find_columns(frame, as_names(drop), "drop"))
    as_levels = tuple(find_columns(frame, as_names(categorical), "categorical"))
    targets = _targets(frame, target, aligned)
    found = {k: column_for(frame, x, k, aligned) for k, x in roles.items() if x is not None}
    named = {role: name for role, (_, name) in found.items()}
    given = {role: column for role, (column, _) in found.items()}
    if support is not None:
        classes = support in ("classes", "ordered")
    if len(targets) > 1:
        _check_several(support, named)
        classes = False
    _check_names(targets, {*dropped, *named.values()}, as_levels if classes is False else ())

    notes = list(frame.attrs.get(NOTES, ()))
    every = read_weights(given["weights"]) if "weights" in given else None
    rows = np.arange(len(frame)) if every is None else np.flatnonzero(every)
    if len(rows) < len(frame):
        notes.append(f"Dropped {counted(len(frame) - len(rows), 'row')} of weight 0.")
    evidence = needs.evidence if needs else Evidence()
    targets = [(evidence.with_limits(column), name) for column, name in targets]
    rows = evidence.informative(rows, notes)
    totals = every is not None or support in ("count", "successes") or evidence.errors is not None
    least_rows = 1 if totals and needs and not needs.has_nets else MIN_ROWS
    learnt = [
        learn_target(
            _cut(column, rows, every),
            name in as_levels or classes,
            name in as_levels,
            least_classes,
            least_rows,
        )
        for column, name in targets
    ]
    present = np.all([present for _, present, _ in learnt], axis=0)
    rows = _complete_rows(rows, present, needs.absent if needs else {}, notes, least_rows)
    weights = among(every, rows)
    if weights is not None and evidence.errors is None and support not in ("count", "successes"):
        check_total(weights, least_rows)

    given = {role: _cut(column, rows) for role, column in given.items()}
    responses = [_cut(column, rows, every) for column, _ in targets]
    ranked = [
        own
        for own, (x, *_) in zip(responses, learnt, strict=True)
        if not x.classes or support == "ordered"
    ]
    require_no_codes(frame, [*ranked, *(given[role] for role in OFFSETS if role in given)])
    shift = _whole_offset(read_offset(given), among(needs and needs.offset, rows))
    bounds = evidence.bounds and evidence.bounds.take(rows)
    errors = among(evidence.errors, rows)
    pairs = zip(learnt, responses, strict=True)
    parts = [adapt(e, own, support, shift, bounds, errors) for (e, *_), own in pairs]
    encoder = together([part for part, _ in parts])
    if "exposure" in given and encoder.support in ("real", "unit", "share", "successes"):
        raise ValueError(
            "exposure needs a family with a log link, such as 'poisson' or 'lognormal'."
        )
    values = pd.concat({own.name: own.values for own in responses}, axis=1)
    response = values if encoder.parts else values.iloc[:, 0]
    y = encoder.transform(response)
    if support in ("count", "successes"):
        check_counted(y if evidence.trials is None else evidence.trials[rows], weights)
    if encoder.support == "real":
        notes += [note for *_, own in learnt for note in own]

    taken = {*named.values(), *(name for _, name in targets)}
    layout = [name for name in frame.columns if name not in taken]
    needs = needs or Needs([Expression(x) for x in layout if x not in dropped], Encoder(as_levels))
    kept = frame if len(rows) == len(frame) else frame.iloc[rows]
    columns = Columns(needs.encoder, kept, rows, weights, given, training=True)
    candidates = [x for x in needs.inputs if x.name not in taken]
    inputs, X, input_notes = _encoded_inputs(columns, candidates, layout, needs)

    plain = [x.name for x in inputs.encodings if x.kind != "levels" and x.name in kept]
    require_no_codes(frame, map(columns.column, plain))
    by_a_dot = [x for x in dict.fromkeys([*plain, *needs.absent]) if x not in needs.named]
    if len({*inputs.names, *needs.absent}) > 1:
        input_notes += check_counters(columns, by_a_dot, evidence.outcomes(y, rows))
    return Prepared(
        X=X,
        y=y,
        columns=replace(columns, notes=[]),
        response=response,
        groups=group_codes(given["groups"]) if "groups" in given else None,
        inputs=inputs,
        target=encoder,
        notes=(*notes, *input_notes, *_copies(X, y, inputs)),
        level=parts[0][1],
        named=named,
        positions=rows,
        conventions=Conventions.of(frame),
    )


def is_aligned(data: Any, frame: pd.DataFrame) -> bool:
    """Whether the user's table has an index of its own."""
    from_array = is_bare(frame) and "x0" in frame.columns
    return isinstance(data, pd.DataFrame | pd.Series | str | os.PathLike) and not from_array


def _targets(frame: pd.DataFrame, target: Any, aligned: bool) -> list[tuple[Column, str | None]]:
    """Each one's values, and its name if it is one of the table's columns."""
    if target is None:
        raise ValueError(
            "No target was given. Pass the responses, or the name of one of the columns: "
            f"{listing(list(frame.columns), 30)}."
        )
    conventions = Conventions.of(frame)
    targets = [column_for(frame, one, "target", aligned) for one in split_targets(frame, target)]
    return [
        (Column(own.name, conventions.without_codes(own.name, own.values)), name)
        for own, name in targets
    ]


def _check_several(support: str | None, roles: Iterable[str]) -> None:
    if support not in (None, "real") or set(roles) & set(OFFSETS):
        raise ValueError(
            "Several targets need family 'adaptive', 'mixture', 'gaussian' or 'student', and "
            "no offset. Fit them one at a time, or use ps.fit_model."
        )


def _check_names(
    targets: list[tuple[Column, str | None]], taken: set[Any], as_levels: Sequence[str]
) -> None:
    for name in (name for _, name in targets if name is not None):
        if name in taken:
            raise ValueError(
                f"The target {name!r} cannot also be named in drop, groups, weights or an offset."
            )
        if name in as_levels:
            raise ValueError(
                f"The target {name!r} is named in categorical, but the family needs numbers."
            )


def _complete_rows(
    rows: np.ndarray,
    has_target: np.ndarray,
    absent: Mapping[str, np.ndarray],
    notes: list[str],
    least: int,
) -> np.ndarray:
    """Those of `rows` that have their target and every needed cell. It adds to the `notes`."""
    if not has_target.all():
        notes.append(f"Dropped {counted(int((~has_target).sum()), 'row')} without a target.")
    rows, needed = rows[has_target], "every target"
    for name, mask in absent.items():
        if lost := int(mask[rows].sum()):
            notes.append(f"Dropped {counted(lost, 'row')} without a value of {name!r}.")
            rows, needed = rows[~mask[rows]], f"{needed} and {name!r}"
    if len(rows) < least:
        raise ValueError(f"Too few rows have {needed}: {len(rows)}, and a fit needs {least}.")
    return rows


def _whole_offset(*parts: np.ndarray | None) -> np.ndarray | None:
    known = [part for part in parts if part is not None]
    return np.sum(known, axis=0) if known else None


def _encoded_inputs(
    columns: Columns, candidates: Sequence[Expression], layout: Sequence[str], needs: Needs
) -> tuple[InputEncoder, np.ndarray, list[str]]:
    computed = {x.text: columns.numbers(x) for x in candidates if x.computed and not x.as_levels}
    columns = columns.with_values(computed) if computed else columns
    inputs, reasons = learn_inputs(columns, candidates, layout, needs.named)
    if needs.has_nets and not inputs.names:
        remedy = "Add a column that varies, or name one in categorical to keep it as levels."
        raise ValueError(" ".join(["The table has no usable input.", *reasons, remedy]))
    return inputs, inputs.transform(columns.frame[list(inputs.names)]), reasons + columns.notes


def _cut(column: Column, rows: np.ndarray, weights: np.ndarray | None = None) -> Column:
    positions = rows if column.rows is None else column.rows[rows]
    return Column(column.name, column.values.iloc[rows], positions, among(weights, rows))


def label_names(categorical: Any, *others: Any) -> list[str]:
    """Of the columns in `categorical`, and of those other arguments that name a column."""
    return [name for name in (*as_names(categorical), *others) if isinstance(name, str)]


def as_names(names: Any) -> list[Any]:
    return [] if names is None else [names] if np.isscalar(names) else list(names)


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
