"""A model in words, before it is fitted."""

import numpy as np

from pp_stonet.model.summand import MEAN
from pp_stonet.results.priors import prior_table
from pp_stonet.results.summary import as_text
from pp_stonet.runtime.rows import ERROR, Rows, count_rows
from pp_stonet.spec.built_in import BuiltIn

_MOST_LINES = 40


def statement(description: BuiltIn, rows: Rows) -> str:
    """Its family, each parameter's terms, its priors, and what was done to each column."""
    family, specification = description.family, description.specification
    lines = {
        "Formula": list(description.formula_lines()),
        "Family": [f"{family.name}, for {description.target.name} on {count_rows(rows):,} rows"],
    }
    sums = {MEAN: f"With the {family.link} link, the sum of:"}
    sums |= {x.name: f"{x.linked} is the sum of:" for x in family.parameters}
    for name, heading in sums.items():
        terms = [text for term in specification.terms_of(name) if (text := term.describe())]
        lines[name] = [heading, *terms]
        if parameter := None if terms else family.parameter(name):
            lines[name] = [
                "Constant" if parameter.is_site else "Varies with the net's hidden units"
            ]
            if name == "sigma" and ERROR in rows:
                lines[name] = ["None, as the standard errors are known"]
            if name == "sigma" and specification.noise.arms and description.treatment:
                by_arm = f"Differs between the levels of {description.treatment.name}"
                lines[name] = [*lines[name] * (not parameter.is_site), by_arm]

    priors = prior_table(description, description.program(rows), rows)["prior"]
    named = description.named_priors()
    lines["Priors"] = _some([f"{k} ~ {x}" for k, x in priors.items() if k in named])
    if standardised := [f"{k} ~ {x}" for k, x in priors.items() if k not in named]:
        lines["Priors"] += ["On the standardised scale:", *_some(standardised)]
    if description.wider:
        wider = description.wider[0].describe().split(", with ")[-1]
        lines["Priors"].append(f"If held-out rows show a sharp truth, a net gets {wider}.")
    if any(description.noise_floor):
        lines["Priors"].append(f"A floor for the noise keeps {_bound(description)}.")
    elif description.noise_floor:
        lines["Priors"].append("Fitting sets a floor for the noise, from held-out rows.")

    columns = [
        f"{name}: {how}" + f"; missing cells: {missing}" * (missing not in ("", "none"))
        for name, how, missing in description.data_table(rows)[1]
    ]
    lines["Columns"] = _some(columns)
    lines["Notes"] = _some([*description.data_cautions, *description.notes])
    return as_text(lines)


def _bound(description: BuiltIn) -> str:
    """What the noise floor says of the family's parameter, in the table's units."""
    noise = description.family.noise_parameter
    assert noise is not None
    unit = description.scale(MEAN).unit if noise.has_units else 1.0
    bounds = ", ".join(
        f"{x:.3g}" for x in unit * np.power(description.noise_floor, 1 / noise.power)
    )
    return f"{noise.name} {'above' if noise.power > 0 else 'below'} {bounds}"


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"... and {more:,} more"] * (more > 0)
