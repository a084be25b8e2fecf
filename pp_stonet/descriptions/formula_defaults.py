"""The built-in model for a formula, with priors that are scaled to the data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pp_stonet.descriptions.formula import (
    FormulaDescription,
)
from pp_stonet.descriptions.formula_rows import Terms
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.model.terms.group_effects import Population
from pp_stonet.model.user_priors import Named, distribution, require_range, rescaled

_WEAK = 2.5  # a default prior's scale: standard deviations of the response, for one of the column


def describe_formula(
    plain: TableDescription, terms: Terms, priors: Mapping[str, Named]
) -> FormulaDescription:
    """`plain` describes the nets and the family. `priors` are the user's, in the table's units."""
    _, centre, unit = (np.ravel(x)[0] for x in plain.link_scale())
    intercept = any(not own.parts for own in terms.regressors)
    # Without an intercept the coefficients must also reach the response's level.
    reach = _WEAK * float(unit if intercept else np.hypot(unit, centre))
    chosen: dict[str, Named] = {}

    def standard(default: Named, names: Sequence[str], origin: float, size: float) -> Named:
        name = next((name for name in names if name in priors), None)
        if name:
            require_range(name, distribution(priors[name]), distribution(default))
        chosen[names[0]] = priors[name] if name else default
        kind, arguments = rescaled(chosen[names[0]], origin, size)
        return kind, tuple((key, float(f"{x:.9g}")) for key, x in arguments)

    coefficients, populations = [], []
    for own in terms.regressors:
        origin = 0.0 if own.parts else float(centre)
        weak = "Normal", (("loc", origin), ("scale", reach / own.scale))
        coefficients.append(standard(weak, [own.name, own.term], origin, unit / own.scale))
    for varying in terms.varying:
        spreads = [
            standard(_half(_WEAK * unit / own.scale), [f"{name}_sigma"], 0.0, unit / own.scale)
            for name, own in zip(varying.names, varying.effects, strict=True)
        ]
        populations.append(tuple(Population(len(varying.labels), tuple(spreads), True)))
    others = {
        k: x for k, x in priors.items() if k not in {*chosen, *(x.term for x in terms.regressors)}
    }
    if "sigma" in plain.family.parameters or plain.target.support == "real":
        sigma = standard(_half(unit), ["sigma"], 0.0, unit)
        others |= {"sigma": sigma} if "sigma" in priors else {}

    owners = plain.arguments["inputs"]
    columns = [tuple(j for j, name in enumerate(owners) if name in net) for net in terms.nets]
    names = ["f"] if len(columns) == 1 else [f"net{k + 1}" for k in range(len(columns))]
    arguments = {**plain.arguments, "nets": tuple(zip(names, columns, strict=True))}
    arguments["replaced"] = tuple((site, *prior) for site, prior in sorted(others.items()))
    arguments["known_priors"] = tuple(chosen)
    if len(columns) != 1:
        arguments["gaps"] = ()
    if plain.family.gated and not columns:
        arguments["outputs"] = 1
    if not intercept:
        arguments["constant"] = float(-centre / unit)
    present = {"coefficients": tuple(coefficients), "group_effects": tuple(populations)}
    given = [x.name for x in terms.regressors if x.name in priors or x.term in priors]
    arguments |= {name: own for name, own in present.items() if own}
    inherited: dict[str, Any] = vars(plain) | {"arguments": arguments, "varying": terms.varying}
    return FormulaDescription(
        **inherited,
        formula=terms.syntax.text,
        reader=terms.reader,
        regressors=terms.regressors,
        priors=chosen,
        own_priors=given,
    )


def _half(scale: float) -> Named:
    return "HalfNormal", (("scale", float(scale)),)
