"""The posterior predictive check: the training responses beside tables that the fit simulates."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pp_stonet.encoding.outputs import in_units
from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.explain.survival import FollowUp, follow_up, kaplan_meier
from pp_stonet.io.cells import short_name
from pp_stonet.model import evaluate
from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT, UNBOUNDED
from pp_stonet.report.calibration import LEVEL, output_suffixes
from pp_stonet.report.effects import tick_levels
from pp_stonet.report.parts import Part, Text, frame_table, pictures
from pp_stonet.report.residuals import MOST_TARGETS
from pp_stonet.report.style import BLUE, GREY, Panel, is_skewed, log_if_skewed
from pp_stonet.results.arviz_groups import target_variable
from pp_stonet.runtime.rows import CENSORING, UPPER, evenly, take
from pp_stonet.spec.fitted_model import FittedModel, pooled

_MOST_DRAWS, _MOST_CURVES, _MOST_BARS, _TIMES = 400, 200, 24, 100
_OUTERMOST = 0.005  # the share of the rows in each of a histogram's open bins
_SUMMARY = 0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2
_SIMULATED = f"simulated, with {LEVEL:.0%} intervals"
_STATISTICS: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "standard deviation": np.std,
    "least": np.min,
    "median": np.median,
    "greatest": np.max,
}


class Replicated(NamedTuple):
    """One target, in its units or as the codes of its classes."""

    observed: np.ndarray  # (row,)
    simulated: np.ndarray  # (draw, row)
    name: str


def replicated(fitted: FittedModel) -> list[Replicated]:
    """From ArviZ's groups, which hold each observation of a weighted row."""
    draw, target = take(fitted.draws, 0), fitted.target
    if CENSORING not in fitted.rows and not fitted.description.inputs_entry:
        response = fitted.program.run(
            draw, take(fitted.rows, slice(1)), draw=fitted.program.live_sites
        ).response
        if type(response) is not type(evaluate.unmasked(response)):
            raise NotApplicable(
                "There is no check, as the model masks or censors some of its responses."
            )
    name = target_variable(target)
    observed = fitted.tree["observed_data"].dataset[name].values
    simulated = pooled(fitted.tree["posterior_predictive"].data_vars)[name]
    simulated = simulated[evenly(len(simulated), _MOST_DRAWS)]
    simulated = simulated.reshape(*simulated.shape[:2], -1)
    names = [target.name]
    if target.classes is None:
        names = [target.name + x for x in output_suffixes(fitted, simulated.shape[2])]
        names = list(target.labels or names)
    return [
        Replicated(observed.reshape(len(observed), -1)[:, k], simulated[..., k], short_name(name))
        for k, name in enumerate(names[:MOST_TARGETS])
    ]


def predictive_panels(fitted: FittedModel, each: list[Replicated]) -> list[Panel]:
    draw: Any = _draw_histogram
    if fitted.target.classes is not None:
        draw = partial(_draw_classes, fitted.target.classes)
    elif _is_censored(fitted):
        draw = partial(_draw_censored, fitted)
    return [Panel(partial(draw, own), f"Observed and simulated {own.name}") for own in each]


def statistics(found: Replicated) -> pd.DataFrame:
    """Each statistic as observed, and its median and interval over the simulated tables."""
    both = np.vstack([found.observed, found.simulated])
    values = {name: statistic(both, axis=1) for name, statistic in _STATISTICS.items()}
    # The values to which a family may give a probability of their own.
    for atom in (0,) if both.dtype.kind == "i" else (0, 1):
        if (found.simulated == atom).any() or (found.observed == atom).mean() > _OUTERMOST:
            values[f"share that is {atom}"] = (both == atom).mean(axis=1)
    lines = [[own[0], *np.quantile(own[1:], _SUMMARY)] for own in values.values()]
    index = pd.Index(list(values), name=found.name)
    return pd.DataFrame(lines, index, ["observed", "simulated", "lower", "upper"], dtype=float)


def predictive_section(fitted: FittedModel) -> Iterator[Part]:
    each = replicated(fitted)
    yield Text(
        f"The responses of {len(each[0].observed):,} training rows, beside those of "
        f"{len(each[0].simulated)} tables that the fit simulates for the same inputs. What lies "
        "far outside its interval is a feature of the data that the model does not reproduce."
    )
    yield pictures(predictive_panels(fitted, each))
    if fitted.target.classes is None and not _is_censored(fitted):
        yield from (frame_table(statistics(own)) for own in each)


