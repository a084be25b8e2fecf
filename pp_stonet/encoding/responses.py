"""Fit the targets' encoding to a family's support."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logit, logsumexp

from pp_stonet.encoding.censoring import Bounds, censored_moments
from pp_stonet.encoding.roles import check_total
from pp_stonet.encoding.scaling import among, is_constant, moments
from pp_stonet.encoding.target import TargetEncoder, check_support
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.io.numerals import read_numbers


def adapt(
    encoder: TargetEncoder,
    column: Column,
    support: str | None,
    offset: np.ndarray | None,
    bounds: Bounds | None = None,
    errors: np.ndarray | None = None,
) -> tuple[TargetEncoder, float]:
    """The encoder for a family and an offset, and the usual level of the linear predictor.

    The level and the spread are rounded, so that similar tables get the same priors.
    """
    weights = column.weights
    mean = partial(np.average, weights=weights)
    if support == "ordered":
        _check_order(encoder, column)
    if encoder.classes is not None:
        return encoder, 0.0 if offset is None else float(np.round(-mean(offset)))
    y = read_numbers(column, encoder.unit)
    shift = np.zeros(len(y)) if offset is None else offset
    check_support(column, y, support or "real")
    if errors is not None:  # a few estimates may agree by chance, and the priors must not
        centre, scale = moments(y - shift, weights)
        return replace(encoder, centre=centre, scale=float(np.hypot(scale, np.median(errors)))), 0.0
    if support in (None, "real") and offset is None and bounds is None:
        return encoder, 0.0
    if support == "count":
        if not y.any():
            raise ValueError(f"{column.name!r} is 0 in every row, so it has no rate to learn.")
        share = 1 / len(y) if weights is None else weights / weights.sum()
        level = np.round(2 * (np.log(mean(y)) - logsumexp(shift, b=share))) / 2
        return replace(encoder, centre=0.0, scale=1.0, support=support), float(level)
    if support == "share":
        if len(np.unique(y[inside := (y > 0) & (y < 1)])) < 2:
            raise ValueError(
                f"{column.name!r} has under two values between 0 and 1. Use family='bernoulli' or "
                "family='ordinal'."
            )
        y, shift, weights = y[inside], shift[inside], among(weights, inside)
    if support in ("unit", "share", "successes"):
        counted = support == "successes"
        level = -mean(shift) if counted else _moments(logit, y, shift, weights, bounds)[0]
        return replace(encoder, centre=0.0, scale=1.0, support=support), float(np.round(level))
    if support == "nonnegative":
        if len(np.unique(y[y > 0])) < 2:
            raise ValueError(
                f"{column.name!r} has under two values above 0. Use family='bernoulli'."
            )
        y, shift, weights = y[y > 0], shift[y > 0], among(weights, y > 0)
    logged = support in ("positive", "nonnegative")
    link = np.log if logged else np.positive
    centre, scale = _moments(link, y, shift, weights, bounds)
    if is_constant(link(y) - shift):
        raise ValueError(
            f"{column.name!r} is constant, but for any offset: nothing is left to fit."
        )
    if not logged:
        return replace(encoder, centre=centre, scale=scale), 0.0
    # y is divided by its geometric mean, which leaves the offset's mean in the predictor.
    level = float(np.round(-np.average(shift, weights=weights)))
    # A hurdle's second predictor is a logit, whose unit is 1.
    spread = float(2 ** np.round(np.log2(scale))) if support == "positive" else 1.0
    unit = float(np.exp(centre - level))
    return replace(encoder, centre=0.0, scale=unit, support=str(support), spread=spread), level


def _moments(
    link: np.ufunc,
    y: np.ndarray,
    shift: np.ndarray,
    weights: np.ndarray | None,
    bounds: Bounds | None,
) -> tuple[float, float]:
    """Of the response on the scale of its link, less the offset."""
    if bounds is None:
        return moments(link(y) - shift, weights)
    linked = bounds._replace(values=link(y) - shift, upper=link(bounds.upper) - shift)
    if bounds.entry is not None:
        with np.errstate(divide="ignore"):
            linked = linked._replace(entry=link(bounds.entry) - shift)
    return censored_moments(linked, weights)


def check_counted(counts: np.ndarray, weights: np.ndarray | None) -> None:
    """Raise if there are too few observations. A row of trials or events stands for so many."""
    if weights is not None and len(weights) >= MIN_ROWS:
        check_total(weights)
    total = np.sum(np.maximum(counts, 1) * (1 if weights is None else weights))
    if total < MIN_ROWS:
        raise ValueError(
            f"Too few rows: {len(counts)}, which hold {total:.3g} trials or events. A fit needs "
            f"{MIN_ROWS}."
        )


def together(parts: Sequence[TargetEncoder]) -> TargetEncoder:
    """One encoder for several targets."""
    if len(parts) == 1:
        return parts[0]
    if len({part.name for part in parts}) < len(parts):
        raise ValueError("A target is named twice. Name each once.")
    return TargetEncoder(", ".join(part.name for part in parts), parts=tuple(parts))


def _check_order(encoder: TargetEncoder, column: Column) -> None:
    ordered = column.values.cat.ordered if column.is_categorical else False
    if not ordered and kind_of(column)[0] != "number":
        raise ValueError(
            f"family='ordinal' needs the order of {listing(encoder.classes or ())}. Give "
            f"{column.name!r} as numbers, or as an ordered pandas Categorical."
        )
