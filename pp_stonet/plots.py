"""The report's plots. Each takes a `Fit`, and leaves pyplot alone."""

from typing import Any

from matplotlib.figure import Figure

from pp_stonet.explain.effects import effect_table, interaction_table
from pp_stonet.explain.network import sparse_network
from pp_stonet.report import accuracy, traces
from pp_stonet.report.calibration import check_calibration, shown_predictions
from pp_stonet.report.checked_rows import CheckedRows, read_held_out
from pp_stonet.report.checks import check_panels
from pp_stonet.report.contrasts import asked_contrast_figure
from pp_stonet.report.curves import curves_figure
from pp_stonet.report.effects import effect_figure, importance_figure, interaction_figure
from pp_stonet.report.network import network_figure
from pp_stonet.report.predictive import predictive_panels, replicated
from pp_stonet.report.residuals import residual_panels
from pp_stonet.report.style import panel_figure
from pp_stonet.results.fit import Fit, model_of

__all__ = [
    "calibration",
    "checks",
    "contrast",
    "curves",
    "diagnostics",
    "effect",
    "importance",
    "interactions",
    "network",
    "posterior_predictive",
    "predictions",
    "residuals",
    "survival",
]
_TIMES = 60  # on a survival curve


def calibration(fit: Fit, test: Any = None, **given: Any) -> Figure:
    """Coverage at four levels, or the reliability of classes: on `test`, or by leave-one-out.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.calibration(fit, test)
    """
    return accuracy.calibration_figure(check_calibration(_checked(fit, test, given)))


def predictions(fit: Fit, test: Any = None, **given: Any) -> Figure:
    """90% intervals against what was observed: on `test`, or else on training rows.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.predictions(fit, test)
    """
    found = shown_predictions(_checked(fit, test, given))
    return accuracy.predictions_figure(found, model_of(fit).target.name)


def checks(fit: Fit) -> Figure:
    """A panel for each check of the model in `fit.diagnostics["checks"]`, with the misfits first.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.checks(fit)
    """
    return panel_figure(check_panels(model_of(fit)))


def residuals(fit: Fit, test: Any = None, **given: Any) -> Figure:
    """Randomised quantile residuals, against the predictions and against normal quantiles.

    They are of `test`, or else of the training rows by leave-one-out.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.residuals(fit)
    """
    return panel_figure(residual_panels(_checked(fit, test, given)))


def posterior_predictive(fit: Fit) -> Figure:
    """The distribution of the training responses, beside that of responses which the fit simulates.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.posterior_predictive(fit)
    """
    return panel_figure(predictive_panels(model_of(fit), replicated(model_of(fit))))


def importance(fit: Fit, *, level: float = 0.9, of: str = "mean") -> Figure:
    """The most important inputs of the mean, or of the parameter `of`, with their intervals.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.importance(fit)
    """
    units = model_of(fit).description.units(of)[1]
    return importance_figure(fit.importance(level=level, of=of), units)


def effect(
    fit: Fit, input: Any, other: Any = None, *, level: float = 0.9, points: int = 20
) -> Figure:
    """An input's accumulated local effect with its band, or a map of a pair's: see `Fit.effect`.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.effect(fit, "bmi")
    """
    table = effect_table(model_of(fit), input, other, level, points)
    return effect_figure(table, model_of(fit).description.units()[0])


def curves(fit: Fit, input: Any, other: str | None = None, **options: Any) -> Figure:
    """Curves with their bands, over the training rows. The arguments are `Fit.curves`'s.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.curves(fit, "bmi", by="sex")
    """
    model_of(fit)
    if options.get("draws"):
        raise ValueError("The figure shows the curves' summary. Leave draws= out.")
    table = fit.curves(input, other, **options)
    return curves_figure(model_of(fit), table, options.get("by"), options.get("rows") is None)


def survival(fit: Fit, by: Any = None, **options: Any) -> Figure:
    """The survival curves of a `Surv` response, over Kaplan and Meier's for the same rows.

    The arguments are `Fit.curves`'s, whose `values` are the times.

    Returns:
        A matplotlib figure.

    Examples:
        >>> timed = ps.fit(train, formula="Surv(target, target < 300) ~ bmi + sex", progress=False)
        >>> figure = ps.plots.survival(timed, by="sex")
    """
    if not model_of(fit).description.has_event_times:
        raise ValueError("Survival curves need a response written as Surv(time, event).")
    return curves(fit, model_of(fit).target.name, by=by, **{"points": _TIMES, **options})


def contrast(fit: Fit, input: str, first: Any = None, second: Any = None, **options: Any) -> Figure:
    """Contrasts with their intervals, by group, pair or row. The arguments are `Fit.contrast`'s.

    Returns:
        A matplotlib figure.

    Examples:
        >>> by_sex = ps.fit(train, formula="target ~ bmi * C(sex)", progress=False)
        >>> figure = ps.plots.contrast(by_sex, "bmi", 22, 30, by="sex")
    """
    model_of(fit)
    table = fit.contrast(input, first, second, draws=False, **options)
    return asked_contrast_figure(model_of(fit), table, input, options)


def interactions(fit: Fit, *, level: float = 0.9) -> Figure:
    """The strongest interactions, with their intervals.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.interactions(fit)
    """
    table = interaction_table(model_of(fit), level)
    if table.dropna().empty:
        raise ValueError("This fit has no pair of inputs to rank. Plot effect(fit, input).")
    return interaction_figure(table, model_of(fit).description.units()[1])


def network(fit: Fit, start: int = 0) -> Figure:
    """One sparse estimate, with named inputs and signed edges.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.network(fit)
    """
    fitted = model_of(fit)
    return network_figure(sparse_network(fitted, start), fitted.description)


def diagnostics(fit: Fit) -> Figure:
    """The trainer's loss, the search for the penalty, and the chains.

    Returns:
        A matplotlib figure.

    Examples:
        >>> figure = ps.plots.diagnostics(fit)
    """
    return panel_figure(traces.trace_panels(model_of(fit).tree, fit.diagnostics["penalty"]))


def _checked(fit: Fit, test: Any, given: dict[str, Any]) -> CheckedRows:
    return CheckedRows(model_of(fit), read_held_out(model_of(fit), test, **given))