def simulated_survival(seen: FollowUp, simulated: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Kaplan and Meier's estimate (draw, time) for each simulated table, censored as the data are.

    A row whose event was seen has an unknown limit. That is drawn from the estimated distribution
    of the limits, given that it was no earlier than the event.
    """
    limits, uncensored = kaplan_meier(seen._replace(events=~seen.events))
    reached = np.append(1, uncensored)[np.searchsorted(limits, seen.times)]
    rng, curves = np.random.default_rng(0), []
    for own in simulated:
        drawn = np.searchsorted(-uncensored, -reached * rng.random(len(own)))
        drawn = np.clip(drawn, np.searchsorted(limits, seen.times), len(limits) - 1)
        limit = np.where(seen.events, limits[drawn], seen.times)
        replicate = seen._replace(times=np.minimum(own, limit), events=own <= limit)
        curves.append(_at_times(*kaplan_meier(replicate), times))
    return np.array(curves)


def _at_times(steps: np.ndarray, survival: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.append(1, survival)[np.searchsorted(steps, times, side="right")]


def _is_censored(fitted: FittedModel) -> bool:
    return bool(np.any(fitted.rows.get(CENSORING, EXACT) != EXACT))


def _draw_censored(fitted: FittedModel, found: Replicated, axes: Axes) -> None:
    rows, kept, y = fitted.diagnosed_rows, fitted.diagnosed, found.observed
    sides, simulated = rows[CENSORING], found.simulated[evenly(len(found.simulated), _MOST_CURVES)]
    ends = np.where(sides == INTERVAL, in_units(rows.get(UPPER, 0 * y), fitted.target), y)
    known = np.append(y, ends)[np.tile(sides != UNBOUNDED, 2)]
    times = np.unique(np.quantile(known, np.linspace(0, 1, _TIMES)))
    if np.isin(sides, (EXACT, RIGHT)).all():
        seen = follow_up(fitted)
        entries = None if seen.entries is None else seen.entries[kept]
        seen = FollowUp(seen.times[kept], seen.events[kept], np.ones(len(kept)), seen.end, entries)
        shares = simulated_survival(seen, simulated, times)
        observed = _at_times(*kaplan_meier(seen), times)
        axes.plot(times, observed, color="black", lw=1.2, label="observed (Kaplan-Meier)", zorder=3)
    else:
        shares = np.array([_share_above(own, times) for own in simulated])
        least = _share_above(np.where(np.isin(sides, (LEFT, UNBOUNDED)), -np.inf, y), times)
        most = _share_above(np.where(np.isin(sides, (RIGHT, UNBOUNDED)), np.inf, ends), times)
        label = "the range that the data allow"
        axes.fill_between(times, least, most, fc=(GREY, 0.3), ec="black", lw=0.8, label=label)
    median, lower, upper = np.quantile(shares, _SUMMARY, axis=0)
    axes.plot(times, median, color=BLUE, label=_SIMULATED)
    axes.fill_between(times, lower, upper, color=BLUE, alpha=0.25, lw=0)
    log_if_skewed(axes, known)
    axes.set(xlabel=found.name, ylabel="share above")
    _legend(axes)


def _share_above(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    return 1 - np.searchsorted(np.sort(values), times, side="right") / len(values)


def _draw_classes(classes: tuple[Any, ...], found: Replicated, axes: Axes) -> None:
    _draw_counts(axes, found, np.arange(len(classes) + 1) - 0.5)
    tick_levels(axes, pd.Index(classes))


def _draw_histogram(found: Replicated, axes: Axes) -> None:
    """An open bin at each end takes what lies beyond nearly all of the observed values."""
    y, bars = found.observed, int(np.clip(np.sqrt(len(found.observed)), 6, _MOST_BARS))
    low, high = np.quantile(y, [_OUTERMOST, 1 - _OUTERMOST], method="nearest")
    if (y % 1 == 0).all() and (y.dtype.kind == "i" or high - low < _MOST_BARS):
        width = np.ceil((high - low + 1) / _MOST_BARS)
        edges = np.arange(low - 0.5 - width, high + 0.5 + 2 * width, width)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    elif is_skewed(y) and found.simulated.min() > 0:
        edges = np.exp(_even_edges(np.log(low), np.log(high), bars))
        log_if_skewed(axes, y)
    else:
        edges = _even_edges(low, high, bars)
    _draw_counts(axes, found, edges)


def _even_edges(low: float, high: float, bars: int) -> np.ndarray:
    """Of so many bins that hold both ends, and of one more on each side."""
    margin = 1e-6 * (high - low) or 0.5
    return low - margin + (high - low + 2 * margin) * np.arange(-1, bars + 2) / bars


def _draw_counts(axes: Axes, found: Replicated, edges: np.ndarray) -> None:
    """The first and the last bin are open."""
    codes = np.searchsorted(edges[1:-1], np.vstack([found.observed, found.simulated]))
    counts = np.array([np.bincount(own, minlength=len(edges) - 1) for own in codes])
    used = np.flatnonzero(counts.any(axis=0))
    counts, edges = counts[:, used[0] : used[-1] + 1], edges[used[0] : used[-1] + 2]
    median, lower, upper = np.quantile(counts[1:], _SUMMARY, axis=0)
    centres = (edges[:-1] + edges[1:]) / 2
    axes.stairs(counts[0], edges, fill=True, color=GREY, alpha=0.45, label="observed")
    axes.vlines(centres, lower, upper, color=BLUE, lw=1.2)
    axes.plot(centres, median, "o", ms=3.5, color=BLUE, label=_SIMULATED)
    axes.set(xlabel=found.name, ylabel="rows")
    _legend(axes)


def _legend(axes: Axes) -> None:
    axes.legend(frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1))
