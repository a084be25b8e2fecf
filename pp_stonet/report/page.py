"""The report: one HTML page that needs no other file, no network and no script."""

import os
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2

from pp_stonet.report import evidence, findings, record
from pp_stonet.report.parts import Part, Table, Text
from pp_stonet.results import storage
from pp_stonet.results.blocks import NotApplicable
from pp_stonet.results.fitted import Fit


def write_report(fit: Fit, path: str | os.PathLike[str], test: Any = None, **given: Any) -> None:
    """Write the page. `test` holds held-out rows with their target, as `predict` takes them.

    `given` are arrays that go with them, such as the responses `y`.
    """
    storage.check_writable(path)
    html = _render(fit, evidence.held_out(fit._contents, test, **given))
    with storage.replacing(path) as temporary:
        temporary.write_text(html, encoding="utf-8")


def _render(fit: Fit, test: evidence.HeldOut | None) -> str:
    checked: evidence.Calibration | NotApplicable
    try:
        checked = evidence.calibration(fit, test)
    except NotApplicable as reason:
        checked = reason
    sections = {
        "Verdict": record.judgement(fit, checked),
        "Calibration": findings.calibration(fit, checked),
        "Predictions": findings.predictions(fit, test),
        "Importance": findings.importances(fit),
        "Effects": findings.effect_curves(fit),
        "Interactions": findings.interactions(fit),
        "Network": findings.network(fit),
        "Diagnostics": record.diagnostics(fit),
        "Columns": record.columns(fit),
        "Settings": record.settings(fit),
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests.update(
        text=lambda part: isinstance(part, Text), table=lambda part: isinstance(part, Table)
    )
    source = files("pp_stonet.report").joinpath("page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        target=fit._contents.codec.target.name,
        rows=fit.diagnostics["rows"],
        sections={title: list(_with_reason(parts)) for title, parts in sections.items()},
    )


def _with_reason(parts: Iterator[Part]) -> Iterator[Part]:
    """A section up to where it stops applying, and then why. Any other error is the caller's."""
    try:
        yield from parts
    except NotApplicable as reason:
        yield Text(str(reason), "note")
