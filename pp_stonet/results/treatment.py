"""What a fit says of its treatment: the average effect, where it is largest, and the overlap."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.explain import averages, contrasts
from pp_stonet.explain.measures import measure_of, with_group_effects
from pp_stonet.results.estimates import output_labels
from pp_stonet.runtime.rows import (
    Rows,
    Values,
    count_rows,
    evenly,
    observations,
    take,
    weights_of,
)
from pp_stonet.spec.fitted_model import FittedModel
from pp_stonet.terms.labels import Variable
from pp_stonet.terms.treatment import Treatment

EFFECT = "average_effect"
ASSUMPTIONS = (
    "The effect is causal only if the inputs hold every common cause of the treatment and the "
    "response, none of them is itself changed by the treatment, and one row's treatment does not "
    "act on another row. No check on the data can show that."
)
_MOST_ROWS, _MOST_DRAWS = 2048, 400
_LEAST_SHARE = 0.1  # of the rows, in a subgroup
# Of `Treatment.lacking`, for levels and for a dose: overlap is poor above the first, and there is
# hardly any above the second.
_LACKING, _EXPLAINED = (0.1, 0.5), (0.9, 0.98)
_ENDS = 0.05, 0.95


def average_effects(fitted: FittedModel, treatment: Treatment, draws: Rows) -> np.ndarray:
    """(draw, level, ...): each level against the first, or a dose's slope, over all rows."""
    comparison, members = _comparison(fitted, treatment, slice(None)), weights_of(fitted.rows)[None]

    def against_the_first(versions: np.ndarray) -> np.ndarray:
        return np.hstack(list(versions[1:] - versions[0]))

    measure = measure_of(fitted)
    return averages.on_average(fitted, draws, comparison, measure, against_the_first, members)


def row_effects(fitted: FittedModel, treatment: Treatment, draws: Rows, kept: Any) -> np.ndarray:
    """(draw, row, ...): the last level against the first, or a dose's slope, in some rows."""
    whole = _comparison(fitted, treatment, kept)
    pair = whole._replace(versions=[whole.versions[0], whole.versions[-1]])
    blocks = averages.each_row(fitted, draws, pair, measure_of(fitted), lambda x: x[1] - x[0])
    return np.hstack(list(blocks))


def horizon_figures(fitted: FittedModel) -> Values:
    """The time up to which the effect is on a restricted mean, if it is."""
    time = measure_of(fitted).time
    return {} if time is None else {"restricted_to": time}


def effect_variable(fitted: FittedModel, treatment: Treatment, effects: np.ndarray) -> Variable:
    outputs: Values = {
        f"{EFFECT}_{axis}": own for axis, own in output_labels(fitted.target, effects).items()
    }
    if len(treatment.levels) <= 2:
        return Variable(effects[:, 0], outputs)
    return Variable(effects, {f"{EFFECT}_level": list(treatment.levels[1:]), **outputs})


def subgroups(fitted: FittedModel, treatment: Treatment, draws: Rows) -> Values | None:
    """The split on one input that best explains how the last level's effect varies between rows."""
    kept, counts = np.unique(observations(fitted.rows, _MOST_ROWS), return_counts=True)
    some = take(draws, evenly(count_rows(draws), _MOST_DRAWS))
    effects = row_effects(fitted, treatment, some, kept)
    names = [name for name in fitted.changes.names if name != treatment.name]
    seen = fitted.changes.as_seen(fitted.training_cases(names, kept))
    splits = list(_splits(seen[names], counts))
    if effects.ndim > 2 or not splits:
        return None
    shares = np.array([[counts * x / (counts @ x) for x in (mask, ~mask)] for *_, mask in splits])
    sizes = np.array([counts @ mask for *_, mask in splits]) / counts.sum()
    centre = centre_of(fitted)
    gaps = np.diff(shares @ centre(effects, axis=0))[:, 0]
    best = int(np.argmax(sizes * (1 - sizes) * gaps**2))
    order = slice(None, None, 1 if gaps[best] < 0 else -1)
    high, low = (shares[best] @ effects.T)[order]
    return {
        "where": list(splits[best][:2][order]),
        "effects": [[float(centre(x)), *np.quantile(x, _ENDS).tolist()] for x in (high, low)],
        "probability": float(np.mean(high > low)),
    }


def overlap_figures(treatment: Treatment) -> Values:
    """The verdict's entries, beside the figure that they rest on."""
    poor, none = _LACKING if treatment.levels else _EXPLAINED
    text = f"{_overlap(treatment)} There its effect rests on the model's form, and not on the data."
    remedy = "Average over the rows that could get any treatment, with contrast(rows=)."
    if not treatment.levels:
        text, remedy = _overlap(treatment), "Leave out inputs that only measure the dose again."
    found: Values = {"lack_of_overlap": treatment.lacking}
    if treatment.lacking > none:
        return found | {"overlap_problems": [f"There is hardly any overlap. {text} {remedy}"]}
    cautions = [f"Overlap is poor. {text} {remedy}"] * (treatment.lacking > poor)
    return found | {"overlap_cautions": cautions}


