"""`Fit.survival`: the probability that each row's response exceeds given times."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.outputs import frame_by_row
from pp_stonet.explain import survival
from pp_stonet.explain.measures import since_entry, standard_times
from pp_stonet.results.predictions import summaries_by_row
from pp_stonet.runtime.rows import CENSORING, MARGINAL, Values
from pp_stonet.spec.fitted_model import FittedModel

_MOST_TIMES, _TIMES_AT_ONCE = 10_000, 64


def survival_table(
    fitted: FittedModel, rows: Values, index: pd.Index, times: Any, level: float, averaged: bool
) -> pd.DataFrame:
    """Unless it is `averaged` over the population, a row of a new group has that group's."""
    survival.require_tails(fitted)
    given = np.ravel(times)
    if given.dtype.kind not in "iuf" or not 0 < len(given) <= _MOST_TIMES or np.isnan(given).any():
        raise ValueError(f"times must be from 1 to {_MOST_TIMES:,} numbers, such as [365, 730].")
    if CENSORING in fitted.rows and (seen := survival.follow_up(fitted)).exceeded_by(given):
        warnings.warn(
            f"The time {given.max():g} is beyond the follow-up, which ends at {seen.end:g}. "
            "Survival after that rests on the family's form, and no data check it.",
            stacklevel=3,
        )
    rows = {name: x for name, x in rows.items() if averaged or name != MARGINAL}
    size = min(len(given), _TIMES_AT_ONCE)
    parts = [
        summaries_by_row(
            fitted, survival.survival, {survival.TIMES: some} | since_entry(fitted), rows, level
        )
        for some in np.resize(standard_times(fitted, given), (-(-len(given) // size), size))
    ]
    mean, _, lower, upper = np.concatenate(parts, axis=2)[..., : len(given)]
    return frame_by_row(index, pd.Index(given, name="time"), mean=mean, lower=lower, upper=upper)
