"""A fit in plain words."""

import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pp_stonet.model.layout import Layout

_WIDTH = 96
_MOST_NAMED = 30
_MOST_NOTES = 20


class Summary(str):
    """Text that shows as text at a prompt, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def verdict(diagnostics: Mapping[str, Any]) -> str:
    if diagnostics["problems"]:
        return "This fit cannot be trusted. " + " ".join(diagnostics["problems"])
    if diagnostics["cautions"]:
        return "This fit can be used, with care."
    if diagnostics["loo_coverage"] is None:
        return (
            "This fit's chains can be trusted. Its calibration was not checked: use held-out rows."
        )
    return "This fit can be trusted: its chains agree, and left-out rows raise no alarm."


def warn_if_untrusted(diagnostics: Mapping[str, Any], stacklevel: int) -> None:
    """`stacklevel` counts from the caller."""
    if not diagnostics["trusted"]:
        warnings.warn(verdict(diagnostics), stacklevel=stacklevel + 1)


def summarise(
    about: Mapping[str, Any],
    target: str,
    blocks: Sequence[Layout],
    selected: Sequence[str],
    conformal: str | None = None,
) -> Summary:
    diagnostics, settings = about["diagnostics"], about["settings"]
    inputs = len({name for block in blocks for name in block.inputs})
    named = ", ".join(selected[:_MOST_NAMED]) + (", ..." if len(selected) > _MOST_NAMED else "")
    how = "chosen on held-out rows" if settings["penalty"] == "auto" else "as given"
    family = f", family {settings['family']}" if "family" in settings else ""
    notes = about["notes"]
    more = [f"... and {len(notes) - _MOST_NOTES:,} more notes"] * (len(notes) > _MOST_NOTES)
    lines = {
        "Verdict": [verdict(diagnostics), *diagnostics["cautions"]],
        "Model": [
            f"{target}, on {diagnostics['rows']:,} rows{family}",
            *map(_describe, blocks),
            *_counting(diagnostics),
        ],
        "Training": [
            f"{settings['chains']} starts of the {settings['trainer']} trainer; penalty "
            f"{diagnostics['penalty']:.3g}, {how}; {diagnostics['weights_left']:,} weights left"
        ],
        "Selected": [
            f"{len(selected)} of {inputs} inputs: {named or 'none'}",
            "This choice carries no error guarantee; ps.select gives one that does.",
        ],
        "Posterior": _posterior(diagnostics, settings),
        "Conformal": [f'method="conformal" is adjusted on {conformal}'] if conformal else [],
        "Data": [*notes[:_MOST_NOTES], *more],
    }
    return Summary(
        "\n".join(
            textwrap.fill(
                text, _WIDTH, initial_indent=f"{'' if i else title:<11}", subsequent_indent=" " * 11
            )
            for title, texts in lines.items()
            for i, text in enumerate(texts)
        )
    )


def _counting(diagnostics: Mapping[str, Any]) -> list[str]:
    lines = []
    if diagnostics["observations"] != diagnostics["rows"]:
        lines.append(f"The weights add up to {diagnostics['observations']:,.0f} observations")
    if diagnostics["group_correlation"] is not None:
        lines.append(
            f"Residuals in a group have correlation {diagnostics['group_correlation']:.2f}, so the "
            f"posterior counts the rows as {diagnostics['effective_rows']:,.0f} independent ones"
        )
    return lines


def _describe(block: Layout) -> str:
    widths = "-".join(map(str, (len(block.owner), *block.hidden, block.outputs)))
    shape = f"{block.activation} units" if block.hidden else "linear"
    return f"StoNet {widths}: {shape}{', a skip path' * block.skip}, {block.prior} prior"


def _posterior(diagnostics: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    if "chains" not in diagnostics:
        return []
    sampler = {"nuts": "NUTS", "langevin": "Langevin dynamics (approximate)"}
    lines = [
        f"{diagnostics['chains']} chains of {diagnostics['draws']:,} draws, by "
        f"{sampler[diagnostics['sampler']]}",
        f"Predictions: median R-hat {diagnostics['rhat_predictions']:.2f}, "
        f"{diagnostics['ess_predictions']:.0f} effective draws",
    ]
    if diagnostics["loo_coverage"] is not None:
        lines.append(
            f"90% intervals cover about {diagnostics['loo_coverage']:.0%} of left-out training "
            "rows (an estimate that errs high)"
        )
    if diagnostics["restarts"]:
        lines.append(f"Restarted {diagnostics['restarts']} chain(s) that diverged or got stuck")
    if diagnostics["diagnosed_rows"] < diagnostics["rows"]:
        lines.append(f"ArviZ's groups hold {diagnostics['diagnosed_rows']:,} evenly spaced rows")
    if settings.get("temperature", 1) != 1:
        lines.append(f"The likelihood is tempered, at temperature {settings['temperature']:g}")
    return lines