def treatment_lines(fitted: FittedModel) -> list[str]:
    if (treatment := fitted.description.treatment) is None:
        return []
    name, levels, target = treatment.name, treatment.levels, fitted.target
    on = target.name
    if target.classes and len(target.classes) == 2:
        on = f"P({on} = {target.classes[1]!r})"
    if time := fitted.record.diagnostics.get("restricted_to"):
        on = f"the mean of min({on}, {time:g})"
    changes = [f"{name} = {level!r} against {levels[0]!r}" for level in levels[1:]]
    draws = fitted.tree["posterior"].dataset[EFFECT].values
    draws = draws.reshape(draws.shape[0] * draws.shape[1], len(changes) or 1, -1)
    centre = centre_of(fitted)
    lines = []
    for k, change in enumerate(changes or [f"one more unit of {name}"]):
        for j, own in enumerate(draws[:, k].T):
            output = f" [{target.labels[j]}]" if draws.shape[2] > 1 else ""
            found = _interval(centre(own), *np.quantile(own, _ENDS))
            lines.append(f"Average effect on {on}{output} of {change}: {found}, a 90% interval")
    if split := fitted.record.diagnostics["subgroups"]:
        of = f" of {levels[-1]!r}" * (len(levels) > 2)
        (high, low), effects = split["where"], [_interval(*x) for x in split["effects"]]
        lead = "The" if split["probability"] >= _ENDS[1] else "It varies unclearly, if at all. The"
        lines.append(
            f"{lead} effect{of} is highest where {high}: {effects[0]}, against {effects[1]} "
            f"where {low}. That order has probability {split['probability']:.2f}."
        )
    ranges = [
        f"Nine rows in ten have a propensity for {level!r} from {low:.2f} to {high:.2f}."
        for level, (low, high) in zip(levels, treatment.ranges, strict=True)
    ][len(levels) == 2 :]
    return [*lines, " ".join(["Overlap:", *ranges, _overlap(treatment)]), ASSUMPTIONS]


def centre_of(fitted: FittedModel) -> Any:
    """The function that gives an effect's estimate from its draws."""
    return np.median if by_median(fitted) else np.mean


def by_median(fitted: FittedModel) -> bool:
    """Whether the average effect has no posterior mean, so that its median is the estimate."""
    if (treatment := fitted.description.treatment) is None:
        return False
    rows = _for_population(fitted, treatment, fitted.training_cases([], slice(1)).rows)
    return bool(fitted.changes.lacks_expectation(rows, measure_of(fitted).name).any())


def _comparison(fitted: FittedModel, treatment: Treatment, kept: Any) -> averages.Comparison:
    name, regroup = treatment.name, partial(_for_population, fitted, treatment)
    cases = fitted.training_cases([name], kept)
    if not treatment.levels:
        return contrasts.along(fitted, cases, name, regroup)
    return contrasts.set_to(fitted, cases, [{name: x} for x in treatment.levels], regroup)


def _for_population(fitted: FittedModel, treatment: Treatment, rows: Values) -> Values:
    fixed = [treatment.name] if treatment.levels else []
    return with_group_effects(fitted, rows, "average", fixed, measure_of(fitted).name)


def _splits(frame: pd.DataFrame, counts: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each level against the rest, and each number at its median: two texts, and a mask."""
    for name, column in frame.items():
        values = column.dropna().unique()
        if column.dtype.kind in "fiuM" and len(values) > 2:
            middle = column.repeat(counts).quantile(0.5, interpolation="lower")
            middle = column[column < middle].max() if middle == column.max() else middle
            shown = f"{middle:.6g}" if column.dtype.kind != "M" else str(middle.date())
            rest = " or is missing" * bool(column.isna().any())
            own = [(f"{name} ≤ {shown}", f"{name} > {shown}{rest}", column <= middle)]
        else:
            own = [(f"{name} is {x}", f"{name} is not {x}", column == x) for x in values]
        for first, second, mask in own:
            if _LEAST_SHARE <= np.average(mask, weights=counts) <= 1 - _LEAST_SHARE:
                yield first, second, mask.to_numpy(bool)


def _overlap(treatment: Treatment) -> str:
    name, share = treatment.name, f"{treatment.lacking:.0%}"
    if treatment.levels:
        return f"For {share} of the rows, a level of {name!r} is all but absent among similar rows."
    return f"The other inputs explain {share} of the variance of {name!r}."


def _interval(mean: float, lower: float, upper: float) -> str:
    return f"{mean:.3g} [{lower:.3g}, {upper:.3g}]"
