"""Checks of the model against its rows, one a file.

Each file has a function `check(evidence)`, which gives a `Finding`, or None if it does not apply.
To add one, write its file and list it in `CHECKS`.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.results.checks import (
    baseline,
    classes,
    constraint,
    curve,
    dispersion,
    interaction,
    noise,
    proportional_hazards,
    shape,
    zeros,
    zeros_by_terms,
)
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.runtime.rows import Values
from pp_stonet.spec.description import Remedies

# A misfit can cause those that follow it here, so it is to be mended first.
OF_THE_FAMILY = (classes, dispersion, zeros, zeros_by_terms, shape)
CHECKS = (constraint, curve, interaction, baseline, proportional_hazards, noise, *OF_THE_FAMILY)
_FIGURES = ("pit_distance", "zeros_observed", "zeros_expected", "dispersion_ratio", "loo_ece")
_FAMILY_WORDS = {name: text for module in OF_THE_FAMILY for name, text in module.WORDS.items()}


def check_figures(evidence: Evidence) -> Values:
    """For a fit's diagnostics: `checks`, `misfits`, and the figures that some checks measure."""
    enough = len(evidence.y) >= MIN_ROWS and evidence.is_usable
    findings = [found for module in CHECKS if enough and (found := module.check(evidence))]
    figures: Values = dict.fromkeys(_FIGURES)
    for finding in findings:
        figures |= finding.figures
    return figures | {
        "misfits": [finding.misfit for finding in findings if finding.misfit],
        "checks": [asdict(finding) for finding in findings],
    }


def misfit_cautions(figures: Mapping[str, Any], remedies: Remedies) -> list[str]:
    """A sentence and a remedy for each misfit of the terms, and one for all those of the family."""
    misfits = figures.get("misfits", ())  # an earlier release kept these alone
    failed = {x["misfit"]: x for x in figures.get("checks", ()) if x["misfit"] in misfits}
    texts = [
        f"{x['text']} {x['advice'] or 'ps.plots.checks shows where.'}"
        for name, x in failed.items()
        if name not in _FAMILY_WORDS
    ]
    if of_family := [name for name in misfits if name in _FAMILY_WORDS]:
        found = "; ".join(_FAMILY_WORDS[name].format(**figures) for name in of_family)
        each = (failed.get(x, {}).get("advice") or remedies.family.get(x) for x in of_family)
        remedy = next(filter(None, each), remedies.check)
        texts.append(f"The model does not fit the response of left-out rows: {found}. {remedy}")
    texts[1:] = [
        f"{text} The misfit above may be the cause, so mend that first." for text in texts[1:]
    ]
    if texts and remedies.gaps:
        texts[-1] += f" {remedies.gaps}"
    return texts
