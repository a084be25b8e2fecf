"""From the versions of some rows to the labelled draws or summaries of what is made of them."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.encoding.outputs import require_finite
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.explain import averages
from pp_stonet.explain.measures import Measure
from pp_stonet.io.cells import listing
from pp_stonet.results.arviz_groups import SAMPLE
from pp_stonet.results.plans import Plan, Request
from pp_stonet.results.predictions import summaries
from pp_stonet.spec.fitted_model import FittedModel

_MOST_AVERAGES = 100_000


class Results(NamedTuple):
    """What a call makes of its versions. There is a result for each combination of the `axes`."""

    name: str
    axes: Sequence[pd.Index]  # the groups' or the rows' first
    combine: averages.Combine
    combine_masks: averages.Combine  # it marks each result that reads a marked value
    compares: bool = False  # whether a result reads several versions
    is_ratio: bool = False
    rope: tuple[float, float] | None = None


def estimate(
    fitted: FittedModel,
    request: Request,
    plan: Plan,
    measure: Measure,
    comparison: averages.Comparison,
    settings: Sequence[Mapping[str, Any]],
    results: Results,
) -> Any:
    """`settings` has each version's values of the inputs, with None for one that is moved."""
    index = _product(results.axes if _has_first_axis(request, results) else results.axes[1:])
    if request.average and len(index) > _MOST_AVERAGES:
        raise ValueError(
            f"That makes {len(index):,} results, and the limit is {_MOST_AVERAGES:,}. Ask for "
            "fewer groups or values."
        )

    def marked(by_row: Any) -> np.ndarray:
        """The mask of the results that read any of the rows which a mask (version, row) marks."""
        masks = np.broadcast_to(by_row, (len(settings), len(plan.cases.frame)))
        masks = (plan.members @ masks.T > 0).T if request.average else masks
        return results.combine_masks(masks[:, None])[0]

    with _each_kind_once():
        undetermined = marked([~_estimable(fitted, plan, measure, own) for own in settings])
        _report_undetermined(undetermined, index, settings[0])
        by_median = marked(_lacks_expectation(fitted, plan, measure, comparison, settings, results))
        how = fitted, fitted.draws, comparison, measure, results.combine
        unusable = ~comparison.usable
        if request.average:
            unusable = plan.members @ comparison.usable == 0
            care: Any = {"exact": request.draws, "apart": not results.compares}
            blocks: Any = [averages.on_average(*how, plan.members, sketch=request.sketch, **care)]
        else:
            blocks = averages.each_row(*how)
        if request.draws:
            values = np.concatenate(list(blocks), axis=1)
        else:
            values = _summarised(blocks, request.level, by_median, results.rope)
    empty = results.combine_masks(np.tile(unusable, (len(settings), 1, 1)))[0]
    require_finite([values.swapaxes(0, 1)[~empty]], index[~empty])
    values[:, undetermined | empty] = np.nan

    outputs = output_labels(measure.units, values)
    if request.draws:
        found = _as_array(fitted, request, results, values, outputs)
    else:
        found = _as_table(values, index, outputs)
    found.attrs["of"] = measure.name
    if np.isscalar(measure.time):
        found.attrs["time"] = measure.time
    return found


def output_labels(units: TargetEncoder, values: np.ndarray) -> dict[str, list[Any]]:
    """The name and the labels of the third axis, if there is one."""
    if values.ndim == 2:
        return {}
    axis = "class" if units.classes else "target" if units.parts else "output"
    return {axis: list(units.labels or range(values[0, 0].size))}


def by_group_and_line(lines: np.ndarray) -> np.ndarray:
    """Results (draw, result, ...) in the order of their axes, from (line, draw, group, ...)."""
    return np.moveaxis(lines, 0, 2).reshape(lines.shape[1], -1, *lines.shape[3:])


def joined_labels(index: pd.Index) -> Any:
    return [":".join(map(str, x)) for x in index] if index.nlevels > 1 else np.asarray(index)


def _has_first_axis(request: Request, results: Results) -> bool:
    """An average over all rows has a label only where it would otherwise have none."""
    return not request.average or request.by is not None or len(results.axes) == 1


def _product(axes: Sequence[pd.Index]) -> pd.Index:
    if len(axes) == 1:
        return axes[0]
    places = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    each = [axis[own] for axis, own in zip(axes, places, strict=True)]
    return pd.MultiIndex.from_arrays(
        [x.get_level_values(k) for x in each for k in range(x.nlevels)]
    )


