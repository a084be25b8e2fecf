"""How uncertain inputs vary between a model's groups: wholly, or by an intercept for each group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from pp_stonet.encoding.encoder import Columns, Encoder
from pp_stonet.encoding.groups import known_groups, new_groups
from pp_stonet.encoding.joint_normal import MOST_ROWS, along, estimate, placed, principal_axes
from pp_stonet.model.cells import Joint, Seen
from pp_stonet.model.true_inputs import GUESS, INTERCEPTS, LABEL, OWNER, GroupCells, Intercepts
from pp_stonet.runtime.rows import Values, evenly
from pp_stonet.saved import saved

_BY_CHANCE = 1e-3  # that the cells of an input which varies by row agree within every group
_SIGNIFICANT = 0.05  # of the F test for intercepts
_LEAST_WITHIN = 0.01  # of the variance between groups
_ROUNDING = 1e-6  # of a value that went through a file, or through single precision


@saved
@dataclass(frozen=True, eq=False)
class Groups:
    """A factor by which the model has group effects."""

    factor: tuple[str, ...]  # its columns
    encoder: Encoder
    for_new_groups: bool  # whether every row outside training is of a new group

    @property
    def title(self) -> str:
        return ":".join(self.factor)

    def codes(self, frame: pd.DataFrame, *, training: bool = True) -> np.ndarray:
        """Each row's training group, or -1."""
        if self.for_new_groups and not training:
            return np.full(len(frame), -1)
        return known_groups(Columns(self.encoder, frame), self.factor)

    def entries(self, site: str, frame: pd.DataFrame, owner: np.ndarray, guess: Any) -> Values:
        if (owner >= 0).all():
            return {OWNER.format(site): owner}
        labels = new_groups(Columns(self.encoder, frame), self.factor)
        return {OWNER.format(site): owner, LABEL.format(site): labels, GUESS.format(site): guess}


def is_constant_within(codes: np.ndarray, cells: np.ndarray) -> bool:
    """Whether no group has two values, and too many have several cells for that to be chance."""
    seen = ~np.isnan(cells)
    by_group = pd.Series(cells[seen]).groupby(codes[seen])
    if (by_group.min() < by_group.max()).any():
        return False
    shares = np.unique(cells[seen], return_counts=True)[1] / seen.sum()
    return bool(sum(np.log((shares**size).sum()) for size in by_group.size()) < np.log(_BY_CHANCE))


