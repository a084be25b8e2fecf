"""`treatment=`: a treatment and its propensity, each under a weak prior that no trainer thresholds.

A sparse prior shrinks a confounder's effect, and the treatment takes up what is lost. With the
propensity as a regressor, that bias is only the product of the errors of the two models (Robinson,
1988; Hahn, Murray and Carvalho, 2020).
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from pp_stonet.encoding.changes import Cases
from pp_stonet.encoding.scaling import moments
from pp_stonet.io.cells import Column, listing, tidy
from pp_stonet.io.frames import find_columns, has_columns
from pp_stonet.io.levels import match_levels
from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.sites import tag
from pp_stonet.model.summand import AtRows, Slot, prefix_of
from pp_stonet.runtime.rows import TREATMENT, Rows, Values, count_rows, weights_of
from pp_stonet.terms.base import Term
from pp_stonet.terms.changes import TableChanges
from pp_stonet.terms.context import WEAK, Context
from pp_stonet.terms.net import signs_in, working_model
from pp_stonet.terms.propensity import HIDDEN, Propensity

# Each site, and where trainers hold it. Beside the propensity they would drop the confounders, and
# chains are slow to find what their start lacks.
_SITES = {"treatment_coefficients": None, "propensity_coefficients": 0.0}
_MOST_LEVELS = 20
# A level is all but absent where its probability is below this share of its overall one. For two
# levels of equal size that is the usual bound of 0.05.
_ABSENT = 0.1


@dataclass(frozen=True, kw_only=True)
class Treatment(Term):
    """Its entry of the rows holds its `own` columns, then the propensity, all standardised."""

    after_formulas, following = True, "shared"

    # Of those two kinds of column. A model with no net shrinks nothing, and so has none.
    counts: tuple[int, int]
    name: str = field(compare=False)
    levels: tuple[Any, ...] = field(compare=False)  # none for a dose
    own: tuple[int, ...] = field(compare=False)  # the columns of X that get coefficients
    propensity: Propensity | None = field(compare=False)  # None if there is no other input
    # The same without its estimates, if the model takes it at the true values of uncertain inputs.
    at_true_values: Propensity | None = None
    centres: np.ndarray = field(compare=False)
    scales: np.ndarray = field(compare=False)
    # Until the pilot: each training row's level or standardised dose.
    observed: np.ndarray | None = field(default=None, compare=False)
    # After it: the share of rows in which some level is all but absent, or that of a dose's
    # variance which the other inputs explain; and the 5% and 95% quantiles of each level's chance.
    lacking: float = field(default=0.0, compare=False)
    ranges: tuple[tuple[float, float], ...] = field(default=(), compare=False)

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        if context.treatment is None:
            return []
        table, rows = context.table, context.rows
        changes = TableChanges(context.columns.encoder, table.inputs, context.earlier)
        name, weights = _input_named(context, changes.names), weights_of(rows)
        levels, observed = _read(changes, context.columns.column(name), weights)
        if not levels:  # fail now if the effect, a slope, cannot be taken after the chains have run
            changes.direction(Cases(rows, context.columns.frame), name)
        if not changes.estimable(Cases(rows, context.columns.frame), name, levels).all():
            raise ValueError(
                f"The formula lets the effect of {name!r} differ in cells that lack some of its "
                "values, so the data do not determine its average. Leave out that term or those "
                "rows, or fit without treatment= and use contrast(by=)."
            )

        readers = changes.readers(name)
        # A free coefficient would undo a constraint.
        free = readers.alone & (signs_in(context.earlier, len(readers.alone)) == 0)
        own = () if readers.has_coefficient else tuple(np.flatnonzero(free).tolist())
        propensity = _untrained(context, changes, name, len(levels))
        sizes = [moments(rows["X"][:, j].astype(float), weights) for j in own]
        if propensity:
            sizes += [moments(x, weights) for x in _indicators(observed, levels).T[bool(levels) :]]
        centres, scales = np.reshape(sizes, (-1, 2)).T
        term = cls(
            text=f"treatment={name!r}",
            counts=(len(own), len(sizes) - len(own)) if table.inputs.names else (0, 0),
            name=name,
            levels=levels,
            own=own,
            propensity=propensity,
            at_true_values=propensity if context.completion else None,
            centres=centres,
            scales=scales,
            observed=observed,
        )
        return [term]

    def after_pilot(self, rows: Rows, units: np.ndarray | None, *, progress: bool) -> Self:
        if self.observed is None:
            return self
        weights, indicators = weights_of(rows), _indicators(self.observed, self.levels)
        mean = np.average(indicators, 0, weights)
        expected = np.tile(mean[bool(self.levels) :], (len(weights), 1))
        if propensity := self.propensity:
            propensity = propensity.trained(rows, self.observed, units, progress=progress)
            expected = propensity.at(rows)
        lacking, ranges = _overlap(expected, indicators, mean, weights)
        return replace(self, propensity=propensity, observed=None, lacking=lacking, ranges=ranges)

    def derive(self, rows: Rows) -> Values:
        if not any(self.counts):
            return {}
        expected = np.zeros((count_rows(rows), self.counts[1]))
        if self.propensity and self.observed is None:
            expected = self.propensity.at(rows)
        columns = np.hstack([rows["X"][:, list(self.own)], expected])
        return {TREATMENT: ((columns - self.centres) / self.scales).astype(np.float32)}

    @property
    def numbers(self) -> Any:
        if not (self.at_true_values and self.propensity and self.propensity.estimates):
            return None
        sizes = np.array([self.centres, self.scales], np.float32)[:, len(self.own) :]
        return self.propensity.estimates, sizes

    def sample(self, slot: Slot) -> AtRows:
        if not any(self.counts):
            return lambda rows: None
        each = [self._sample_one(own) for own in (slot, *slot.followers)]

        def at_rows(rows: Rows) -> Array:
            if self.at_true_values and slot.numbers:
                estimates, sizes = slot.numbers
                found = (self.at_true_values.within_model(estimates, rows) - sizes[:1]) / sizes[1:]
                rows = {TREATMENT: jnp.hstack([rows[TREATMENT][:, : self.counts[0]], found])}
            return jnp.column_stack([x(rows) for x in each]) if slot.followers else each[0](rows)

        return at_rows

    def _sample_one(self, slot: Slot) -> AtRows:
        sites = {}
        for (site, hold), count in zip(_SITES.items(), self.counts, strict=True):
            if count:
                prior = dist.Normal(0.0, 1.0).expand((count, *slot.shape)).to_event()
                infer = tag("parameter", hold, replaceable=False)
                sites[slot.prefix + site] = numpyro.sample(slot.prefix + site, prior, infer=infer)

        def at_rows(rows: Rows) -> Array:
            design, start = WEAK * jnp.asarray(rows[TREATMENT]), 0
            for site, z in sites.items():
                columns = design[:, start : start + len(z)]
                announce(Linear(site, columns, None, slot.column, slot.prefix))
                start += len(z)
            return design @ jnp.concatenate(list(sites.values()))

        return at_rows

    def slopes(self, draws: Rows, rows: Rows, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        """Its columns' derivatives (row, regressor, column of X), and (draw, regressor, output)."""
        direct = np.equal.outer(self.own, np.arange(rows["X"].shape[1]))
        derivatives = [np.broadcast_to(direct, (count_rows(rows), *direct.shape))]
        derivatives += [self.propensity.slopes(rows)] if self.propensity else []

        prefixes, coefficients = list(map(prefix_of, (self.parameter, *self.followers))), []
        for site, count in zip(_SITES, self.counts, strict=True):
            held = np.zeros((count_rows(draws), count), np.float32)
            drawn = np.dstack([draws.get(prefix + site, held) for prefix in prefixes])
            coefficients.append(np.pad(drawn, [(0, 0), (0, 0), (outputs - drawn.shape[2], 0)]))
        jacobian = np.concatenate(derivatives, axis=1) / self.scales[:, None]
        return jacobian, WEAK * np.hstack(coefficients)

    def lines(self) -> list[str]:
        terms = [self.name] * bool(self.counts[0])
        terms += [f"the propensity for {self.name}"] * bool(self.counts[1])
        return [f"Coefficients that are not shrunk, for {' and '.join(terms)}"] * bool(terms)

    def describe(self) -> str:
        said = [line[0].lower() + line[1:] for line in self.lines()] or ["its overlap is checked"]
        return f"{self.text}: {said[0]}"


