"""The estimates from the training rows that `model/widening.py` needs."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from pp_stonet.model.censored import LEFT, RIGHT
from pp_stonet.model.specification import Specification
from pp_stonet.model.summand import MEAN
from pp_stonet.model.widening import Widening
from pp_stonet.runtime.rows import CENSORING, DESIGN, OFFSET, Rows, weights_of
from pp_stonet.terms.coefficients import Coefficients
from pp_stonet.terms.offset import Offset

_LEAST_SHARE = 1 / 8  # of censored rows, below which the priors' pull is too slight to matter
_LINKS = {"identity": np.positive, "log": np.log, "logit": logit}


def following_the_noise(specification: Specification, rows: Rows) -> Specification:
    """The noise's estimate is that of least squares, on the rows that are seen."""
    family, mean = specification.likelihood, specification.predictors[0]
    if CENSORING not in rows or not (noise := family.noise_parameter):
        return specification
    seen, weights = ~np.isin(rows[CENSORING], (LEFT, RIGHT)), weights_of(rows)
    if (share := float(np.average(~seen, weights=weights))) < _LEAST_SHARE:
        return specification
    linked = _LINKS[family.link](rows["y"].astype(float)) - rows.get(OFFSET, 0.0)
    design = np.column_stack([np.ones(len(seen)), rows.get(DESIGN, np.ones(len(seen)))])
    usual = _residual_sd(design[seen], linked[seen], weights[seen]) or mean.spread / 2
    limit = (np.average(linked[~seen], weights=weights[~seen]) - mean.level) / mean.spread
    widened = [x.widened() if x.parameter == MEAN else x for x in specification.terms]
    priors = max(sum(x.widening_priors for x in widened), 1)
    widening = Widening(None, share, priors, usual, float(limit))

    if own := specification.predictor(noise.name):
        terms = specification.terms_of(noise.name)
        entries = [x.entry for x in terms if isinstance(x, Coefficients)]
        if not entries:
            return specification
        offsets = sum(rows[x.entry].mean() for x in terms if isinstance(x, Offset))
        widening = widening._replace(
            entry=entries[0],
            average_row=np.average(rows[entries[0]], axis=0, weights=weights),
            level=float(own.level + own.constant + offsets),
        )
    return replace(specification, terms=tuple(widened), widening=widening)


def _residual_sd(design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """It is 0 if the columns leave the rows no freedom."""
    root = np.sqrt(weights)
    solved, _, rank, _ = np.linalg.lstsq(design * root[:, None], y * root)
    if len(np.unique(y)) <= rank or weights.sum() <= rank:
        return 0.0
    return float(np.sqrt(weights @ (y - design @ solved) ** 2 / (weights.sum() - rank)))
