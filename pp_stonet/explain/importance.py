"""The table of importances, and the inputs that a fit selects."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.encoding.encodings import Levels
from pp_stonet.encoding.scaling import find_outliers, moments
from pp_stonet.explain.sensitivity import sensitivity
from pp_stonet.model.layout import Layout
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.rows import weights_of
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import FittedModel

# In the block's own units: 5% of the target's standard deviation, or 0.05 on a link's scale.
_THRESHOLD = 0.05
# An input is selected if it is relevant with the first probability, and undecided above the second.
SURE, LIKELY = 0.9, 0.5


def default_threshold(fitted: FittedModel, block: Layout | None = None) -> float:
    """The least importance that is relevant. Extreme outliers of a table's target do not count."""
    if block and block not in fitted.blocks:
        return _THRESHOLD
    target, share = fitted.target, 1.0
    if fitted.description.inputs_entry and target.support == "real" and not target.classes:
        y, weights, shares = fitted.rows["y"].astype(float), weights_of(fitted.rows), []
        for own in y.reshape(len(y), -1).T:
            if (far := find_outliers(own, weights)).any():
                shares.append(moments(own[~far], weights[~far])[1] / moments(own, weights)[1])
        share = min(shares, default=1.0)
    return _THRESHOLD * share * target.output_scale


def selected_names(fitted: FittedModel, of: str = MEAN) -> list[str]:
    """The selected inputs of all the blocks of a parameter, each once."""
    each = (
        np.array(b.inputs, object)[fitted.summary_of(b, "selected")] for b in fitted.blocks_of(of)
    )
    return list(dict.fromkeys(name for names in each for name in names))


def importance_table(
    fitted: FittedModel,
    block: Layout,
    threshold: float | None = None,
    level: float = 0.9,
    of: str = MEAN,
) -> pd.DataFrame:
    """One row for each input, the most important first."""
    description, ends = fitted.description, ((1 - level) / 2, (1 + level) / 2)
    follower = of in description.parameters_of(block)[1:]
    sizes = _of_one_output(fitted, block, of) if follower else _as_stored(fitted, block)
    suffixes = dict(enumerate(description.output_suffixes(block)))
    if follower:
        suffixes = {description.parameters_of(block).index(of): ""}

    def by_output(name: str, gradient: np.ndarray) -> dict[str, np.ndarray]:
        by_input = gradient_by_input(gradient, description, block)
        return {name + suffix: by_input[:, k] for k, suffix in suffixes.items()}

    columns = {"importance": np.median(sizes.importance, axis=0)}
    if fitted.has_posterior:
        columns["lower"], columns["upper"] = np.quantile(sizes.importance, ends, axis=0)
    columns |= by_output("gradient", sizes.gradient)
    if fitted.has_posterior:
        least = default_threshold(fitted, block) if threshold is None else threshold
        columns["prob_relevant"] = (sizes.importance > least).mean(axis=0)
    columns["selected"] = sizes.selected
    if fitted.has_posterior:
        if block.name not in fitted.gradients:  # a file need not hold them
            given = description, fitted.program, block, fitted.draws, fitted.rows
            fitted.gradients[block.name] = sensitivity(*given).gradient
        lower, upper = np.quantile(fitted.gradients[block.name], ends, axis=0)
        pairs = (
            by_output("gradient_lower", lower).items(),
            by_output("gradient_upper", upper).items(),
        )
        columns |= dict(column for pair in zip(*pairs, strict=True) for column in pair)
    table = pd.DataFrame(columns, index=pd.Index(block.inputs, name="input"))
    return table.sort_values("importance", ascending=False, kind="stable")


class _Sizes(NamedTuple):
    importance: np.ndarray  # (draw, input), or without a posterior (start, input)
    gradient: np.ndarray  # (column, output)
    selected: np.ndarray


def _as_stored(fitted: FittedModel, block: Layout) -> _Sizes:
    if fitted.has_posterior:
        draws = fitted.summary_of(block, "importance", "posterior").reshape(-1, len(block.inputs))
    else:
        draws = fitted.description.output_scale(block) * fitted.summary_of(
            block, "sparse_importance"
        )
    return _Sizes(draws, fitted.summary_of(block, "gradient"), fitted.summary_of(block, "selected"))


def _of_one_output(fitted: FittedModel, block: Layout, parameter: str) -> _Sizes:
    """For a parameter that shares the mean's net."""
    output = fitted.description.parameters_of(block).index(parameter)
    given = fitted.description, fitted.program, block, fitted.best_values, fitted.rows
    importance, gradient = sensitivity(*given, output=output)
    return _Sizes(importance, gradient.mean(axis=0), (importance > _THRESHOLD).mean(axis=0) >= SURE)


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
    return (target.scales if target.parts else description.output_scale(block)) * result
