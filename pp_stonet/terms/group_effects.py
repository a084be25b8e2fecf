"""(1 + x | g): intercepts and slopes that vary by group, from a normal population.

A group's effects are `diag(spread) L z`, where L is the Cholesky factor of their correlations,
under the uniform LKJ prior, and z is standard normal. A row whose code is -1 is of a new group,
whose z is drawn afresh in each posterior draw, and shared by the rows with its number.

`groups=` is the term (1 | g), for predictions in groups that training did not see.
"""

import math
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from pp_stonet.encoding.bases import argument_of
from pp_stonet.encoding.coding import Design, learn_design
from pp_stonet.encoding.design import Regressor, design_matrix
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.estimability import Relations, require_estimable
from pp_stonet.encoding.expressions import Expression
from pp_stonet.encoding.groups import known_groups, new_groups, with_factor
from pp_stonet.io.cells import listing
from pp_stonet.io.frames import has_columns
from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.population import Population, sample_effects
from pp_stonet.model.summand import MEAN, AtRows, Slot, prefix_of
from pp_stonet.model.unseen_groups import at_point, fresh_effects
from pp_stonet.model.user_priors import standardised
from pp_stonet.runtime.rows import (
    GROUP,
    MARGINAL,
    NEW_GROUP,
    POINT,
    SLOPES,
    TYPICAL_GROUP,
    UNKNOWN_GROUP,
    UNSHIFTED,
    Rows,
    Values,
)
from pp_stonet.saved import saved
from pp_stonet.terms.base import Term, Wants
from pp_stonet.terms.context import Context, half_normal
from pp_stonet.terms.labels import FACTOR_AXIS, Sample, Variable, variable_name
from pp_stonet.terms.side import Bar, RightSide

_LEAST_GROUPS, _MANY_A_GROUP = 2, 10
_FAR = 3  # standard deviations
# The entry (row, factor) that marks the groups which a mean over the population leaves as they are.
_KEPT = "the kept groups"
_MEDIANS = (
    "Under a log link, a mean over groups that were not seen is given by its posterior median"
)


@saved
class Grouping(NamedTuple):
    """One grouping factor's effects, as the table has them."""

    factor: tuple[str, ...]  # its columns
    labels: tuple[str, ...]
    effects: tuple[Regressor, ...]
    for_new_groups: bool  # whether every row outside training is of a new group
    relations: tuple[Relations, ...] = ()
    stated: tuple[str, ...] = ()  # those of its `names` whose spread's prior the user gave

    @property
    def title(self) -> str:
        return ":".join(self.factor)

    @property
    def names(self) -> list[str]:
        return [f"{_short(effect)}|{self.title}" for effect in self.effects]


