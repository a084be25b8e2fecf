"""The inputs whose true values are unknown, as the entries that `model/true_inputs.py` reads.

A pilot estimate of their joint normal distribution also fills the missing cells. The table can then
be encoded as a complete one, and the model puts its own draws in those cells' place.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pp_stonet.encoding.encodings import Levels, Number
from pp_stonet.encoding.input_groups import (
    GroupInputs,
    GroupIntercepts,
    Groups,
    of_groups,
    or_owners,
)
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.joint_normal import along, estimate, leading_first, placed, principal_axes
from pp_stonet.encoding.scores import Score
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.frames import find_columns
from pp_stonet.io.levels import UNSEEN
from pp_stonet.io.numerals import read_numbers
from pp_stonet.model.cells import Joint, Seen
from pp_stonet.model.true_inputs import group_site
from pp_stonet.runtime.rows import ABSENT, CENTRE, DRAWN, KNOWN, SHIFT, SPREAD, Values
from pp_stonet.saved import saved


@saved
@dataclass(frozen=True, eq=False)
class UncertainInputs:
    """Those that vary by row come first. Each set's model reads the other sets as seen."""

    scores: tuple[Score, ...]
    known: InputEncoder  # the other inputs
    # For those that vary by row: the map from a constant and the other inputs to `Seen.known`.
    axes: np.ndarray | None = None
    joint: Joint | None = None
    intercepts: GroupIntercepts | None = None
    of_groups: tuple[GroupInputs, ...] = ()

    @classmethod
    def learn(
        cls,
        sets: Mapping[Groups | None, Sequence[Score]],
        known: InputEncoder,
        frame: pd.DataFrame,
        factors: Sequence[Groups],
        essential: Collection[str],
    ) -> Self:
        """`sets` holds the scores by the groups within which they are constant, with None first.

        Imputations that ignore an input bias its effect, so they read `essential` ones in full.
        """
        ordered, places, read = list[Score](), {}, []
        for groups, scores in sets.items():
            codes = groups.codes(frame) if groups else np.arange(len(frame))
            values, errors = (of_groups(codes, x) for x in _read(scores, frame))
            order = leading_first(_as_seen(scores, values, errors).centre)
            places[groups] = tuple(range(len(ordered), len(ordered) + len(scores)))
            ordered += [scores[k] for k in order]
            read.append((codes, values[:, order], errors[:, order]))
        whole = _as_seen(ordered, *np.dstack([[x[codes] for x in own] for codes, *own in read]))
        whole = whole._replace(known=encoded_quietly(known, frame))
        names = np.array([*(known.names[i] for i in known.owner), *(x.name for x in ordered)])

        own, by_groups = cls(tuple(ordered), known), []
        for (groups, at), (codes, values, errors) in zip(places.items(), read, strict=True):
            seen = _of_some(whole, at)
            others = np.isin(np.delete(names, np.add(at, len(known.owner))), list(essential))
            if groups:
                pilot = GroupInputs.pilot(codes, seen, others)
                by_groups.append(GroupInputs(groups, at, values, errors, *pilot))
            else:
                own = own._with_pilot(frame, seen, others, factors)
        return replace(own, of_groups=tuple(by_groups))

    def _with_pilot(
        self, frame: pd.DataFrame, seen: Seen, essential: np.ndarray, factors: Sequence[Groups]
    ) -> Self:
        axes = principal_axes(seen.known, essential)
        joint = estimate(seen := seen._replace(known=along(axes, seen.known)))
        if intercepts := GroupIntercepts.learn(factors, frame, joint, seen):
            added = intercepts.at(frame, joint, seen, training=True)[0]
            joint = estimate(seen._replace(centre=seen.centre - added))
        return replace(self, axes=axes, joint=joint, intercepts=intercepts)

    @property
    def by_row(self) -> int:
        """How many of the inputs have a latent in each row."""
        return len(self.scores) - sum(len(x.places) for x in self.of_groups)

    @property
    def names(self) -> list[str]:
        return [score.name for score in self.scores]

    @property
    def incomplete(self) -> list[str]:
        """Those that lacked cells in training."""
        return [score.name for score in self.scores if score.encoding.missing]

    @property
    def units(self) -> dict[str, str]:
        """By column that it reads: the unit that training wrote its numbers with."""
        own = {x.name: getattr(x.encoding, "unit", "") for x in self.scores}
        return own | {x.error: own[x.name] for x in self.scores if isinstance(x.error, str)}

    def completed(
        self, frame: pd.DataFrame, *, training: bool = False
    ) -> tuple[pd.DataFrame, Values]:
        """The frame with its missing cells filled, and the rows' entries."""
        values, errors = _read(self.scores, frame)
        rows: Values = {ABSENT: np.isnan(values), SHIFT: np.zeros(values.shape)}
        owners = []
        for own in self.of_groups:
            at, codes = list(own.places), own.groups.codes(frame, training=training)
            owners.append(owner := own.owners(codes, values[:, at], errors[:, at]))
            values[:, at] = or_owners(values[:, at], own.values, owner)
            errors[:, at] = or_owners(errors[:, at], own.errors, owner)
        whole = _as_seen(self.scores, values, errors)
        whole = whole._replace(known=encoded_quietly(self.known, frame))

        parts = []
        if self.by_row:
            seen, entries = self._in_rows(frame, _of_some(whole, range(self.by_row)), training)
            parts, rows = [seen], rows | entries
        for number, (own, owner) in enumerate(zip(self.of_groups, owners, strict=True)):
            parts.append(seen := own.placed(_of_some(whole, own.places), owner))
            rows |= own.groups.entries(group_site(number), frame, owner, seen.known)
        centre, spread = np.hstack([x.centre for x in parts]), np.hstack([x.spread for x in parts])
        rows |= {CENTRE: centre, SPREAD: spread, DRAWN: spread > 0}

        filled = {}
        for k, (score, name) in enumerate(zip(self.scores, self._sources(frame), strict=True)):
            # Within the range that was seen, where whatever a formula computes is finite.
            guess = score.at(centre[:, k]).clip(score.values.min(), score.values.max())
            cells = np.where(np.isnan(values[:, k]), guess, values[:, k])
            filled[name] = score.written(cells).set_axis(frame.index)
        kinds = {name: np.int32 if x.dtype.kind == "i" else np.float32 for name, x in rows.items()}
        return with_columns(frame, filled), {k: x.astype(kinds[k]) for k, x in rows.items()}

    def _in_rows(self, frame: pd.DataFrame, seen: Seen, training: bool) -> tuple[Seen, Values]:
        assert self.axes is not None
        assert self.joint is not None
        seen = seen._replace(known=along(self.axes, seen.known))
        added, entries = np.zeros(()), Values()
        if self.intercepts:
            added, entries = self.intercepts.at(frame, self.joint, seen, training=training)
        seen = placed(self.joint, seen._replace(centre=seen.centre - added))
        return seen._replace(centre=seen.centre + added), entries | {KNOWN: seen.known}

    def warn_of_new_levels(self, frame: pd.DataFrame) -> None:
        for score, name in zip(self.scores, self._sources(frame), strict=True):
            column = Column(score.name, frame[name])
            if isinstance(score.encoding, Levels):
                unseen = score.encoding.codes(column) == UNSEEN
                if levels := [column.texts[i] for i in np.unique(column.distinct[0][unseen])]:
                    text = f"{score.name!r} has levels not seen in training ({listing(levels, 5)})."
                    warnings.warn(f"{text} Those cells count as missing.", stacklevel=2)

    def _sources(self, frame: pd.DataFrame) -> list[str]:
        return find_columns(frame, self.names, "input")


