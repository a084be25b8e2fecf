"""`Fit.contrast` and `Fit.slope`: which values and groups are compared, and on what scale."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.explain import contrasts
from pp_stonet.explain.measures import Measure, measure_of
from pp_stonet.io.cells import listing
from pp_stonet.model.summand import MEAN
from pp_stonet.results.estimates import Results, by_group_and_line, estimate, joined_labels
from pp_stonet.results.plans import (
    Plan,
    Request,
    input_name,
    known_values,
    make_plan,
    training_values,
)
from pp_stonet.runtime.rows import LINK
from pp_stonet.spec.fitted_model import FittedModel

_MOST_PAIRED = 100  # values, or groups
_Pairs = tuple[np.ndarray, np.ndarray]  # the positions of each pair's first and second


class Question(NamedTuple):
    """The user's arguments that say what is compared, and how."""

    scale: str = "difference"
    of: str | None = None
    time: Any = None
    between: bool = False
    rope: Any = None


def contrast(
    fitted: FittedModel,
    request: Request,
    question: Question,
    input: Any,
    given: tuple[Any, Any],
    pairs: str | None,
) -> Any:
    checks.one_of("scale", question.scale, contrasts.SCALES)
    name = input_name(fitted, input, fitted.changes.factors)
    measure = _measure(fitted, request, question)
    values = _values(fitted, name, *given, pairs)
    plan = make_plan(fitted, request, {name: values[0]}, measure.name)
    settings = [{name: value} for value in values]
    comparison = contrasts.set_to(fitted, plan.cases, settings, plan.regroup, doubt=True)
    chosen = _pairs(len(values), pairs or "first")
    lines = [_pair_labels(pd.Index(values), chosen, "")] if pairs else []
    results = _results(fitted, question, plan, measure, chosen, lines)
    found = estimate(fitted, request, plan, measure, comparison, settings, results)
    _warn_if_shrunk(fitted, measure, name)
    return found


def slope(fitted: FittedModel, request: Request, question: Question, input: Any) -> Any:
    checks.one_of("scale", question.scale, ("difference", LINK))
    name, measure = input_name(fitted, input), _measure(fitted, request, question)
    if levels := fitted.changes.levels_of(name):
        raise ValueError(
            f"{name!r} has the levels {listing(levels)}, and so no slope. Use contrast."
        )
    if len(values := training_values(fitted, name)) == 2:
        raise ValueError(
            f"{name!r} has only the values {listing(values)}, so the data say nothing of its "
            "slope. Use contrast."
        )
    plan = make_plan(fitted, request, {name: None}, measure.name)
    pair = contrasts.along(fitted, plan.cases, name, plan.regroup)
    if not pair.usable.any():
        raise ValueError(f"No row has a value of {name!r}, so there is no slope to take.")
    results = _results(fitted, question, plan, measure, _pairs(2, "first"), [])._replace(
        name="slope"
    )
    found = estimate(fitted, request, plan, measure, pair, [{name: None}] * 2, results)
    _warn_if_shrunk(fitted, measure, name)
    return found


def _measure(fitted: FittedModel, request: Request, question: Question) -> Measure:
    if question.between and request.by is None:
        raise ValueError("between=True compares the groups of by=. Name them.")
    if question.rope is not None and request.draws:
        raise ValueError("rope= adds columns to the summary. With draws=True, leave it out.")
    if question.scale != LINK:
        return measure_of(fitted, question.of, question.time)
    if question.of not in (None, MEAN, LINK):
        raise ValueError(
            f"scale='link' is the scale of the mean's linear predictor. For of={question.of!r}, "
            "take a difference or a ratio."
        )
    if LINK not in fitted.program.by_row:
        raise ValueError("This model has no site called 'link'. Name one of its sites in of=.")
    return measure_of(fitted, LINK, question.time)


