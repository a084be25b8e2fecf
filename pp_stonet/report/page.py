"""The report: one HTML page that needs no other file, no network and no script."""

import os
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2

from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.report import fit_sections, result_sections
from pp_stonet.report.calibration import Calibration, HeldOut, check_calibration, read_held_out
from pp_stonet.report.contrasts import treatment_section
from pp_stonet.report.parts import Part, Table, Text
from pp_stonet.runtime.files import check_writable, replacing
from pp_stonet.spec.fitted_model import FittedModel

_OF_BLOCKS = ("Importance", "Effects", "Interactions", "Network")


def write_report(
    fitted: FittedModel, path: str | os.PathLike[str], test: Any = None, **given: Any
) -> None:
    """Write the page. `test` holds held-out rows with their target, as `predict` takes them.

    `given` are arrays that go with them, such as the responses `y`.
    """
    check_writable(path)
    html = _render(fitted, read_held_out(fitted, test, **given))
    with replacing(path) as temporary:
        temporary.write_text(html, encoding="utf-8")


def _render(fitted: FittedModel, test: HeldOut | None) -> str:
    try:
        checked: Calibration | NotApplicable = check_calibration(fitted, test)
    except NotApplicable as reason:
        checked = reason
    treatment = fitted.description.treatment
    sections = {
        "Verdict": fit_sections.judgement(fitted, checked),
        **({"Treatment": treatment_section(fitted, treatment)} if treatment else {}),
        "Estimates": result_sections.estimates(fitted),
        "Calibration": result_sections.calibration(fitted, checked),
        "Predictions": result_sections.predictions(fitted, test),
        "Importance": result_sections.importances(fitted),
        **{
            f"Importance for {name}": result_sections.importances(fitted, name)
            for name in fitted.with_own_nets
        },
        "Effects": result_sections.effect_curves(fitted),
        "Interactions": result_sections.interactions(fitted),
        "Network": result_sections.network(fitted),
        "Diagnostics": fit_sections.diagnostics(fitted),
        "Columns": fit_sections.columns(fitted),
        "Settings": fit_sections.settings(fitted),
    }
    if not fitted.blocks:
        sections = {k: x for k, x in sections.items() if k not in _OF_BLOCKS}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests.update(
        text=lambda part: isinstance(part, Text), table=lambda part: isinstance(part, Table)
    )
    source = files("pp_stonet.report").joinpath("page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        target=fitted.target.name,
        rows=fitted.record.diagnostics["rows"],
        sections={title: list(_with_reason(parts)) for title, parts in sections.items()},
    )


def _with_reason(parts: Iterator[Part]) -> Iterator[Part]:
    """A section up to where it stops applying, and then why. Any other error is the caller's."""
    try:
        yield from parts
    except NotApplicable as reason:
        yield Text(str(reason), "note")
