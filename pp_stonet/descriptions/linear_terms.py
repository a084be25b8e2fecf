"""Draws of coefficients and group effects, under bambi's names and in the table's units."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pp_stonet.encoding.design import INTERCEPT, Regressor
from pp_stonet.encoding.encodings import Levels, Scaled
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.model.terms.group_effects import stem
from pp_stonet.runtime.rows import Values

FACTOR_AXIS = "__factor_dim"
# The names that `posterior` has other uses for.
_TAKEN = {"chain", "draw", "row", "sample", "input", "probe_row", "target", "predictor", "."}
_TAKEN |= {"importance", "prediction", "total_log_likelihood", "coefficient", "hazard_ratio"}
_TAKEN |= {"sigma", "df", "dispersion", "cutpoints", "alpha", "kappa", "psi", "average_effect"}
_MOST_VARIABLES = 100  # more terms share one


class Varying(NamedTuple):
    """The effects that vary together by a factor."""

    factor: tuple[str, ...]  # its columns
    labels: Sequence[str]
    effects: tuple[Regressor, ...]

    @property
    def title(self) -> str:
        return ":".join(self.factor)

    @property
    def names(self) -> list[str]:
        return [f"{_short(effect)}|{self.title}" for effect in self.effects]


class Variable(NamedTuple):
    """Draws (draw, ...) with the labels of their next axes."""

    draws: np.ndarray
    axes: dict[str, Sequence[Any]]


def variable_name(name: str) -> str:
    """Changed only where netCDF would refuse it, or it is taken."""
    return name.replace("/", "_") + "_" * (name in _TAKEN)


def by_term(
    regressors: Sequence[Regressor], draws: np.ndarray, last: dict[str, Any], prefix: str = ""
) -> dict[str, Variable]:
    """`draws` are (draw, regressor, ...), and `last` labels any further axis."""
    columns: dict[str, list[int]] = {}
    for k, regressor in enumerate(regressors):
        columns.setdefault(regressor.term, []).append(k)
    if len(columns) > _MOST_VARIABLES:
        names = [regressor.name for regressor in regressors]
        return {f"{prefix}coefficient": Variable(draws, {"coefficient_dim": names, **last})}
    found = {}
    for term, own in columns.items():
        name, labels = variable_name(prefix + term), [regressors[k].label for k in own]
        levels = {f"{name}_dim": labels} if any(labels) else {}
        found[name] = Variable(draws[:, own if levels else own[0]], levels | last)
    return found


def group_variables(
    varying: Sequence[Varying], values: Values, unit: Any, last: dict[str, Any], prefix: str = ""
) -> dict[str, Variable]:
    """Spreads, correlations and effects, from the model's sites. `unit` is the predictor's."""
    spreads, effects = {}, {}
    for k, own in enumerate(varying):
        spread, correlation, effect = (
            values[stem(prefix, k) + name].astype(float)
            for name in ("spreads", "correlation", "effects")
        )
        # From the standardised columns to the table's. Only an intercept, the first, takes centres.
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
    return {variable_name(prefix + name): x for name, x in (spreads | effects).items()}


def block_contrasts(inputs: InputEncoder, weights: np.ndarray) -> tuple[list[Regressor], Any]:
    """A linear block's weights (draw, column, ...) as coefficients (draw, regressor, ...).

    The first is the intercept, but for the bias. Levels are set against their first.
    """
    regressors, found, base, start = [Regressor(INTERCEPT, "", ())], [], 0 * weights[:, 0], 0
    for encoding in inputs.encodings:
        width = len(encoding.value_columns())
        own = np.moveaxis(weights[:, start : start + width], 1, 0)
        start += len(encoding.columns())
        # A missing cell counts as the average, which lies this far from the baseline.
        if isinstance(encoding, Scaled):
            labels, slopes, average = [""], list(own / encoding.scale), 0 * own[0]
            base = base - slopes[0] * encoding.centre
        elif isinstance(encoding, Levels):
            own = own if width == len(encoding.levels) else np.concatenate([0 * own[:1], own])
            if not len(own):  # one level, whose presence alone can matter
                own = np.zeros((1, *base.shape))
            labels, slopes = list(encoding.levels[1:]), list(own[1:] - own[0])
            average = np.tensordot(encoding.shares, own - own[0], 1)
            base = base - average
        if encoding.missing:
            indicator = weights[:, start - 1]
            labels, slopes = [*labels, "missing"], [*slopes, indicator + average]
            base = base - encoding.missing * indicator
        for label, slope in zip(labels, slopes, strict=True):
            apart = label == "missing" and encoding.missing  # it is no level of a number
            term = f"{encoding.name}[missing]" if apart else encoding.name
            regressors.append(Regressor(term, "" if apart else label, ()))
            found.append(slope)
    return regressors, np.stack([base, *found], axis=1)


def _short(effect: Regressor) -> str:
    return effect.name if effect.parts else "1"