def _values(
    fitted: FittedModel, name: str, first: Any, second: Any, pairs: str | None
) -> list[Any]:
    if first is None and second is None:
        values = training_values(fitted, name)
        if pairs is not None:
            checks.one_of("pairs", pairs, ("all", "first"))
        if 2 <= len(values) <= (_MOST_PAIRED if pairs else 2):
            return values
        raise ValueError(
            f"{name!r} has {len(values):,} values ({listing(values, 5)}). Name the two to "
            f"compare, as in contrast({name!r}, {values[0]!r}, {values[-1]!r})"
            + (", or pass pairs='all'." if 2 < len(values) <= _MOST_PAIRED else ".")
        )
    if pairs is not None:
        raise ValueError("pairs= chooses the values to compare. Leave out either it or the values.")
    if not all(pd.api.types.is_scalar(x) and pd.notna(x) for x in (first, second)):
        raise ValueError(f"Give two values of {name!r} to compare, not {first!r} and {second!r}.")
    return known_values(fitted, name, [first, second])


def _pairs(count: int, which: str) -> _Pairs:
    first, second = np.triu_indices(count, 1)
    kept = (first == 0) | (which == "all")
    return first[kept], second[kept]


def _pair_labels(labels: pd.Index, pairs: _Pairs, suffix: str) -> pd.Index:
    return pd.MultiIndex.from_arrays(
        [labels[own] for own in pairs], names=[f"first{suffix}", f"second{suffix}"]
    )


def _results(
    fitted: FittedModel,
    question: Question,
    plan: Plan,
    measure: Measure,
    pairs: _Pairs,
    lines: list[pd.Index],
) -> Results:
    """Between groups, differences are compared by their difference, and ratios by their ratio."""
    within = contrasts.comparing(fitted, measure, question.scale)
    is_ratio, index, groups = within is not contrasts.difference, plan.index, None
    if question.between:
        if not 2 <= len(index) <= _MOST_PAIRED:
            raise ValueError(
                f"between=True compares from 2 to {_MOST_PAIRED} groups, and by makes "
                f"{len(index):,}. Cut a number into ranges, as with pandas.cut."
            )
        groups, title = _pairs(len(index), "all"), "_".join(map(str, index.names))
        index = _pair_labels(pd.Index(joined_labels(index)), groups, f"_{title}")

    def combine(within: Any, across: Any, versions: np.ndarray) -> np.ndarray:
        found = within(versions[pairs[0]], versions[pairs[1]])
        if groups is not None:
            found = across(found[:, :, groups[0]], found[:, :, groups[1]])
        return by_group_and_line(found)

    return Results(
        name=question.scale,
        axes=[index, *lines],
        combine=partial(combine, within, contrasts.ratio if is_ratio else contrasts.difference),
        combine_masks=partial(combine, np.logical_or, np.logical_or),
        compares=True,
        is_ratio=is_ratio,
        rope=_rope(question.rope, is_ratio),
    )


def _rope(given: Any, is_ratio: bool) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = np.ravel(given).tolist()
    if len(ends) not in (1, 2) or not all(type(x) in (int, float) for x in ends):
        raise TypeError(f"rope must be a number, or two such as (-0.1, 0.1), not {given!r}.")
    if not ends[0] <= ends[-1]:
        raise ValueError(f"rope={given!r} is no range. Give its lower end first.")
    if is_ratio and (ends[0] < 0 or ends[-1] == 0):
        raise ValueError(
            f"A ratio of 1 is no effect, so rope={given!r} does not suit it. For the direction "
            "use rope=1, and for a region one such as (0.9, 1.1)."
        )
    return ends[0], ends[-1]


def _warn_if_shrunk(fitted: FittedModel, measure: Measure, name: str) -> None:
    if fitted.changes.about(measure.parameters).shrinks(name):
        remedies = fitted.description.remedies
        few = (
            fitted.changes.levels_of(name)
            or fitted.training_cases([name]).frame[name].nunique() == 2
        )
        remedy = remedies.shrunk_factor.format(name) if few else ""
        warnings.warn(
            f"The sparse prior shrinks the effect of {name!r} towards none, as it does that of "
            f"every input of a net. {remedy or remedies.shrunk}",
            stacklevel=4,
        )
