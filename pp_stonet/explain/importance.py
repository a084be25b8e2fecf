"""The table of importances, and the inputs that a fit selects."""

import numpy as np
import pandas as pd

from pp_stonet.descriptions.base import Description
from pp_stonet.descriptions.fitted_model import FittedModel
from pp_stonet.encoding.encodings import Levels
from pp_stonet.encoding.scaling import find_outliers, moments
from pp_stonet.explain.sensitivity import sensitivity
from pp_stonet.model.layout import Layout
from pp_stonet.runtime.rows import weights_of

# In the block's own units: 5% of the target's standard deviation, or 0.05 on a link's scale.
_THRESHOLD = 0.05
# An input is selected if it is relevant with the first probability, and undecided above the second.
SURE, LIKELY = 0.9, 0.5


def default_threshold(fitted: FittedModel) -> float:
    """The least importance that is relevant. Extreme outliers of a table's target do not count."""
    target, share = fitted.target, 1.0
    if fitted.description.inputs_entry and target.support == "real" and not target.classes:
        y, weights, shares = fitted.rows["y"].astype(float), weights_of(fitted.rows), []
        for own in y.reshape(len(y), -1).T:
            if (far := find_outliers(own, weights)).any():
                shares.append(moments(own[~far], weights[~far])[1] / moments(own, weights)[1])
        share = min(shares, default=1.0)
    return _THRESHOLD * share * target.output_scale


def selected_names(fitted: FittedModel) -> list[str]:
    """The selected inputs of all blocks, each once."""
    each = (
        np.array(b.inputs, object)[fitted.summary_of(b, "selected")] for b in fitted.program.blocks
    )
    return list(dict.fromkeys(name for names in each for name in names))


def importance_table(
    fitted: FittedModel, block: Layout, threshold: float | None = None, level: float = 0.9
) -> pd.DataFrame:
    """One row for each input, the most important first."""
    scale = fitted.target.output_scale
    gradient = gradient_by_input(fitted.summary_of(block, "gradient"), fitted.description, block)
    suffixes, ends = fitted.description.output_suffixes(block), ((1 - level) / 2, (1 + level) / 2)
    gradients = {f"gradient{suffix}": gradient[:, k] for k, suffix in enumerate(suffixes)}
    if fitted.has_posterior:
        draws = fitted.summary_of(block, "importance", "posterior").reshape(-1, len(block.inputs))
        median, lower, upper = np.quantile(draws, [0.5, *ends], axis=0)
        relevant = draws > (default_threshold(fitted) if threshold is None else threshold)
        columns = {"importance": median, "lower": lower, "upper": upper, **gradients}
        columns["prob_relevant"] = relevant.mean(axis=0)
    else:
        sparse = fitted.summary_of(block, "sparse_importance")
        columns = {"importance": scale * np.median(sparse, axis=0), **gradients}
    columns["selected"] = fitted.summary_of(block, "selected")
    if fitted.has_posterior:
        if block.name not in fitted.gradients:  # version 0.1.0 did not save them
            given = fitted.description, fitted.program, block, fitted.draws, fitted.rows
            fitted.gradients[block.name] = sensitivity(*given).gradient
        band = np.quantile(fitted.gradients[block.name], ends, axis=0)
        lower, upper = gradient_by_input(band, fitted.description, block)
        for k, suffix in enumerate(suffixes):
            columns[f"gradient_lower{suffix}"] = lower[:, k]
            columns[f"gradient_upper{suffix}"] = upper[:, k]
    table = pd.DataFrame(columns, index=pd.Index(block.inputs, name="input"))
    return table.sort_values("importance", ascending=False, kind="stable")


def gradient_by_input(gradient: np.ndarray, description: Description, block: Layout) -> np.ndarray:
    """Gradients (..., column, output) as (..., input, output), in the user's units.

    For two levels it is the change from the first to the second. More levels get NaN.
    """
    owner, per_unit, target = np.array(block.owner), description.per_unit(block), description.target
    for position, encoding in enumerate(description.encodings(block)):
        if isinstance(encoding, Levels) and len(encoding.levels) == 2:
            per_unit[np.argmax(owner == position)] = 1.0
    numeric = np.isfinite(per_unit)
    result = np.full((*gradient.shape[:-2], len(block.inputs), block.outputs), np.nan)
    result[..., owner[numeric], :] = gradient[..., numeric, :] * per_unit[numeric, None]
    return (target.scales if target.parts else target.output_scale) * result
