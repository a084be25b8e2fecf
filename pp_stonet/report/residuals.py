"""Randomised quantile residuals (Dunn and Smyth, 1996), standard normal under any right model."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from pp_stonet.encoding.outputs import in_units
from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.io.cells import short_name
from pp_stonet.model.censored import EXACT
from pp_stonet.posterior.pointwise import randomised_pit
from pp_stonet.report.calibration import LEVEL, event_of, output_suffixes
from pp_stonet.report.checked_rows import CheckedRows
from pp_stonet.report.parts import Part, Text, pictures
from pp_stonet.report.style import BLUE, GREY, MOST_POINTS, RED, Panel, log_if_skewed, opacity
from pp_stonet.runtime.rows import CENSORING, evenly

MOST_TARGETS = 3
_SHARES = np.array([0.1, 0.5, 0.9])
_ROWS_A_BIN, _MOST_BINS = 40, 8
_LEAST_TAIL = 1e-6  # beyond which a distribution function in single precision says nothing
_ENDS = np.array([(1 - LEVEL) / 2, (1 + LEVEL) / 2])


class Residuals(NamedTuple):
    """Of one target, by row."""

    values: np.ndarray
    predicted: np.ndarray | None  # None if it is the same for all rows
    name: str  # of what is predicted


def residuals(checked: CheckedRows) -> list[Residuals]:
    target = checked.fitted.target
    if target.classes is not None:
        pit, predicted, name = _of_classes(checked)
        names = [name]
    else:
        found = randomised_pit(checked.by_draw, checked.y, checked.weights.of_draws)
        if found is None:
            raise NotApplicable("There are no residuals: the model masks some of its responses.")
        pit, predicted = found, in_units(checked.means.mean(axis=0), target)
        suffixes = output_suffixes(checked.fitted, pit[0].size)
        stem = "" if target.parts else short_name(target.name)
        names = [f"predicted {stem}{short_name(x if stem else x[1:-1])}" for x in suffixes]
    # A PIT that counts replicates cannot resolve less than one of them.
    by_counting = checked.by_draw.cdf is None and target.classes is None
    least = 0.5 / len(checked.by_draw.mean) if by_counting else _LEAST_TAIL
    values = special.ndtri(np.clip(pit, least, 1 - least)).reshape(len(pit), -1)
    # The predictions are the whole posterior's. Leaving a row out moves them against its residual.
    varies = np.ptp(checked.by_draw.mean[0], axis=0).any()
    return [
        Residuals(own, at if varies else None, name)
        for own, at, name in zip(values.T, predicted.reshape(len(pit), -1).T, names, strict=True)
    ]


def residual_panels(checked: CheckedRows) -> list[Panel]:
    exact = checked.rows.get(CENSORING, np.full(len(checked.y), EXACT)) == EXACT
    panels = []
    for own in residuals(checked)[:MOST_TARGETS]:
        if own.predicted is not None:
            draw = partial(_against_predictions, own, exact, checked.title)
            panels.append(Panel(draw, f"Residuals against the {own.name}"))
        panels.append(Panel(partial(_against_normal, own), "Residuals against normal quantiles"))
    return panels


def residual_section(checked: CheckedRows) -> Iterator[Part]:
    panels = residual_panels(checked)
    yield Text(
        "Randomised quantile residuals, which are standard normal for any family if the model is "
        "right. The lines, their 10%, 50% and 90% quantiles, should then keep to the grey bands, "
        "as should the sorted residuals. A trend is a fault of the mean, and a fan one of the "
        "noise. Each band leaves out a tenth of the points by chance."
    )
    yield pictures(panels)
    if CENSORING in checked.rows:
        yield Text(
            "A hollow point is a censored row. Its residual is drawn at random from the range that "
            "its limit allows, so heavy censoring hides misfit here.",
            "note",
        )
    if checked.test is None and not checked.leaves_out:
        yield Text("The fit has seen these rows, so their residuals are too small.", "note")


def _of_classes(checked: CheckedRows) -> tuple[np.ndarray, np.ndarray, str]:
    """The PIT, the prediction and its name. Classes with no order go from the likeliest down."""
    chances, codes, target = checked.expected, checked.y.astype(int), checked.fitted.target
    own, positions = chances[np.arange(len(codes)), codes], np.arange(chances.shape[1])
    before, means = positions < codes[:, None], checked.means.mean(axis=0)
    if event := event_of(checked.fitted):
        predicted, name = means[:, 1], f"probability of {event}"
    elif target.support == "ordered":
        predicted, name = means @ (positions + 1), "expected level, counted from 1"
    else:
        predicted, name = means.max(axis=1), "probability of the likeliest class"
        before = (chances > own[:, None]) | (before & (chances == own[:, None]))
    within = np.random.default_rng(0).random(len(codes))
    return (chances * before).sum(axis=1) + within * own, predicted, name


def _against_predictions(found: Residuals, exact: np.ndarray, title: str, axes: Axes) -> None:
    x, z = np.asarray(found.predicted), found.values
    shown = np.isin(np.arange(len(z)), evenly(len(z), MOST_POINTS)) | (np.abs(z) > 3)
    for own, face in ((shown & exact, BLUE), (shown & ~exact, "none")):
        axes.plot(x[own], z[own], "o", ms=3, mew=0.5, color=BLUE, mfc=face, alpha=opacity(len(z)))
    order = np.lexsort([np.random.default_rng(0).random(len(x)), x])  # the table may be sorted
    bins = np.array_split(order, np.clip(len(z) // _ROWS_A_BIN, 1, _MOST_BINS))
    centres = [np.median(x[own]) for own in bins]
    quantiles = [np.quantile(z[own], _SHARES) for own in bins]
    axes.plot(centres, quantiles, ".-", color=RED, lw=1.2, zorder=3)
    size = len(bins[0])
    for low, high in _order_statistics(1 + _SHARES * (size - 1), size).T:
        axes.axhspan(low, high, color=GREY, alpha=0.18, lw=0)
    log_if_skewed(axes, x)
    axes.set(xlabel=found.name, ylabel="residual")
    axes.set_title(title, fontsize="medium")


def _against_normal(found: Residuals, axes: Axes) -> None:
    z = np.sort(found.values)
    expected = special.ndtri((np.arange(len(z)) + 0.5) / len(z))
    # Evenly along the axis, which keeps every point of the tails.
    kept = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 200)))
    band = _order_statistics(kept + 1, len(z))
    axes.fill_between(expected[kept], *band, color=GREY, alpha=0.3, lw=0)
    axes.plot(expected[kept], z[kept], "o", ms=2.5, color=BLUE)
    axes.set(xlabel="normal quantile", ylabel="sorted residual")


def _order_statistics(ranks: np.ndarray, count: int) -> np.ndarray:
    """Intervals (2, rank) for those of `count` standard normal values, ranked from 1."""
    return special.ndtri(special.betaincinv(ranks, count + 1 - ranks, _ENDS[:, None]))