def of_groups(codes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each group's first value (group, ...), or NaN if it has none."""
    return pd.DataFrame(cells).groupby(codes).first().to_numpy().reshape(-1, *cells.shape[1:])


@saved
@dataclass(frozen=True, eq=False)
class GroupInputs:
    """Inputs that have one true value in each group."""

    groups: Groups
    places: tuple[int, ...]  # among the uncertain inputs
    values: np.ndarray  # (group, input): as read, with NaN for a group that has none
    errors: np.ndarray  # likewise
    guessing: np.ndarray  # from a constant and one row's other inputs, to its group's known axes
    cells: GroupCells

    @staticmethod
    def pilot(
        codes: np.ndarray, seen: Seen, essential: np.ndarray
    ) -> tuple[np.ndarray, GroupCells]:
        """The last two fields. `seen` is of the rows, with their other inputs as `known`."""
        means = pd.DataFrame(seen.known, dtype=float).groupby(codes).mean().to_numpy()
        known = along(principal_axes(means, essential), means)
        own = Seen(known, *(of_groups(codes, x) for x in seen[1:]))
        joint, some = estimate(own), evenly(len(codes), MOST_ROWS)
        design = np.column_stack([np.ones(len(some)), seen.known[some]])
        guessing = np.linalg.lstsq(design, known[codes[some]], rcond=1e-5)[0]
        errors = known[codes[some]] - design @ guessing
        scatter = np.linalg.qr(errors / np.sqrt(len(errors)), mode="r")
        return guessing, GroupCells(joint, placed(joint, own), scatter)

    def owners(self, codes: np.ndarray, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """(row, input): the row's group, unless its cell differs from that group's in training."""
        pairs = (values, self.values[codes]), (errors, self.errors[codes])
        same = np.all([np.isclose(*pair, rtol=_ROUNDING, atol=0) for pair in pairs], axis=0)
        return np.where(same | np.isnan(values), codes[:, None], -1)

    def placed(self, seen: Seen, owner: np.ndarray) -> Seen:
        """The rows' cells, with their guess of the group's known axes."""
        seen = placed(self.cells.joint, seen._replace(known=along(self.guessing, seen.known)))
        own = self.cells.seen
        return seen._replace(
            centre=or_owners(seen.centre, own.centre, owner),
            spread=or_owners(seen.spread, own.spread, owner),
        )


def or_owners(by_row: np.ndarray, by_group: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Each cell's value in the group that owns it, or else in its row."""
    return np.where(owner < 0, by_row, np.take_along_axis(by_group, owner, axis=0))


@saved
@dataclass(frozen=True, eq=False)
class GroupIntercepts:
    """For inputs that vary within groups, but less than between them.

    Imputations that ignored the groups would vary too much within them, which shrinks a slope.
    """

    groups: Groups
    intercepts: Intercepts
    within: np.ndarray  # (such input,): the variance

    @classmethod
    def learn(
        cls, factors: Sequence[Groups], frame: pd.DataFrame, joint: Joint, seen: Seen
    ) -> Self | None:
        """By an analysis of variance, for the factor between whose groups the inputs vary most."""
        residuals = pd.DataFrame(_residuals(joint, seen))
        each = [own for x in factors if (own := cls._for(x, x.codes(frame), residuals))]
        return max(each, key=lambda own: (own.intercepts.size**2).sum(), default=None)

    @classmethod
    def _for(cls, groups: Groups, codes: np.ndarray, residuals: pd.DataFrame) -> Self | None:
        by_group = residuals.groupby(codes)
        sizes, means = by_group.count().to_numpy(), by_group.mean().fillna(0).to_numpy()
        cells, count = sizes.sum(axis=0), (sizes > 0).sum(axis=0)
        with np.errstate(all="ignore"):
            within = np.nansum((residuals - means[codes]) ** 2, axis=0) / (cells - count)
            between = (sizes * (means - residuals.mean().to_numpy()) ** 2).sum(axis=0) / (count - 1)
            own = scipy.stats.f.sf(between / within, count - 1, cells - count) < _SIGNIFICANT
            usual_size = (cells - (sizes**2).sum(axis=0) / cells) / (count - 1)
            variance = (between - within) / usual_size
        if not (own := own & (variance > 0)).any():
            return None
        variance, sizes = variance[own], sizes[:, own]
        within = np.maximum(within[own], _LEAST_WITHIN * variance)
        centre, spread = _shrunk(means[:, own], sizes, variance, within)
        return cls(groups, Intercepts(np.eye(len(own))[own], variance**0.5, centre, spread), within)

    def at(
        self, frame: pd.DataFrame, joint: Joint, seen: Seen, *, training: bool
    ) -> tuple[np.ndarray, Values]:
        """What the pilot expects them to add to the scores (row, input), and the rows' entries."""
        onto, size, centre, _ = self.intercepts
        own = _residuals(joint, seen)[:, onto.argmax(axis=1)]
        guess = np.stack(_shrunk(np.nan_to_num(own), ~np.isnan(own), size**2, self.within), axis=1)
        owner = np.repeat(self.groups.codes(frame, training=training)[:, None], len(size), axis=1)
        expected = or_owners(guess[:, 0], centre, owner) @ onto
        return expected, self.groups.entries(INTERCEPTS, frame, owner, guess)


def _residuals(joint: Joint, seen: Seen) -> np.ndarray:
    return np.where(seen.absent > 0, np.nan, seen.centre - seen.known @ joint.means)


def _shrunk(
    means: np.ndarray, sizes: np.ndarray, between: np.ndarray, within: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of normal intercepts, given the means of so many cells."""
    variance = 1 / (1 / between + sizes / within)
    return variance * sizes / within * means, variance**0.5
