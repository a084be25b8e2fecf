"""`Fit.quantiles`: the quantiles of each row's response, with their intervals."""

from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.outputs import frame_by_row, in_units, require_finite
from pp_stonet.explain.quantiles import SHARES, quantiles
from pp_stonet.results.predictions import summaries_by_row
from pp_stonet.runtime.rows import MARGINAL, POINTS, Values
from pp_stonet.spec.fitted_model import FittedModel

_MOST_QUANTILES = 200
_LEAST_TAIL = 1e-4  # single precision cannot place a further one


def quantile_table(
    fitted: FittedModel, rows: Values, index: pd.Index, given: Any, level: float
) -> pd.DataFrame:
    target = fitted.target
    if target.classes or target.parts:
        raise ValueError(
            "quantiles needs one response that is a number. For classes or several targets, use "
            "predict."
        )
    shares = _checked(given, over_groups=MARGINAL in rows)
    found = summaries_by_row(fitted, quantiles, {SHARES: shares.astype(np.float32)}, rows, level)
    require_finite(list(found[1:]), index)
    mean, median, lower, upper = in_units(found, target)
    centre: Any = np.where(fitted.changes.lacks_expectation(rows)[:, None], median, mean)
    within = pd.Index(shares, name="quantile")
    return frame_by_row(index, within, mean=centre, lower=lower, upper=upper)


def _checked(given: Any, *, over_groups: bool) -> np.ndarray:
    shares = np.ravel(given)
    if shares.dtype.kind not in "iuf" or not 0 < len(shares) <= _MOST_QUANTILES:
        raise ValueError(
            f"quantiles must be from 1 to {_MOST_QUANTILES} numbers, such as [0.03, 0.5, 0.97]."
        )
    if len(outside := shares[~((shares > 0) & (shares < 1))]):
        raise ValueError(
            f"A quantile must lie between 0 and 1, not {outside[0]:g}. For the 97th centile, "
            "use 0.97."
        )
    # No point of a population of groups lies beyond the middle of its outermost share.
    least = 0.5 / POINTS if over_groups else _LEAST_TAIL
    if len(far := shares[(shares < least) | (shares > 1 - least)]):
        raise ValueError(
            f"The quantile {far[0]:g} is beyond our precision"
            + " over a population of groups" * over_groups
            + f". Stay between {least:g} and {1 - least:g}, or use predict with a level."
        )
    return shares
