"""Ordinary coefficients, on the columns of a design matrix. No trainer thresholds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from pp_stonet.encoding.bases import argument_of
from pp_stonet.encoding.coding import learn_design
from pp_stonet.encoding.design import Regressor, design_matrix
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.estimability import Relations, require_estimable
from pp_stonet.io.cells import listing
from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.sites import tag
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.model.user_priors import Named, distribution, standardised
from pp_stonet.runtime.rows import DESIGN, Rows, Values
from pp_stonet.terms.base import Term, Wants
from pp_stonet.terms.context import Context, normal
from pp_stonet.terms.labels import Sample, Scale, Variable, by_term, variable_name
from pp_stonet.terms.net import Net
from pp_stonet.terms.side import RightSide

STANDARD = "standard_coefficients"
# Of a default prior's standard deviation. A posterior that is bounded on one side only keeps 0.6.
_MOST_OF_PRIOR = 0.45
_MOST_MOVED = 0.5  # posterior standard deviations


@dataclass(frozen=True, kw_only=True)
class Coefficients(Term):
    """All those of one formula, with its intercept first."""

    entry: str
    priors: tuple[Named, ...]  # of each, standardised; of a kind that has a location and a scale
    regressors: tuple[Regressor, ...] = field(compare=False)
    stated: tuple[str, ...] = field(compare=False)  # those whose prior the user gave
    widens: tuple[bool, ...] = ()  # if given, which of the priors follow the noise
    relations: tuple[Relations, ...] = field(default=(), compare=False)

    @classmethod
    def wants(cls, side: RightSide) -> Wants:
        parts = [argument_of(part) for product in side.products for part in product]
        return Wants(regressors=parts, factors=[x.name for x in parts if x.as_levels])

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        side, (prefix, centre, unit, _) = context.side, context.scale
        if context.lone_net or not side.products:
            return []
        design = learn_design(context.columns, side.products, centred=side.has_intercept)
        regressors = design.regressors
        priors, stated = [], []
        for regressor in regressors:
            names = prefix + regressor.name, prefix + regressor.term
            origin = 0.0 if regressor.parts else centre
            weak = normal(origin, context.reach / regressor.scale)
            size = unit / regressor.scale
            priors.append(context.priors.choose(names, weak, centre=origin, unit=size))
            stated += [regressor.name] * bool(context.priors.stated.keys() & names)
        term = cls(
            text=" + ".join(dict.fromkeys(regressor.term for regressor in regressors)),
            expressions=design.parts,
            entry=context.entry(DESIGN),
            priors=tuple(priors),
            regressors=regressors,
            stated=tuple(stated),
            relations=design.relations,
        )
        return [term]

    def encode(self, columns: Columns) -> Values:
        require_estimable(self.relations, columns)
        return {self.entry: design_matrix(columns, self.regressors)}

    def changed(self, rows: Rows, before: Columns, after: Columns) -> Values:
        return {self.entry: design_matrix(after, self.regressors)}

    @property
    def restrictions(self) -> tuple[Relations, ...]:
        return self.relations

    @property
    def designs(self) -> dict[str, tuple[Regressor, ...]]:
        return {self.entry: self.regressors}

    def widened(self) -> Self:
        return replace(self, widens=tuple(x.name not in self.stated for x in self.regressors))

    @property
    def widening_priors(self) -> int:
        return sum(self.widens)

    @property
    def numbers(self) -> np.ndarray:
        return np.column_stack([standardised(prior)[1] for prior in self.priors])

    def without_numbers(self) -> Self:
        return replace(self, priors=tuple(standardised(prior)[0] for prior in self.priors))

    def sample(self, slot: Slot) -> AtRows:
        loc, scale = slot.numbers
        if self.widens:
            scale = scale * jnp.where(np.array(self.widens), slot.widening, 1.0)
        by_kind: dict[Named, list[int]] = {}
        for column, prior in enumerate(self.priors):
            by_kind.setdefault(prior, []).append(column)
        sites = {f"{slot.prefix}coefficients_{k}": x for k, x in enumerate(by_kind.items())}

        z = jnp.zeros((len(self.priors), *slot.shape))
        for site, (prior, columns) in sites.items():
            fn = distribution(prior).expand((len(columns), *slot.shape)).to_event()
            drawn = numpyro.sample(site, fn, infer=tag("coefficient", replaceable=False))
            z = z.at[np.array(columns)].set(drawn)
        wide = (slice(None), *[None] * len(slot.shape))
        values = numpyro.deterministic(slot.prefix + STANDARD, loc[wide] + scale[wide] * z)

        def at_rows(rows: Rows) -> Array:
            design = jnp.asarray(rows[self.entry])
            for site, (_, columns) in sites.items():
                scaled = design[:, np.array(columns)] * scale[None, np.array(columns)]
                announce(Linear(site, scaled, None, slot.column, slot.prefix))
            return design @ values

        return at_rows

    def variables(self, sample: Sample) -> dict[str, Variable]:
        return by_term(self.regressors, self.in_units(sample), sample.scale.axis)

    def in_units(self, sample: Sample) -> np.ndarray:
        """(draw, regressor, ...). The constant takes up the nets' mean."""
        scales, centres = np.array([[x.scale, x.centre] for x in self.regressors]).T
        values = sample.values[sample.scale.prefix + STANDARD].astype(float)
        if sample.net_mean is not None:
            values = values + np.einsum(
                "k,d...->dk...", self.constant(sample.rows), sample.net_mean
            )
        values = np.einsum("dk...,k->dk...", values, sample.scale.unit / scales)
        if not self.regressors[0].parts:
            values[:, 0] += sample.scale.centre - np.einsum("k,dk...->d...", centres, values)
        return values

    def constant(self, rows: Rows) -> np.ndarray:
        """The standardised coefficients that come nearest to 1 in every row."""
        design = rows[self.entry].astype(float)
        return np.linalg.lstsq(design, np.ones(len(design)))[0]

    def lines(self) -> list[str]:
        return ["The effects' default priors scale with the noise"] * any(self.widens)

    def describe(self) -> str:
        return f"{self.text}: coefficients"

    def cautions(
        self, posterior: Mapping[str, Variable], scale: Scale, others: Sequence[Any]
    ) -> list[str]:
        nets = [set(term.inputs) - {term.by} for term in others if isinstance(term, Net)]
        twice = {x.term: None for x in self.regressors if any(x.columns <= net for net in nets)}
        twice.pop(next((x.term for x in self.regressors if not x.parts), ""), None)
        texts = []
        if twice:
            texts.append(
                f"The data cannot identify the coefficients of "
                f"{listing([scale.prefix + name for name in twice])}, as a net reads the same "
                "columns. Take each column out of one of the two terms."
            )
        if swayed := [x for x in self._swayed(posterior, scale) if x.term not in twice]:
            names = list(dict.fromkeys(scale.prefix + x.name for x in swayed))
            texts.append(
                f"The default priors decide much of {listing(names)}, as when the terms separate "
                "the classes or are nearly collinear. Simplify them, or state priors with prior=."
            )
        return texts

    def _swayed(self, posterior: Mapping[str, Variable], scale: Scale) -> list[Regressor]:
        """Those that keep much of their default prior's width, or that such priors move.

        To first order, normal priors move the means by the covariance times their own gradient.
        """
        regressors: list[Regressor] = []
        columns: list[np.ndarray] = []
        for regressor, (_, arguments) in zip(self.regressors, self.priors, strict=True):
            variable = posterior.get(scale.prefix + variable_name(regressor.term))
            if variable and regressor.parts and regressor.name not in self.stated:
                draws = variable.draws * regressor.scale / (scale.unit * dict(arguments)["scale"])
                if regressor.label:
                    labels = list(next(iter(variable.axes.values())))
                    draws = draws[:, labels.index(regressor.label)]
                columns += list(draws.reshape(len(draws), -1).T)
                regressors += [regressor] * (len(columns) - len(regressors))
        if not regressors:
            return []
        covariance = np.atleast_2d(np.cov(columns))
        sd, moved = np.sqrt(np.diag(covariance)), np.abs(covariance @ np.mean(columns, axis=1))
        return list(compress(regressors, (sd > _MOST_OF_PRIOR) | (moved > _MOST_MOVED * sd)))