def _input_named(context: Context, names: list[str]) -> str:
    name, inputs = context.treatment, pd.DataFrame(columns=names)
    if not isinstance(name, str):
        raise TypeError(f"treatment must be the name of one column, not {type(name).__name__}.")
    if not has_columns(inputs, [name]):
        aside = [note for note in context.table.notes if note.startswith("Set aside")]
        text = f"treatment={name!r} is not an input. Use one of: {listing(names, 30)}."
        raise ValueError(" ".join([text, *aside]))
    return find_columns(inputs, [name], "treatment")[0]


def _read(
    changes: TableChanges, column: Column, weights: np.ndarray
) -> tuple[tuple[Any, ...], np.ndarray]:
    """The levels and each row's code; or no levels, and the standardised dose."""
    labels = changes.levels_of(column.name)
    values = match_levels(column, labels) if labels else changes.numbers(column)
    if (absent := values < 0 if labels else np.isnan(values)).any():
        raise ValueError(f"{column.locate(absent)}. Leave out the rows without a treatment.")
    if len(labels) > _MOST_LEVELS:
        raise ValueError(
            f"The treatment {column.name!r} has {len(labels):,} levels, and the limit is "
            f"{_MOST_LEVELS}. Pool them, or give a dose as numbers."
        )
    if labels:
        return tuple(labels), values.astype(np.int32)
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) == 2:
        given = column.values.iloc[[codes.argmin(), codes.argmax()]]
        return tuple(given.tolist() if column.is_numeric else map(tidy, given)), codes
    centre, scale = moments(values, weights)
    return (), ((values - centre) / scale).astype(np.float32)


def _indicators(observed: np.ndarray, levels: tuple[Any, ...]) -> np.ndarray:
    """(row, level); or a dose, as one column."""
    return np.eye(len(levels))[observed] if levels else observed[:, None].astype(float)


def _untrained(
    context: Context, changes: TableChanges, name: str, levels: int
) -> Propensity | None:
    own = changes.readers(name)
    columns, regressors = (np.flatnonzero(~x).tolist() for x in (own.columns, own.regressors))
    owners = [context.table.inputs.owner[j] for j in columns] + [f"d{k}" for k in regressors]
    if not owners:
        return None
    return Propensity(tuple(columns), tuple(regressors), working_model(owners, levels, HIDDEN), {})


def _overlap(
    expected: np.ndarray, observed: np.ndarray, mean: np.ndarray, weights: np.ndarray
) -> tuple[float, tuple[tuple[float, float], ...]]:
    if len(mean) == 1:
        return max(1 - float(np.average((observed - expected)[:, 0] ** 2, 0, weights)), 0.0), ()
    chances = np.column_stack([1 - expected.sum(axis=1), expected])
    ends = np.quantile(chances, [0.05, 0.95], 0, weights=weights, method="inverted_cdf")
    lacking = np.average((chances < _ABSENT * mean).any(axis=1), 0, weights)
    return float(lacking), tuple(map(tuple, ends.T.tolist()))
