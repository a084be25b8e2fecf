"""The report's curves: of the mean and other parameters along inputs, and of survival by group."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_stonet.explain.averages import SKETCH_DRAWS, SKETCH_ROWS
from pp_stonet.explain.importance import importance_table
from pp_stonet.explain.survival import follow_up
from pp_stonet.io.cells import listing, short_name
from pp_stonet.model.summand import MEAN
from pp_stonet.report.curves import curves_figure, training_column
from pp_stonet.report.parts import Part, Text, picture
from pp_stonet.results.curves import Along, curves
from pp_stonet.results.plans import Request
from pp_stonet.runtime.rows import count_rows
from pp_stonet.spec.fitted_model import FittedModel

_MOST_CURVES, _MOST_OF_A_PARAMETER, _MOST_OF_SURVIVAL = 6, 2, 4
_MOST_LEVELS, _MOST_GROUPS = 30, 6  # along an axis, and as lines
_POINTS, _TIMES = 20, 40


class _Asked(NamedTuple):
    along: Along
    by: Any
    description: str


def has_curves(fitted: FittedModel) -> bool:
    return fitted.has_posterior and bool(_asked_curves(fitted))


def curve_section(fitted: FittedModel) -> Iterator[Part]:
    asked = _asked_curves(fitted)
    what = "restricted mean time" if fitted.description.has_event_times else "mean response"
    rows = f"{SKETCH_ROWS:,} of the" if count_rows(fitted.rows) > SKETCH_ROWS else "the"
    yield Text(
        f"The {what} when every row is given one value of an input, averaged over {rows} training "
        f"rows{' and the population of groups' * bool(fitted.changes.grouping)}, with 90% "
        "intervals. A curve is adjusted for the other inputs and the data behind it are not, so it "
        "need not follow them."
    )
    yield from _drawn(fitted, asked)
    shown = list(dict.fromkeys(own.along.input for own in asked))
    others = f"Shown: {listing(shown)}. " * (len(shown) < len(fitted.changes.names))
    yield Text(
        f"{others}These use up to {SKETCH_DRAWS} draws. fit.curves(name) uses all, for any input.",
        "note",
    )


def survival_section(fitted: FittedModel) -> Iterator[Part]:
    yield Text(
        "Each curve is the model's survival, averaged over the training rows of its group, with a "
        "90% interval. If the model fits, it follows the Kaplan-Meier steps of the same rows."
    )
    if follow_up(fitted).entries is not None:
        yield Text(
            "Rows enter late here. Both curves start at the first entry, where few rows may be at "
            "risk. One early event can then pull the steps far below a right curve. The "
            "check of the baseline hazard allows for that.",
            "note",
        )
    along = Along(fitted.target.name, points=_TIMES)
    names = _leading_inputs(fitted, fitted.description.parameter_names, _MOST_OF_SURVIVAL)
    groups = {name: _groups(fitted, name) for name in names}
    asked = [
        _Asked(along, by, f"Survival by {name}") for name, by in groups.items() if by is not None
    ]
    yield from _drawn(fitted, asked or [_Asked(along, None, "Survival")])


def _asked_curves(fitted: FittedModel) -> list[_Asked]:
    description, asked = fitted.description, []
    of_the_mean = description.of_the_mean
    if description.has_event_times:
        of_the_mean = description.parameter_names
    for name in _leading_inputs(fitted, of_the_mean, _MOST_CURVES):
        along = Along(name, points=_POINTS)
        asked.append(_Asked(along, _crossing(fitted, name), f"The curve along {name}"))
    for of in (x for x in description.parameter_names if x != MEAN):
        for name in _leading_inputs(fitted, [of], _MOST_OF_A_PARAMETER):
            asked.append(_Asked(Along(name, points=_POINTS, of=of), None, f"{of} along {name}"))
    return asked


def _leading_inputs(fitted: FittedModel, parameters: Any, most: int) -> list[str]:
    """Those with coefficients, in the formula's order, and then the nets' by their importance.

    Each kind has at least half of the places. If a net selects inputs, its others are left out.
    """
    changes = fitted.changes.about(parameters)
    names = [x for x in changes.inputs_of(parameters) if len(changes.levels_of(x)) <= _MOST_LEVELS]
    blocks = [x for own in parameters for x in fitted.blocks_of(own)]
    ranked = sorted(
        (not row.selected, -row.importance, name)
        for block in dict.fromkeys(blocks)
        for row in importance_table(fitted, block).itertuples()
        for name in changes.sources(row.Index)
        if name in names and changes.shrinks(name)
    )
    of_nets = list(dict.fromkeys(name for left_out, _, name in ranked if left_out == ranked[0][0]))
    others = [name for name in names if not changes.shrinks(name)]
    return [*others[: max(most - len(of_nets), most // 2)], *of_nets][:most]


def _crossing(fitted: FittedModel, name: str) -> str | None:
    """An input with a few levels by which the formula lets this one's effect differ."""
    if fitted.target.parts or len(fitted.target.labels) > 2:
        return None
    crossed = fitted.changes.crossed_with(name)
    return next((x for x in crossed if training_column(fitted, x).nunique() <= _MOST_GROUPS), None)


def _groups(fitted: FittedModel, name: str) -> Any:
    """For `by`: the input itself if it has a few values, its thirds if it is a number, or None."""
    seen = training_column(fitted, name)
    if seen.nunique() <= _MOST_GROUPS:
        return name
    if fitted.changes.levels_of(name):
        return None
    values = pd.Series(fitted.changes.on_axis(name, seen), name=name)
    cuts = values.quantile([1 / 3, 2 / 3], interpolation="lower").unique()
    texts = [f"{x:.4g}" if isinstance(x, float) else short_name(x) for x in cuts]
    if len(set(texts)) < len(texts):
        texts = list(map(str, cuts))
    codes = np.where(values.isna(), -1, sum(values > cut for cut in cuts))
    labels = [*(f"up to {text}" for text in texts), f"above {texts[-1]}"]
    return pd.Series(pd.Categorical.from_codes(codes, labels), seen.index, name=name)


def _drawn(fitted: FittedModel, asked: Iterable[_Asked]) -> Iterator[Part]:
    """A curve visits rows that nobody saw, and the model may have no answer or a doubt there."""
    drawn, notes = [], []
    for along, by, description in asked:
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                table = curves(fitted, Request(by=by, sketch=True), along)
            except ValueError as error:
                notes.append(f"{description} is not shown. {error}")
                continue
        notes += [f"{description}: {x.message}" for x in caught or () if x.category is UserWarning]
        figure = curves_figure(fitted, table, by, training=True, compact=True)
        drawn.append(picture(figure, description))
    yield drawn
    yield from (Text(note, "note") for note in notes)
