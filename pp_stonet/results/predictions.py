"""Intervals, sets and draws for encoded rows, by each method."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.encoding.outputs import (
    both_classes,
    in_units,
    interval_frame,
    log_density_in_units,
    require_finite,
)
from pp_stonet.explain.measures import Averaged, check_group_effects, with_group_effects
from pp_stonet.intervals.posterior import Interval, enough_draws, posterior_interval
from pp_stonet.io.cells import fold
from pp_stonet.model import evaluate
from pp_stonet.results.arviz_groups import SAMPLE
from pp_stonet.runtime.rows import LINK, NEW_GROUP, Rows, Values, take
from pp_stonet.spec.description import Quantity
from pp_stonet.spec.fitted_model import FittedModel

_FEW_ROWS = 64  # in a chunk, where each has many results


def quantity_of(fitted: FittedModel, of: str) -> Quantity:
    """What `of` names."""
    quantities = fitted.description.quantities(fitted.program)
    return quantities[checks.one_of("of", of, quantities)]


def new_rows(
    fitted: FittedModel, new: Any, group_effects: str | None, given: Mapping[str, Any]
) -> tuple[Values, pd.Index]:
    """Encoded rows: in their own groups, in the typical one, or from the population of groups."""
    check_group_effects(fitted, group_effects)
    if group_effects is None:
        return fitted.encode(new, **given)
    rows, index = fitted.encode(with_unnamed_groups(fitted, fitted.description.read(new)), **given)
    rows |= fitted.changes.in_new_groups(rows, (), typical=False)
    return with_group_effects(fitted, rows, group_effects, (), "mean"), index


def with_unnamed_groups(fitted: FittedModel, new: Any, but: Sequence[str] = ()) -> Any:
    """Rows whose own groups do not matter need no column that only names those."""
    for name in fitted.changes.factors:
        if fold(name) not in map(fold, but):
            new = fitted.changes.with_column(new, name, np.nan)
    return new


def interval(
    fitted: FittedModel, rows: Values, level: float, of: str, method: str, averaged: bool = False
) -> Interval:
    """A "posterior" or an "eve" interval, on the model's scale. `averaged` is `_at_row`'s."""
    program, seed = fitted.program, fitted.seed
    known = "observation", "mean", *[LINK] * (LINK in program.by_row)
    if of not in known and (method == "eve" or not fitted.has_posterior):
        raise ValueError(f'of={of!r} needs method="posterior", on a fit with draws.')
    if method == "posterior":
        draws: Rows = fitted.draws
        if of == "observation":
            draws = enough_draws(program, draws, rows, level, seed)
        found = posterior_interval(program, draws, rows, level, _at_row(fitted, of, averaged), seed)
        return found._replace(mean=_for_new_groups(fitted, draws, rows, of, found.mean))
    return fitted.eve.interval(rows, level, of)


def interval_table(
    fitted: FittedModel,
    rows: Values,
    index: pd.Index,
    level: float,
    of: str,
    method: str,
    averaged: bool = False,
) -> pd.DataFrame:
    """The same in the target's units. Classes always get intervals for their probabilities."""
    target = quantity_of(fitted, of).units
    found = interval(
        fitted, rows, level, of if target.classes is None else "mean", method, averaged
    )
    return interval_frame(found, target, index)


def mean(fitted: FittedModel, rows: Values) -> np.ndarray:
    """E[y | x] on the model's scale, averaged over the draws or else the sparse estimates."""
    values = jax.device_put(fitted.best_values)

    def averaged(chunk: Rows, keys: jax.Array) -> np.ndarray:
        found = evaluate.on_grid(evaluate.rough_mean, fitted.program, values, chunk, keys)
        return np.asarray(found).mean(axis=0, dtype=float)

    keys = evaluate.row_keys(fitted.program, rows, fitted.seed, distinct=False)
    means = evaluate.over_chunks(averaged, rows, keys, axis=0)
    return _for_new_groups(fitted, fitted.best_values, rows, "mean", means)