def with_columns(frame: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, column in columns.items():
        frame[name] = column
    return frame


def _read(scores: Sequence[Score], frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The cells (row, input) and their standard errors. Both are NaN for a missing cell."""
    pairs = zip(scores, find_columns(frame, [x.name for x in scores], "input"), strict=True)
    values = np.column_stack([x.read(Column(x.name, frame[name])) for x, name in pairs])
    errors, absent = np.zeros(values.shape), np.isnan(values)
    for k, score in enumerate(scores):
        if score.error is not None:
            assert isinstance(score.encoding, Number)
            errors[:, k] = standard_errors(score.encoding, score.error, frame, absent[:, k])
    return values, np.where(absent, np.nan, errors)


def _as_seen(scores: Sequence[Score], values: np.ndarray, errors: np.ndarray) -> Seen:
    """With missing cells at 0 and a spread of 1, and with nothing known."""
    centre = np.column_stack([x.of(own) for x, own in zip(scores, values.T, strict=True)])
    spread, absent = errors / [getattr(x.encoding, "scale", 1) for x in scores], np.isnan(values)
    return Seen(None, np.where(absent, 0, centre), np.where(absent, 1, spread), 1.0 * absent)


def _of_some(whole: Seen, places: Sequence[int]) -> Seen:
    """Some inputs' cells. The others' centres join what is known."""
    others = np.delete(whole.centre, places, axis=1).astype(whole.known.dtype)
    return Seen(np.hstack([whole.known, others]), *(x[:, list(places)] for x in whole[1:]))


def standard_errors(
    encoding: Number, error: float | str, frame: pd.DataFrame, absent: np.ndarray
) -> np.ndarray:
    if not isinstance(error, str):
        return np.full(len(frame), error)
    column = Column(error, frame[find_columns(frame, [error], "standard error")[0]])
    errors = read_numbers(column, encoding.unit)
    if (bad := ~(errors >= 0) & ~absent).any():
        raise ValueError(
            f"{column.locate(bad)}. Give every value of {encoding.name!r} a standard error of 0 or "
            "more, where 0 means exact."
        )
    return errors


def encoded_quietly(inputs: InputEncoder, frame: pd.DataFrame) -> np.ndarray:
    """The table's own encoder gives the warnings on these columns."""
    X, owner = np.empty((len(frame), len(inputs.columns)), np.float32), np.array(inputs.owner)
    sources = find_columns(frame, inputs.names, "input")
    for i, (encoding, name) in enumerate(zip(inputs.encodings, sources, strict=True)):
        encoding.write(
            Column(encoding.name, frame[name]), X[:, slice(*owner.searchsorted([i, i + 1]))]
        )
    return X