@dataclass(frozen=True, kw_only=True)
class GroupEffects(Term):
    """All those of one formula. Each factor's columns of the slopes follow the last one's."""

    entry_prefix: str
    populations: tuple[Population, ...]
    groupings: tuple[Grouping, ...] = field(compare=False)
    averaged: bool = field(compare=False)  # whether a new row's mean is over all groups
    log_link: bool = False  # whether its parameter has one

    @classmethod
    def wants(cls, side: RightSide) -> Wants:
        bars = [bar for bar in side.bars if not bar.for_new_groups]
        effects = [argument_of(part) for bar in bars for effect in bar.effects for part in effect]
        known = [Expression(name, as_levels=True) for bar in bars for name in bar.columns]
        factors = [name for bar in side.bars for name in (*bar.columns, ":".join(bar.columns))]
        factors += [part.name for part in effects if part.as_levels]
        return Wants(regressors=effects, known=known, factors=factors)

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        if not (groupings := tuple(_grouping(context, bar) for bar in context.side.bars)):
            return []
        parts = (part for x in groupings for part in Design(x.effects, x.relations).parts)
        term = cls(
            text=" + ".join(f"({_effects_text(x)} | {x.title})" for x in groupings),
            expressions=tuple(dict.fromkeys(parts)),
            entry_prefix=context.entry_prefix,
            populations=tuple(_population(context, x) for x in groupings),
            groupings=groupings,
            averaged=all(x.for_new_groups for x in groupings) and not context.entry_prefix,
            log_link=context.link == "log",
        )
        return [term]

    @property
    def designs(self) -> dict[str, tuple[Regressor, ...]]:
        effects = tuple(effect for own in self.groupings for effect in own.effects)
        return {self.entry_prefix + SLOPES: effects}

    @property
    def restrictions(self) -> list[Relations]:
        return [relations for own in self.groupings for relations in own.relations]

    @property
    def grouping(self) -> list[str]:
        return [name for own in self.groupings for name in own.factor]

    @property
    def stems(self) -> list[str]:
        """How the names of each population's sites begin."""
        return [_stem(prefix_of(self.parameter), k) for k in range(len(self.populations))]

    def encode(self, columns: Columns) -> Values:
        """A new group gets a number from its label. Rows that name no group share one."""
        needed = (x for own in self.groupings if not own.for_new_groups for x in own.factor)
        if absent := [x for x in dict.fromkeys(needed) if not has_columns(columns.frame, [x])]:
            warnings.warn(
                f"The rows have no column {listing(absent)}, so they count as one new group. For "
                "the effects of known groups, add the column.",
                stacklevel=2,
            )
        require_estimable(self.restrictions, columns)
        known = np.full((len(columns), len(self.groupings)), UNKNOWN_GROUP, np.int32)
        new = np.zeros_like(known)
        for k, own in enumerate(self.groupings):
            new[:, k] = new_groups(columns, own.factor)
            if columns.training or not own.for_new_groups:
                known[:, k] = known_groups(columns, own.factor)
        entries = self._slopes(columns) | self._groups(known, new)
        if self.averaged and not columns.training:
            entries[MARGINAL] = np.ones((len(columns), 1))
        return entries

    def changed(self, rows: Rows, before: Columns, after: Columns) -> Values:
        return self._slopes(after)

    def regrouped(self, rows: Rows, after: Columns, name: str) -> Values:
        """The rows' groups once a column has been set to other values."""
        known = rows[self.entry_prefix + GROUP].copy()
        new = rows.get(self.entry_prefix + NEW_GROUP, np.zeros_like(known)).copy()
        for k, own in enumerate(self.groupings):
            if name in own.factor and not own.for_new_groups:
                known[:, k] = known_groups(after, own.factor)
                new[:, k] = new_groups(after, own.factor)
        return self._groups(known, new)

    def keeping(self, rows: Rows, fixed: Collection[str] | None, of: str = MEAN) -> Values:
        """The entries for a mean over the population of each factor with a column outside `fixed`.

        With None, it is over that of each row's new groups. So it always is for a further
        parameter under a log link, if the mean is `of` the response: one such as exp(sigma² / 2)
        has no finite average over a log-normal sigma.
        """
        codes = rows[self.entry_prefix + GROUP]
        kept = codes >= 0
        if fixed is not None and (self.parameter == MEAN or not self.log_link or of != MEAN):
            kept[:] = self._settled_by(fixed)
        marginal = {} if kept.all() else {MARGINAL: np.ones((len(kept), 1), "f")}
        # Rows that differ only in a group that is averaged over become equal, and can be merged.
        codes = np.where(kept, codes, np.minimum(codes, 0))
        return {self.entry_prefix + GROUP: codes, self.entry_prefix + _KEPT: kept} | marginal

    def leaving(self, rows: Rows, fixed: Collection[str], *, typical: bool) -> Values:
        """The entries that put the rows in new groups of each factor with a column outside `fixed`.

        Rows that shared a group still do. The `typical` group's effects are 0.
        """
        known, settled = rows[self.entry_prefix + GROUP], self._settled_by(fixed)
        new = rows.get(self.entry_prefix + NEW_GROUP, np.zeros_like(known))
        codes = np.where(settled, known, TYPICAL_GROUP if typical else UNKNOWN_GROUP)
        return self._groups(codes, np.where(settled, new, np.where(known < 0, new, known)))

    def unseen(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows whose mean is over a population, and of those in some new group."""
        new = rows[self.entry_prefix + GROUP] == UNKNOWN_GROUP
        averaged = ~rows.get(self.entry_prefix + _KEPT, np.zeros_like(new)) & (MARGINAL in rows)
        return averaged.any(axis=1), (new & ~averaged).any(axis=1)

    def decode(self, rows: Rows) -> Values:
        return {
            own.title: np.take(own.labels, rows[self.entry_prefix + GROUP][:, k])
            for k, own in enumerate(self.groupings)
            if own.for_new_groups
        }

    def widened(self) -> Self:
        populations = (
            x._replace(widens=tuple(name not in own.stated for name in own.names))
            for x, own in zip(self.populations, self.groupings, strict=True)
        )
        return replace(self, populations=tuple(populations))

    @property
    def widening_priors(self) -> int:
        return sum(sum(x.widens) for x in self.populations)

    @property
    def numbers(self) -> list[list[np.ndarray]]:
        return [[standardised(prior)[1] for prior in own.spreads] for own in self.populations]

    def without_numbers(self) -> Self:
        populations = (
            own._replace(spreads=tuple(standardised(prior)[0] for prior in own.spreads))
            for own in self.populations
        )
        return replace(self, populations=tuple(populations))

    def sample(self, slot: Slot) -> AtRows:
        stems = [_stem(slot.prefix, k) for k in range(len(self.populations))]
        each = [
            sample_effects(*x, slot)
            for x in zip(stems, self.populations, slot.numbers, strict=True)
        ]

        def at_rows(rows: Rows) -> Any:
            codes, slopes = rows[self.entry_prefix + GROUP], rows[self.entry_prefix + SLOPES]
            new = rows.get(self.entry_prefix + NEW_GROUP)
            kept = rows.get(self.entry_prefix + _KEPT, np.zeros(codes.shape, bool))
            summands, variance, start = [], jnp.zeros((len(codes), *slot.shape)), 0
            for k, (stem, (z, spread, root)) in enumerate(zip(stems, each, strict=True)):
                code, columns = codes[:, k], slopes[:, start : start + len(root)]
                start += len(root)
                design = jnp.einsum("ra,a...,ab->rb...", columns, spread, root)
                if not (slot.shape or self.populations[k].centred):
                    announce(Linear(f"{stem}z", design, code, slot.column, slot.prefix))
                effects = jnp.where(code < 0, 0, z[jnp.maximum(code, 0)].T).T
                if new is not None:
                    fresh = fresh_effects(stem, new[:, k], z.shape[1:])
                    effects = jnp.where(code == UNKNOWN_GROUP, fresh.T, effects.T).T
                if POINT in rows:
                    effects = jnp.where(kept[:, k], effects.T, 0).T
                    variance += jnp.where(kept[:, k], 0, (design**2).sum(axis=1).T).T
                summands.append((design * effects).sum(axis=1))
            if POINT in rows:
                log_link = self.log_link and UNSHIFTED not in rows
                summands.append(at_point(stems[0], variance, rows[POINT], log_link=log_link))
            return sum(summands[1:], summands[0])

        return at_rows

    def variables(self, sample: Sample) -> dict[str, Variable]:
        """Spreads, correlations and effects."""
        prefix, _, unit, last = sample.scale
        spreads, effects = {}, {}
        for k, own in enumerate(self.groupings):
            spread, correlation, effect = (
                sample.values[_stem(prefix, k) + name].astype(float)
                for name in ("spreads", "correlation", "effects")
            )
            # From the standardised columns to the table's. Only an intercept takes centres.
            change = np.diag([1 / regressor.scale for regressor in own.effects])
            change[0] -= [regressor.centre / regressor.scale for regressor in own.effects]
            covariance = np.einsum(
                "ia,da...,dab,db...,jb->dij...", change, spread, correlation, spread, change
            )
            spread = np.sqrt(np.einsum("dii...->di...", covariance))
            effect = unit * np.einsum("ia,dga...->idg...", change, effect)
            axis = {variable_name(own.title + FACTOR_AXIS): own.labels}
            for j, name in enumerate(own.names):
                spreads[f"{name}_sigma"] = Variable(unit * spread[:, j], last)
                effects[name] = Variable(effect[j], axis | last)
            for (i, first), (j, second) in combinations(enumerate(own.effects), 2):
                name = f"{_short(first)},{_short(second)}|{own.title}_corr"
                spreads[name] = Variable(covariance[:, i, j] / spread[:, i] / spread[:, j], last)
        return {variable_name(name): x for name, x in (spreads | effects).items()}

    def lines(self) -> list[str]:
        counts = [len(own.labels) for own in self.groupings if own.for_new_groups]
        lines = [f"An intercept for each of {count:,} groups" for count in counts]
        return lines + [_MEDIANS] * self.log_link

    def describe(self) -> str:
        counts = " and ".join(f"{len(own.labels):,}" for own in self.groupings)
        return f"{self.text}: normal effects for {counts} groups"

    @property
    def nuisance_sites(self) -> list[str]:
        """So that a curve is the average group's under `groups=`."""
        return [
            f"{x}z" for x, own in zip(self.stems, self.populations, strict=True) if not own.trained
        ]

    def _settled_by(self, fixed: Collection[str]) -> np.ndarray:
        return np.array([all(name in fixed for name in own.factor) for own in self.groupings])

    def _groups(self, known: np.ndarray, new: np.ndarray) -> Values:
        numbers = {self.entry_prefix + NEW_GROUP: new} if (known == UNKNOWN_GROUP).any() else {}
        return {self.entry_prefix + GROUP: known} | numbers

    def _slopes(self, columns: Columns) -> Values:
        return {entry: design_matrix(columns, own) for entry, own in self.designs.items()}


def _grouping(context: Context, bar: Bar) -> Grouping:
    columns, title = context.columns, ":".join(bar.columns)
    joined = with_factor(columns, bar.columns)
    if (absent := joined.codes(title) < 0).any():
        raise ValueError(f"{joined.column(title).locate(absent)}. Give every row a group.")
    labels = joined.factor(title).levels
    if len(labels) < _LEAST_GROUPS:
        raise ValueError(f"{title} has one group, so nothing varies by it. Leave it out.")
    intercept = () in bar.effects
    effects, relations = learn_design(columns, bar.effects, centred=intercept)
    if intercept:
        # Far from 0, a slope and the intercept are all but one effect, which no weak prior allows.
        effects = tuple(x if abs(x.centre) > _FAR * x.scale else _uncentred(x) for x in effects)
    found = Grouping(bar.columns, labels, effects, bar.for_new_groups, relations)
    stated = (x for x in found.names if f"{context.scale.prefix}{x}_sigma" in context.priors.stated)
    return found._replace(stated=tuple(stated))


def _uncentred(effect: Regressor) -> Regressor:
    return effect._replace(centre=0.0, scale=math.hypot(effect.centre, effect.scale))


def _population(context: Context, grouping: Grouping) -> Population:
    """Trainers leave the effects of `groups=` at 0, so that their estimates suit a new group."""
    prefix, unit = context.scale.prefix, float(np.ravel(context.scale.unit)[0])
    spreads = tuple(
        context.priors.choose(
            [f"{prefix}{name}_sigma"], half_normal(context.reach / x.scale), unit=unit / x.scale
        )
        for name, x in zip(grouping.names, grouping.effects, strict=True)
    )
    # Mini-batch chains hardly move along the ridge of spread * z, which many rows a group make.
    groups = len(grouping.labels)
    centred = context.mini_batches and len(context.columns) > _MANY_A_GROUP * groups
    return Population(groups, spreads, trained=not grouping.for_new_groups, centred=centred)


def _stem(prefix: str, population: int) -> str:
    """How the names of a population's sites begin."""
    return f"{prefix}group{population}_"


def _short(effect: Regressor) -> str:
    return effect.name if effect.parts else "1"


def _effects_text(grouping: Grouping) -> str:
    terms = list(dict.fromkeys(x.term if x.parts else "1" for x in grouping.effects))
    return " + ".join(terms if "1" in terms else ["0", *terms])
