"""The parameters of a fit that a reader can interpret, as a table."""

import itertools

import numpy as np
import pandas as pd
import scipy

from pp_stonet.posterior.diagnostics import rhat, sample_sizes
from pp_stonet.results.treatment import EFFECT, by_median
from pp_stonet.spec.fitted_model import FittedModel
from pp_stonet.terms.labels import FACTOR_AXIS

_COLUMNS = ["mean", "sd", "lower", "upper", "r_hat", "ess"]
_NO_PARAMETERS = ("prediction", "total_log_likelihood")


def coefficient_table(
    fitted: FittedModel, level: float, effects: bool | None = None, mixing: bool = True
) -> pd.DataFrame:
    """Group effects come last. With `effects`, there are only they, or only the others."""
    if not fitted.has_posterior:
        raise ValueError("This fit has no posterior, as draws was 0. Fit again with draws.")
    posterior, names, entries = fitted.tree["posterior"].dataset, [], []
    importances = [fitted.description.variable(b, "importance") for b in fitted.program.blocks]
    others = *_NO_PARAMETERS, *importances, *fitted.description.summaries
    own = [x for name, x in posterior.items() if name not in others]
    by_group = {x.name: any(str(dim).endswith(FACTOR_AXIS) for dim in x.dims) for x in own}
    for variable in sorted(own, key=lambda x: by_group[x.name]):
        if effects not in (None, by_group[variable.name]):
            continue
        stem = "" if variable.name == "coefficient" else str(variable.name)
        for labels in itertools.product(*(variable[dim].values for dim in variable.dims[2:])):
            inner = ", ".join(map(str, labels))
            names.append(f"{stem}[{inner}]" if stem and labels else stem or inner)
        entries += list(np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), 2, 0))
    index = pd.Index(names, name="parameter")
    if not entries:
        return pd.DataFrame(index=index, columns=_COLUMNS, dtype=float)
    draws = np.array(entries, float)
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(1, 2))
    centre, spread = draws.mean(axis=(1, 2)), draws.std(axis=(1, 2), ddof=1)
    if by_median(fitted):
        for k in np.flatnonzero([name.partition("[")[0] == EFFECT for name in names]):
            centre[k] = np.median(draws[k])
            spread[k] = scipy.stats.median_abs_deviation(draws[k], axis=None, scale="normal")
    slow = (rhat(draws), sample_sizes(draws)[0]) if mixing else np.full((2, len(draws)), np.nan)
    found = np.column_stack([centre, spread, *ends, *slow])
    return pd.DataFrame(found, index, _COLUMNS)
