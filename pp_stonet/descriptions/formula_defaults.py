"""The built-in model for a formula, with priors that are scaled to the data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pp_stonet.descriptions.formula import (
    FormulaDescription,
)
from pp_stonet.descriptions.formula_rows import Terms
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.model.terms.base import PSI, PSI_TERMS
from pp_stonet.model.terms.group_effects import Population
from pp_stonet.model.user_priors import Named, distribution, require_range, rescaled

_WEAK = 2.5  # a default prior's scale: standard deviations of the response, for one of the column


def describe_formula(
    plain: TableDescription, terms: Terms, priors: Mapping[str, Named], psi_terms: bool
) -> FormulaDescription:
    """`plain` describes the nets and the family. `priors` are the user's, in the table's units.

    With `psi_terms`, a two-part family's share of zeros has coefficients and group effects too.
    """
    centre, unit = (float(np.ravel(x)[0]) for x in plain.link_scale()[1:])
    chooser, owners = _Chooser(priors), plain.arguments["inputs"]
    columns = [tuple(j for j, name in enumerate(owners) if name in net) for net in terms.nets]
    names = ["f"] if len(columns) == 1 else [f"net{k + 1}" for k in range(len(columns))]
    arguments = {**plain.arguments, "nets": tuple(zip(names, columns, strict=True))}
    arguments |= _linear_terms(terms, chooser, "", centre, unit)
    if psi_terms:
        arguments[PSI_TERMS] = _linear_terms(terms, chooser, PSI, 0.0, 1.0)
    elif plain.family.gated and not columns:
        arguments["outputs"] = 1
    if len(columns) != 1:
        arguments["gaps"] = ()
    if () not in terms.syntax.terms:
        if plain.family.support == "ordered":
            raise ValueError("The cutpoints are centred, so keep the intercept. Remove 0 or -1.")
        arguments["constant"] = -centre / unit

    others = {name: prior for name, prior in priors.items() if name not in chooser.asked}
    if "sigma" in plain.family.parameters or plain.family.support == "real":
        sigma = chooser.standard(_half(unit), ["sigma"], 0.0, unit)
        others |= {"sigma": sigma} if "sigma" in priors else {}
    arguments["replaced"] = tuple((site, *prior) for site, prior in sorted(others.items()))
    arguments["known_priors"] = tuple(chooser.chosen)
    inherited: dict[str, Any] = vars(plain) | {"arguments": arguments, "varying": terms.varying}
    return FormulaDescription(
        **inherited,
        formula=terms.syntax.text,
        reader=terms.reader,
        regressors=terms.regressors,
        priors=chooser.chosen,
        own_priors=[x.name for x in terms.regressors if x.name in priors or x.term in priors],
        by_groups=terms.by_groups,
    )


class _Chooser:
    """Takes the user's prior or the default, and keeps it in the table's units."""

    def __init__(self, priors: Mapping[str, Named]) -> None:
        self.priors, self.chosen, self.asked = priors, dict[str, Named](), set[str]()

    def standard(self, default: Named, names: Sequence[str], origin: float, size: float) -> Named:
        """The prior for the first of `names` that has one, on the model's scale."""
        self.asked.update(names)
        if name := next((name for name in names if name in self.priors), None):
            require_range(name, distribution(self.priors[name]), distribution(default))
        self.chosen[names[0]] = self.priors[name] if name else default
        kind, arguments = rescaled(self.chosen[names[0]], origin, size)
        # Rounded, so that tables share compiled code under the default priors.
        return kind, tuple((key, float(f"{x:.9g}")) for key, x in arguments)


def _linear_terms(
    terms: Terms, chooser: _Chooser, prefix: str, centre: float, unit: float
) -> dict[str, Any]:
    """The model's arguments for one predictor, which is `centre + unit * output`."""
    # Without an intercept the terms must also reach the response's level.
    reach = _WEAK * (unit if () in terms.syntax.terms else math.hypot(unit, centre))
    coefficients, populations = [], []
    for own in terms.regressors:
        origin, names = 0.0 if own.parts else centre, [prefix + own.name, prefix + own.term]
        weak = "Normal", (("loc", origin), ("scale", reach / own.scale))
        coefficients.append(chooser.standard(weak, names, origin, unit / own.scale))
    for varying in terms.varying:
        spreads = tuple(
            chooser.standard(_half(reach / x.scale), [f"{prefix}{name}_sigma"], 0.0, unit / x.scale)
            for name, x in zip(varying.names, varying.effects, strict=True)
        )
        populations.append(tuple(Population(len(varying.labels), spreads, trained=True)))
    found = {"coefficients": tuple(coefficients), "group_effects": tuple(populations)}
    return {name: own for name, own in found.items() if own}


def _half(scale: float) -> Named:
    return "HalfNormal", (("scale", float(scale)),)