def _estimable(
    fitted: FittedModel, plan: Plan, measure: Measure, setting: Mapping[str, Any]
) -> np.ndarray:
    changes, frame = fitted.changes.about(measure.parameters), plan.cases.frame
    mask = np.ones(len(frame), bool)
    for name, value in setting.items():
        others = {other: x for other, x in setting.items() if other != name}
        cases = plan.cases._replace(frame=frame.assign(**others)) if others else plan.cases
        mask &= changes.estimable(cases, name, [] if value is None else [value])
    return mask


def _report_undetermined(mask: np.ndarray, index: pd.Index, inputs: Iterable[str]) -> None:
    reason = (
        f"Changing {' and '.join(map(repr, inputs))} takes rows to combinations of values that no "
        "training row has, and the formula gives those their own coefficients."
    )
    if mask.all():
        raise ValueError(
            f"{reason} The data say nothing of them. Choose other rows with by= or rows=, or "
            "compare cells with predict_draws."
        )
    if mask.any():
        warnings.warn(
            f"{reason} So the result is NaN for {listing(index[mask].tolist())}.", stacklevel=1
        )


def _lacks_expectation(
    fitted: FittedModel,
    plan: Plan,
    measure: Measure,
    comparison: averages.Comparison,
    settings: Sequence[Mapping[str, Any]],
    results: Results,
) -> list[np.ndarray]:
    """The rows in which a result has no posterior mean, so that the median must stand for it."""
    each: Iterable[Any] = [plan.regroup(comparison.rows)]
    if fitted.changes.grouping.intersection(settings[0]):
        each = (version(np.arange(len(plan.cases.frame))) for version in comparison.versions)
    return [fitted.changes.lacks_expectation(x, measure.name, ratio=results.is_ratio) for x in each]


@contextmanager
def _each_kind_once() -> Iterator[None]:
    """Every version of the rows may warn of the same thing, with other numbers."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    kinds: dict[str, Any] = {}
    for own in caught or ():
        kinds.setdefault(re.sub(r"[\d.,]+( rows?)?", "", str(own.message)), own.message)
    for message in kinds.values():
        warnings.warn(message, stacklevel=6)


def _summarised(
    blocks: Iterable[np.ndarray],
    level: float,
    by_median: np.ndarray,
    rope: tuple[float, float] | None,
) -> np.ndarray:
    """The columns of the table (column, result, ...), from blocks of the results' draws."""

    def of_block(draws: np.ndarray) -> np.ndarray:
        if rope is None:
            return summaries(draws, level)
        below, above = draws < rope[0], draws > rope[1]
        shares = [x.mean(axis=0) for x in (below, ~(below | above), above)]
        return np.array([*summaries(draws, level), *shares])

    mean, median, *others = np.concatenate([of_block(x) for x in blocks], axis=1)
    return np.array([np.where(by_median, median.T, mean.T).T, *others])


def _as_table(values: np.ndarray, index: pd.Index, outputs: dict[str, list[Any]]) -> pd.DataFrame:
    names = ("mean", "lower", "upper", "prob_below", "prob_inside", "prob_above")[: len(values)]
    suffixes = [f"[{label}]" for labels in outputs.values() for label in labels] or [""]
    cells = np.moveaxis(values.reshape(len(names), len(index), -1), 0, 2).reshape(len(index), -1)
    return pd.DataFrame(cells, index, [name + suffix for suffix in suffixes for name in names])


def _as_array(
    fitted: FittedModel,
    request: Request,
    results: Results,
    values: np.ndarray,
    outputs: dict[str, list[Any]],
) -> xr.DataArray:
    shape = fitted.tree["sample_stats"].dataset["lp"].shape
    first, *others = results.axes
    axes = [first] * (request.by is not None) + others
    coords: dict[str, Any] = dict(zip(SAMPLE, map(np.arange, shape), strict=True))
    coords |= {} if request.average else {"row": joined_labels(first)}
    coords |= {":".join(map(str, axis.names)): joined_labels(axis) for axis in axes} | outputs
    whole = values.reshape([len(x) for x in coords.values()])
    return xr.DataArray(whole, coords, list(coords), results.name)
