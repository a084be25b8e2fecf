"""The report's plots. Each takes a `Fit`, returns a matplotlib figure, and leaves pyplot alone."""

from typing import Any

from matplotlib.figure import Figure

from pp_stonet.report import accuracy, curves, drawing, evidence, traces
from pp_stonet.results.contents import Contents
from pp_stonet.results.effects import effect_table, interaction_table
from pp_stonet.results.fitted import Fit
from pp_stonet.results.network import sparse_network

__all__ = [
    "calibration",
    "diagnostics",
    "effect",
    "importance",
    "interactions",
    "network",
    "predictions",
]


def calibration(fit: Fit, test: Any = None, **given: Any) -> Figure:
    """Coverage at four levels, or the reliability of classes: on `test`, or by leave-one-out."""
    rows = evidence.held_out(_contents(fit), test, **given)
    return accuracy.calibration_figure(evidence.calibration(fit, rows))


def predictions(fit: Fit, test: Any = None, **given: Any) -> Figure:
    """90% intervals against what was observed: on `test`, or else on training rows."""
    found = evidence.predictions(fit, evidence.held_out(_contents(fit), test, **given))
    return accuracy.predictions_figure(found, fit._contents.codec.target.name)


def importance(fit: Fit, *, level: float = 0.9) -> Figure:
    """The most important inputs, with their intervals."""
    units = curves.output_units(_contents(fit))
    return curves.importance_figure(fit.importance(level=level), units)


def effect(
    fit: Fit, input: Any, other: Any = None, *, level: float = 0.9, points: int = 20
) -> Figure:
    """An input's accumulated local effect with its band, or a map of a pair's: see `Fit.effect`."""
    table = effect_table(_contents(fit), input, other, level, points)
    return curves.effect_figure(table, curves.effect_units(fit._contents))


def interactions(fit: Fit, *, level: float = 0.9) -> Figure:
    """The strongest interactions, with their intervals."""
    table = interaction_table(_contents(fit), level)
    if table.dropna().empty:
        raise ValueError("This fit has no pair of inputs to rank. Plot effect(fit, input).")
    return curves.interaction_figure(table, curves.output_units(fit._contents))


def network(fit: Fit, start: int = 0) -> Figure:
    """One sparse estimate, with named inputs and signed edges."""
    contents = _contents(fit)
    return drawing.network_figure(sparse_network(contents, start), contents.codec)


def diagnostics(fit: Fit) -> Figure:
    """The trainer's loss, the search for the penalty, and the chains."""
    return traces.trace_figure(_contents(fit).tree, fit.diagnostics["penalty"])


def _contents(fit: Fit) -> Contents:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be a Fit, from ps.fit or ps.load, not {type(fit).__name__}.")
    return fit._contents
