"""Under censoring, the default priors of coefficients widen and narrow with the noise.

A censored row tells of coefficients over the noise's scale, as in a probit model. Priors that
ignore that scale then favour a large one, by a factor for each coefficient: with 5 coefficients and
30 events, it and they come out a fifth too large. So their scales are multiplied by

    (noise / its rough estimate) ^ (the share of rows that are censored on one side).
"""

from dataclasses import replace

import numpy as np

from pp_stonet.model.censored import LEFT, RIGHT
from pp_stonet.model.specification import Specification
from pp_stonet.runtime.rows import CENSORING, OFFSET, Rows, weights_of
from pp_stonet.terms.coefficients import Coefficients

_STEPS = 4  # in which the share is rounded, so that similar tables share compiled code


def following_the_noise(specification: Specification, rows: Rows) -> Specification:
    """It applies where the noise has one scale, which least squares on the rows seen can gauge."""
    family, term = specification.likelihood, specification.term(Coefficients)
    if term is None or CENSORING not in rows or len(specification.predictors) > 1:
        return specification
    if family.support == "unit" or not family.parameters[0].is_site:
        return specification
    if any(other.blocks or getattr(other, "grouping", ()) for other in specification.terms):
        return specification
    seen, weights = ~np.isin(rows[CENSORING], (LEFT, RIGHT)), weights_of(rows)
    power = round(_STEPS * np.average(~seen, weights=weights)) / _STEPS
    y = rows["y"].astype(float)
    linked = (np.log(y) if family.link == "log" else y) - rows.get(OFFSET, 0.0)
    design = np.column_stack([np.ones(len(y)), rows[term.entry]])
    noise = _residual_sd(design[seen], linked[seen], weights[seen])
    if not (power and noise):
        return specification
    powers = tuple(0.0 if x.name in term.stated else power for x in term.regressors)
    tied = replace(term, noise_powers=powers, usual_noise=noise)
    return replace(
        specification, terms=tuple(tied if x is term else x for x in specification.terms)
    )


def _residual_sd(design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """It is 0 if the columns leave the rows no freedom."""
    root = np.sqrt(weights)
    solved, _, rank, _ = np.linalg.lstsq(design * root[:, None], y * root)
    if len(np.unique(y)) <= rank or weights.sum() <= rank:
        return 0.0
    return float(np.sqrt(weights @ (y - design @ solved) ** 2 / (weights.sum() - rank)))