def _for_new_groups(
    fitted: FittedModel, draws: Rows, rows: Values, of: str, means: np.ndarray
) -> np.ndarray:
    """The rows' posterior means, or where there is none, the median of the population's mean."""
    if not any(entry.endswith(NEW_GROUP) for entry in rows):
        return means
    if (lacking := fitted.changes.lacks_expectation(rows, of)).any():
        some = take(rows, lacking)
        some |= fitted.changes.over_groups(some, None)
        at_row = _at_row(fitted, "mean" if of == "observation" else of, averaged=True)
        found = posterior_interval(fitted.program, draws, some, 0.5, at_row, fitted.seed)
        means[lacking] = found.median
    return means


def _at_row(fitted: FittedModel, of: str, averaged: bool) -> evaluate.OneRow:
    """If `averaged`, the link and the parameters are over the groups that a row's mean is over."""
    at_row = quantity_of(fitted, of).at_row
    return Averaged(at_row) if averaged and of not in ("observation", "mean") else at_row


def summaries_by_row(
    fitted: FittedModel,
    at_row: evaluate.OneRow,
    settings: Rows,
    rows: Values,
    level: float,
) -> np.ndarray:
    """The mean, the median and an interval's ends (4, row, ...) of a function with `settings`."""
    on_device = jax.device_put(evaluate.with_settings(fitted.draws, settings))

    def summarise(chunk: Rows, keys: jax.Array) -> np.ndarray:
        found = evaluate.on_grid(at_row, fitted.program, on_device, chunk, keys)
        return summaries(np.asarray(found), level)

    keys = evaluate.row_keys(fitted.program, rows, fitted.seed, distinct=False)
    return evaluate.over_chunks(summarise, rows, keys, 1, _FEW_ROWS)


def summaries(draws: np.ndarray, level: float) -> np.ndarray:
    """The mean, the median and an interval's ends, in place of the first axis."""
    shares = 0.5, (1 - level) / 2, (1 + level) / 2
    ordered = np.sort(np.moveaxis(draws, 0, -1).copy())  # which makes the quantiles quick
    with np.errstate(invalid="ignore"):
        return np.array(
            [ordered.mean(axis=-1, dtype=float), *np.quantile(ordered, shares, axis=-1)]
        )


def probabilities(fitted: FittedModel, rows: Values) -> np.ndarray:
    """The probability (row, class) of each class."""
    found = mean(fitted, rows)
    return both_classes(found) if found.ndim == 1 else found


def draws(
    fitted: FittedModel, rows: Values, index: pd.Index, of: str, averaged: bool = False
) -> xr.DataArray:
    at_row, target = _at_row(fitted, of, averaged), quantity_of(fitted, of).units
    found = evaluate.evaluate(at_row, fitted.program, fitted.draws, rows, fitted.seed)
    require_finite([found.swapaxes(0, 1)], index)
    if target.classes is None:
        last = {"target": list(target.labels)} if target.parts else {}
        return _labelled(fitted, in_units(found, target), index, target.name, last)
    labels = pd.Index(target.classes).to_numpy()
    if of == "observation":
        return _labelled(fitted, labels[found.astype(int)], index, target.name, {})
    found = found if found.ndim == 3 else both_classes(found)
    return _labelled(fitted, found, index, target.name, {"class": labels})


def log_likelihood(fitted: FittedModel, rows: Values, index: pd.Index) -> xr.DataArray:
    fn, target = evaluate.with_error, fitted.target
    found, error = evaluate.evaluate(fn, fitted.program, fitted.draws, rows, fitted.seed)
    require_finite([np.where(found == -np.inf, 0, found).T], index)
    found = _labelled(fitted, log_density_in_units(found, target, rows), index, target.name, {})
    if fitted.program.live_sites and error.size:
        found.attrs["monte_carlo_error"] = float(np.sqrt(np.mean(error**2)))
    return found


def _labelled(
    fitted: FittedModel, values: np.ndarray, index: pd.Index, name: str, last: dict[str, Any]
) -> xr.DataArray:
    shape = fitted.tree["sample_stats"].dataset["lp"].shape
    others = [f"output{'' if k == 0 else k + 1}" for k in range(values.ndim - 2)]
    return xr.DataArray(
        values.reshape(*shape, *values.shape[1:]),
        dims=(*SAMPLE, "row", *(last or others)),
        coords={
            **dict(zip(SAMPLE, map(np.arange, shape), strict=True)),
            "row": index.to_flat_index().to_numpy(),
            **last,
        },
        name=name,
    )
