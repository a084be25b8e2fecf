"""The report: one HTML page that needs no other file, no network and no script."""

import os
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2

from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.report import curve_sections, fit_sections, result_sections
from pp_stonet.report.calibration import Calibration, check_calibration
from pp_stonet.report.checked_rows import CheckedRows, read_held_out
from pp_stonet.report.checks import checks_section
from pp_stonet.report.contrasts import treatment_section
from pp_stonet.report.parts import Part, Table, Text
from pp_stonet.report.predictive import predictive_section
from pp_stonet.report.residuals import residual_section
from pp_stonet.runtime.files import check_writable, replacing
from pp_stonet.spec.fitted_model import FittedModel


def write_report(
    fitted: FittedModel, path: str | os.PathLike[str], test: Any = None, **given: Any
) -> None:
    """Write the page. `test` holds held-out rows with their target, as `predict` takes them.

    `given` are arrays that go with them, such as the responses `y`.
    """
    check_writable(path)
    html = _render(CheckedRows(fitted, read_held_out(fitted, test, **given)))
    with replacing(path) as temporary:
        temporary.write_text(html, encoding="utf-8")


def _sections(checked: CheckedRows) -> Iterator[tuple[str, Iterator[Part]]]:
    """The title and the parts of each section that this kind of fit has."""
    fitted, description = checked.fitted, checked.fitted.description
    try:
        calibration: Calibration | NotApplicable = check_calibration(checked)
    except NotApplicable as reason:
        calibration = reason
    yield "Verdict", fit_sections.judgement(fitted, calibration)
    if description.treatment:
        yield "Treatment", treatment_section(fitted, description.treatment)
    yield "Estimates", result_sections.estimates(fitted)
    if curve_sections.has_curves(fitted):
        yield "Curves", curve_sections.curve_section(fitted)
    if fitted.has_posterior and description.has_event_times:
        yield "Survival", curve_sections.survival_section(fitted)
    yield "Calibration", result_sections.calibration(fitted, calibration)
    yield "Predictions", result_sections.predictions(checked)
    if fitted.has_posterior:
        yield "Checks", checks_section(fitted)
        yield "Residuals", residual_section(checked)
        yield "Posterior predictive check", predictive_section(fitted)
    if fitted.blocks:
        yield "Importance", result_sections.importances(fitted)
    for name in fitted.with_own_nets:
        yield f"Importance for {name}", result_sections.importances(fitted, name)
    if fitted.blocks:
        yield "Effects", result_sections.effect_curves(fitted)
        yield "Interactions", result_sections.interactions(fitted)
        yield "Network", result_sections.network(fitted)
    yield "Diagnostics", fit_sections.diagnostics(fitted)
    yield "Columns", fit_sections.columns(fitted)
    yield "Settings", fit_sections.settings(fitted)


def _render(checked: CheckedRows) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests.update(
        text=lambda part: isinstance(part, Text), table=lambda part: isinstance(part, Table)
    )
    source = files("pp_stonet.report").joinpath("page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        target=checked.fitted.target.name,
        rows=checked.fitted.record.diagnostics["rows"],
        sections={title: list(_with_reason(parts)) for title, parts in _sections(checked)},
    )


def _with_reason(parts: Iterator[Part]) -> Iterator[Part]:
    """A section up to where it stops applying, and then why. Any other error is the caller's."""
    try:
        yield from parts
    except NotApplicable as reason:
        yield Text(str(reason), "note")
