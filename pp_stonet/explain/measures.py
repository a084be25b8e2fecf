"""What a curve or a contrast is of: the mean, the link, a parameter, or a measure of survival."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from pp_stonet import checks
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.explain import survival
from pp_stonet.model import evaluate
from pp_stonet.model.program import Program
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.rows import ENTRY, LINK, MARGINAL, NEW_GROUP, Rows, Values
from pp_stonet.spec.fitted_model import FittedModel

SURVIVAL, RESTRICTED_MEAN = "survival", "restricted_mean"
GROUP_EFFECTS = ("average", "zero")
_FIRST_NODES = 16


class Measure(NamedTuple):
    name: str
    at_row: Any  # as `evaluate.mean`, with its `pairs`
    units: TargetEncoder
    parameters: Sequence[str]  # those of the family on which it depends
    settings: Mapping[str, np.ndarray] = {}  # for `at_row`, beside each draw's values
    time: Any = None  # in the table's units


@dataclass(frozen=True)
class Averaged:
    """A site or a parameter, averaged over a row's latents and any population of groups."""

    quantity: Any  # an `evaluate.SiteValue` or an `evaluate.OfResponse`

    def __call__(
        self, program: Program, values: Values, row: Rows, key: Array, pairs: int = evaluate.PAIRS
    ) -> Array:
        own = evaluate.unshifted(row) if isinstance(self.quantity, evaluate.SiteValue) else row
        each = evaluate.each(self.quantity.given, program, values, own, key, pairs=pairs)
        return each.mean(axis=0)


def measure_of(fitted: FittedModel, of: str | None = None, time: Any = None) -> Measure:
    """What the user's arguments name. Times to an event are seldom seen far enough for a mean."""
    description = fitted.description
    quantities = description.quantities(fitted.program)
    del quantities["observation"]
    if of is None:
        of = RESTRICTED_MEAN if description.has_event_times else MEAN
    checks.one_of("of", of, dict.fromkeys([*quantities, SURVIVAL, RESTRICTED_MEAN]))
    if of not in quantities:
        if time is not None and not np.isscalar(time):
            raise TypeError(f"time must be one number, not {time!r}.")
        return _restricted_mean(fitted, time) if of == RESTRICTED_MEAN else at_times(fitted, time)
    if time is not None:
        raise ValueError(f"time= goes with of={SURVIVAL!r} or of={RESTRICTED_MEAN!r}.")
    at_row, units = quantities[of]
    if of == MEAN:
        return Measure(of, at_row, units, description.of_the_mean)
    parameters: Sequence[str] = [of]
    if of == LINK:  # a two-part family's has a column for psi
        parameters = description.of_the_mean if units.parts else [MEAN]
    return Measure(of, Averaged(at_row), units, parameters)


def at_times(fitted: FittedModel, times: Any) -> Measure:
    """The probability of surviving beyond a time, or beyond each of several."""
    survival.require_tails(fitted)
    if times is None:
        raise ValueError(f"of={SURVIVAL!r} needs the time at which to take it, as in time=365.")
    _require_followed(fitted, times)
    settings = {survival.TIMES: standard_times(fitted, times)} | since_entry(fitted)
    parameters = fitted.description.parameter_names
    return Measure(
        SURVIVAL, survival.survival, TargetEncoder(SURVIVAL), parameters, settings, times
    )


def standard_times(fitted: FittedModel, times: Any) -> np.ndarray:
    return np.asarray((np.asarray(times) - fitted.target.centre) / fitted.target.scale, np.float32)


def since_entry(fitted: FittedModel) -> dict[str, np.ndarray]:
    """The setting for a fit whose rows all enter late."""
    start = survival.follow_up(fitted).start if ENTRY in fitted.rows else 0.0
    return {survival.START: standard_times(fitted, start)} if start else {}


def check_group_effects(fitted: FittedModel, choice: str | None) -> None:
    if choice is not None:
        checks.one_of("group_effects", choice, GROUP_EFFECTS)
        if not fitted.changes.knows_groups:
            raise TypeError(
                "group_effects= is for the group effects of a formula or of groups=. Leave it out."
            )


def with_group_effects(
    fitted: FittedModel, rows: Values, choice: str | None, fixed: Collection[str], of: str
) -> Values:
    """The rows in the typical group, or over the population, of each factor that is not `fixed`."""
    if choice is None:
        return rows
    if choice == "average":
        return rows | fitted.changes.over_groups(rows, fixed, of)
    kept = {name: x for name, x in rows.items() if not name.endswith((MARGINAL, NEW_GROUP))}
    return kept | fitted.changes.in_new_groups(rows, fixed, typical=True)


def _restricted_mean(fitted: FittedModel, time: Any) -> Measure:
    """E min(y, time), the area under the survival curve."""
    survival.require_tails(fitted)
    seen = survival.follow_up(fitted)
    if seen.times.min() < -1e-6 * seen.end:
        raise ValueError(
            f"A restricted mean counts time from 0, and {fitted.target.name!r} has negative "
            f"values. Use of={SURVIVAL!r} with time=, or of='mean'."
        )
    if time is None:
        last = seen.times[seen.events].max() if seen.events.any() else seen.end
        time = float(f"{last:.6g}")
    else:
        _require_followed(fitted, time := checks.number("time", time))
    if time <= seen.start:
        raise ValueError(f"No row is at risk before {seen.start:g}. Choose a later time.")
    settings = since_entry(fitted) | {
        survival.TIMES: standard_times(fitted, [seen.start, time]),
        survival.NODES: np.array(_FIRST_NODES, np.int32),
    }
    units, parameters = (
        TargetEncoder(RESTRICTED_MEAN, centre=seen.start, scale=time - seen.start),
        fitted.description.parameter_names,
    )
    return Measure(RESTRICTED_MEAN, survival.restricted_share, units, parameters, settings, time)


def _require_followed(fitted: FittedModel, times: Any) -> None:
    given = np.asarray(times)
    if given.dtype.kind not in "iuf" or not np.isfinite(given).all():
        raise ValueError(f"A time must be a finite number, such as 365, not {times!r}.")
    if (seen := survival.follow_up(fitted)).exceeded_by(given):
        raise ValueError(
            f"The time {given.max():g} is beyond the follow-up, which ends at {seen.end:g}, so the "
            "data say nothing of it. Choose an earlier time, or extrapolate with fit.survival."
        )
