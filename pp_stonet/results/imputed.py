"""The posterior of the training table's missing cells."""

import numpy as np
import pandas as pd

from pp_stonet.encoding.encodings import Levels
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.model.true_inputs import OWNER, group_site
from pp_stonet.runtime.rows import ABSENT, CELL_DRAWS, CENTRE, SPREAD
from pp_stonet.spec.fitted_model import FittedModel


def imputed_table(fitted: FittedModel, level: float) -> pd.DataFrame:
    uncertain, rows = fitted.description.uncertain, fitted.rows
    if uncertain is None or not rows[ABSENT].any():
        raise ValueError(
            'This fit imputed no cell. For that, fit a table that lacks some with missing="model".'
        )
    ends, parts = [(1 - level) / 2, (1 + level) / 2], []
    for k, score in enumerate(uncertain.scores):
        at = np.flatnonzero(rows[ABSENT][:, k])
        values = _drawn_values(fitted, uncertain, k, at)
        own = {"position": at, "input": score.name}
        if isinstance(score.encoding, Levels):
            levels = np.array(score.encoding.levels, object)
            shares = np.array([(values == code).mean(axis=0) for code in range(len(levels))])
            own |= {"level": levels[shares.argmax(axis=0)], "probability": shares.max(axis=0)}
        else:
            # These quantiles keep their level with few draws.
            lower, upper = np.quantile(values, ends, axis=0, method="weibull")
            own |= {"mean": values.mean(axis=0), "lower": lower, "upper": upper}
        parts += [pd.DataFrame(own)] * bool(len(at))
    found = pd.concat(parts).sort_values("position", kind="stable")
    labels = fitted.training_cases([]).frame.index[found["position"]]
    found.index = pd.MultiIndex.from_arrays([labels, found["input"]], names=["row", "input"])
    return found.reindex(
        columns=["mean", "lower", "upper", *["level", "probability"] * ("level" in found)]
    )


def _drawn_values(
    fitted: FittedModel, uncertain: UncertainInputs, k: int, at: np.ndarray
) -> np.ndarray:
    """(draw, row): the true values of input k in some training rows."""
    score, rows = uncertain.scores[k], fitted.rows

    def values(z: np.ndarray) -> np.ndarray:
        return score.at(rows[CENTRE][at, k] + rows[SPREAD][at, k] * z.astype(float))

    for number, own in enumerate(uncertain.of_groups):
        if k in own.places:
            site, column = group_site(number), own.places.index(k)
            owner = rows[OWNER.format(site)][at, column]
            drawn = values(fitted.draws[site][:, owner, column])
            return np.where(rows[SPREAD][at, k] > 0, drawn, own.values[owner, column])
    return values(fitted.cell_draws[CELL_DRAWS][at, :, k].T)
