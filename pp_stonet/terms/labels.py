"""Draws of a term's sites as results: under bambi's names, and in the table's units."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pp_stonet.encoding.design import Regressor
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import Rows, Values

FACTOR_AXIS = "__factor_dim"
# The names that `posterior` has other uses for.
_TAKEN = {"chain", "draw", "row", "sample", "input", "probe_row", "target", "predictor", "."}
_TAKEN |= {"importance", "prediction", "total_log_likelihood", "coefficient", "hazard_ratio"}
_TAKEN |= {"sigma", "df", "dispersion", "cutpoints", "alpha", "kappa", "psi", "average_effect"}
_MOST_VARIABLES = 100  # more terms share one


class Variable(NamedTuple):
    """Draws (draw, ...) with the labels of their next axes."""

    draws: np.ndarray
    axes: dict[str, Sequence[Any]] = {}


class Scale(NamedTuple):
    """A parameter, on the scale of its link and in the table's units, is centre + unit * terms."""

    prefix: str  # of its sites' and its results' names
    centre: Any  # with several targets, one for each
    unit: Any
    axis: dict[str, Any] = {}  # the labels of its predictors, if a linear term feeds several


class Sample(NamedTuple):
    """Draws of a model, for the terms of one parameter to label."""

    values: Values  # (draw, ...), constrained: the deterministic sites, and all outside the nets
    scale: Scale
    # (draw, ...): the sum of its nets, averaged over the rows. None if that would take too long.
    net_mean: np.ndarray | None
    share: Callable[[np.ndarray], np.ndarray]  # its part of a net's outputs, which are a last axis
    alone: bool  # whether no other term reads a net's inputs
    inputs: InputEncoder | None  # if they are a table's
    program: Program
    draws: Rows  # unconstrained
    rows: Rows


def variable_name(name: str) -> str:
    """Changed only where netCDF would refuse it, or it is taken."""
    return name.replace("/", "_") + "_" * (name in _TAKEN)


def by_term(
    regressors: Sequence[Regressor], draws: np.ndarray, last: dict[str, Any]
) -> dict[str, Variable]:
    """`draws` are (draw, regressor, ...), and `last` labels any further axis."""
    columns: dict[str, list[int]] = {}
    for k, regressor in enumerate(regressors):
        columns.setdefault(regressor.term, []).append(k)
    if len(columns) > _MOST_VARIABLES:
        names = [regressor.name for regressor in regressors]
        return {"coefficient": Variable(draws, {"coefficient_dim": names, **last})}
    variables = {}
    for term, positions in columns.items():
        name, labels = variable_name(term), [regressors[k].label for k in positions]
        if any(labels):
            variables[name] = Variable(draws[:, positions], {f"{name}_dim": labels, **last})
        else:
            variables[name] = Variable(draws[:, positions[0]], last)
    return variables


def with_prefix(prefix: str, variables: dict[str, Variable]) -> dict[str, Variable]:
    """A term's results under its parameter's names. A variable's own axis takes the prefix too."""

    def renamed(name: str, variable: Variable) -> Variable:
        axes = {prefix * (dim == f"{name}_dim") + dim: x for dim, x in variable.axes.items()}
        return Variable(variable.draws, axes)

    return {prefix + name: renamed(name, variable) for name, variable in variables.items()}
