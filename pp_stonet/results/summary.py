"""A fit in plain words."""

import html
import math
import textwrap
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from pp_stonet.explain.importance import LIKELY, SURE, importance_table, selected_names
from pp_stonet.model.layout import Layout
from pp_stonet.posterior.kernels import KERNELS
from pp_stonet.results.coefficients import coefficient_table
from pp_stonet.results.conformal import CONFORMAL_GROUP
from pp_stonet.results.glance import convergence_table, verdict_lines
from pp_stonet.results.treatment import treatment_lines
from pp_stonet.spec.fitted_model import FittedModel

_WIDTH = 96
_MOST_NAMED, _MOST_CUTPOINTS = 30, 4
_MOST_NOTES = _SHOWN_INPUTS = 20


class Summary(str):
    """Text that shows as text at a prompt, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def as_text(lines: Mapping[str, list[str]]) -> Summary:
    fill = partial(textwrap.fill, width=_WIDTH, subsequent_indent=" " * 11)
    return Summary(
        "\n".join(
            fill(text, initial_indent=f"{'' if i else title:<11}")
            for title, texts in lines.items()
            for i, text in enumerate(texts)
        )
    )


def as_html(lines: Mapping[str, list[str]], importance: pd.DataFrame | None) -> str:
    """For a notebook: the summary as a table, above the most important inputs."""
    row = '<tr><th style="vertical-align:top">{}</th><td style="{}">{}</td></tr>'
    style = "text-align:left; font-family:monospace; white-space:pre-wrap"
    texts = {title: "<br>".join(map(html.escape, own)) for title, own in lines.items() if own}
    body = "".join(row.format(title, style, text) for title, text in texts.items())
    shown = None if importance is None else leading_inputs(importance)
    inputs = "" if shown is None else shown.to_html(float_format="{:.3g}".format, na_rep="")
    # These classes stop MathJax from reading users' names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><table>{body}</table>{inputs}</div>'


def leading_inputs(importance: pd.DataFrame) -> pd.DataFrame:
    return importance.loc[:, ~importance.columns.str.match(r"gradient[\[_]")].head(_SHOWN_INPUTS)


def summary_lines(fitted: FittedModel) -> dict[str, list[str]]:
    """The sentences under each heading."""
    settings, diagnostics, *_ = fitted.record
    blocks, selected = fitted.blocks, selected_names(fitted)
    held = fitted.tree.children.get(CONFORMAL_GROUP)
    conformal = held and f"{float(held['mass'].sum()):,.0f} held-out {held.attrs['noun']}"
    inputs = len({name for block in blocks for name in block.inputs})
    named = ", ".join(selected[:_MOST_NAMED]) + (", ..." if len(selected) > _MOST_NAMED else "")
    how = "chosen on held-out rows" if settings["penalty"] == "auto" else "as given"
    # The chains free every weight, so the sparse estimates' count says nothing of a posterior.
    left = f"; {diagnostics['weights_left']:,} weights left" * (not fitted.has_posterior)
    family = f", family {settings['family']}" if "family" in settings else ""
    notes = fitted.description.notes
    more = [f"... and {len(notes) - _MOST_NOTES:,} more notes"] * (len(notes) > _MOST_NOTES)
    return {
        "Verdict": verdict_lines(diagnostics),
        "Problems": list(diagnostics["problems"]),
        "Slow": convergence_table(diagnostics),
        "Treatment": treatment_lines(fitted),
        "Estimates": _estimates(fitted) if fitted.has_posterior else [],
        "Cautions": list(diagnostics["cautions"]),
        "Model": [
            f"{fitted.target.name}, on {diagnostics['rows']:,} rows{family}",
            *fitted.description.model_lines(),
            *(f"StoNet {block}{_for_which(fitted, block)}" for block in fitted.program.blocks),
            *_counting(diagnostics, fitted.description.discounts_groups),
        ],
        "Training": [
            f"{settings['chains']} starts of the {settings['trainer']} trainer; penalty "
            f"{diagnostics['penalty']:.3g}, {how}{left}"
        ]
        * bool(fitted.program.blocks),
        "Selected": [
            f"{len(selected)} of {inputs} inputs: {named or 'none'}",
            *selection_rule(fitted),
        ]
        * bool(blocks)
        + _selected_for_others(fitted),
        "Posterior": _posterior(diagnostics, settings),
        "Conformal": [f'method="conformal" is adjusted on {conformal}'] if conformal else [],
        "Data": [*notes[:_MOST_NOTES], *more],
    }


def _for_which(fitted: FittedModel, block: Layout) -> str:
    return "" if block in fitted.blocks else f", for {fitted.description.parameters_of(block)[0]}"


def _selected_for_others(fitted: FittedModel) -> list[str]:
    names = {name: selected_names(fitted, name) for name in fitted.with_own_nets}
    return [f"For {name}: {', '.join(x[:_MOST_NAMED]) or 'none'}" for name, x in names.items()]


def selection_rule(fitted: FittedModel) -> list[str]:
    """What it took to be selected, and the inputs that came near."""
    lines = ["This choice carries no error guarantee; ps.select gives one that does."]
    if (threshold := fitted.record.diagnostics.get("relevance_threshold")) is None:
        return lines
    rule = (
        f"An input is selected if, with probability {SURE} or more, its importance exceeds "
        f"{threshold:.2g} {fitted.description.units()[1]}."
    )
    chances = pd.Series()
    for block in fitted.blocks:
        own = importance_table(fitted, block)["prob_relevant"]
        chances = own.combine(chances, max, 0.0)
    chances = chances[chances.between(LIKELY, SURE, "left")].sort_values(ascending=False)
    near = [f"{name} ({chance:.2f})" for name, chance in chances.head(_MOST_NAMED).items()]
    more = ", ..." * (len(chances) > _MOST_NAMED)
    return [
        rule,
        *[f"Undecided, with their probabilities: {', '.join(near)}{more}"] * bool(near),
        *lines,
    ]


def _estimates(fitted: FittedModel) -> list[str]:
    """The parameters, and the group effects' range."""
    table, effects = (coefficient_table(fitted, 0.9, effects, False) for effects in (False, True))
    cutpoints = table["mean"][table.index.str.startswith("cutpoints[")]
    cutpoints = cutpoints[: len(cutpoints) * (len(cutpoints) > _MOST_CUTPOINTS)]
    table = table.drop(cutpoints.index)
    width = min(max(map(len, table.index), default=0), _WIDTH // 3)
    lines = [
        f"{name:<{width}}  {_number(mean, sd):>9}  [{_number(lower, sd)}, {_number(upper, sd)}]"
        for name, mean, sd, lower, upper, *_ in table.head(_MOST_NAMED).itertuples()
    ]
    if len(table) > _MOST_NAMED:
        lines.append(f"... and {len(table) - _MOST_NAMED:,} more, in fit.coefficients()")
    if len(cutpoints):
        lines.append(
            f"{len(cutpoints)} cutpoints, from {cutpoints.min():.3g} to {cutpoints.max():.3g}"
        )
    for name, own in effects["mean"].groupby(lambda name: name.rpartition("[")[0], sort=False):
        lines.append(f"{name}: {len(own):,} effects, from {own.min():.3g} to {own.max():.3g}")
    return ["Posterior means, with 90% intervals", *lines] if lines else []


def _number(value: float, sd: float) -> str:
    """With the digits that show a tenth of its uncertainty."""
    ratio = abs(value) / sd if value and 0 < sd < math.inf else 1.0
    return (
        f"{value:.{min(max(math.ceil(math.log10(ratio)) + 2, 3), 9)}g}"
        if ratio < math.inf
        else str(value)
    )


def _counting(diagnostics: Mapping[str, Any], discounted: bool) -> list[str]:
    lines = []
    if diagnostics["observations"] != diagnostics["rows"]:
        lines.append(f"The weights add up to {diagnostics['observations']:,.0f} observations")
    if discounted and diagnostics["group_correlation"] is not None:
        lines.append(
            f"Residuals in a group have correlation {diagnostics['group_correlation']:.2f}, so the "
            f"posterior counts the rows as {diagnostics['effective_rows']:,.0f} independent ones"
        )
    return lines


def _posterior(diagnostics: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    if "chains" not in diagnostics:
        return []
    lines = [
        f"{diagnostics['chains']} chains of {diagnostics['draws']:,} draws, by "
        f"{KERNELS[diagnostics['sampler']].title}",
        f"Predictions: median R-hat {diagnostics['rhat_predictions']:.3f}, "
        f"{diagnostics['ess_predictions']:.0f} effective draws",
    ]
    if (tail := diagnostics["ess_tail_predictions"]) is not None:
        lines[-1] += f" ({tail:.0f} in the tails), MCSE {diagnostics['mcse_predictions']:.2g}"
    if diagnostics["mcse_ends"] is not None:
        lines.append(
            f"The ends of 90% intervals for the mean have a Monte Carlo error of "
            f"{diagnostics['mcse_ends']:.1%} of their width, and "
            f"{diagnostics['mcse_ends_worst_tenth']:.1%} in the worst tenth of the rows"
        )
    if (within := diagnostics.get("rhat_within")) is not None:
        lines.append(f"Within each chain the median R-hat is {within:.3f}")
    if groups := diagnostics.get("superchains"):
        lines.append(
            f"The chains are in {groups} groups with one start each. Convergence is judged by the "
            f"nested R-hat, which is {diagnostics['rhat_worst_tenth']:.3f} in the worst tenth"
        )
    if held := diagnostics.get("held_out_rows"):
        found = f"the calibration error was {diagnostics['loo_ece'] or 0:.3f}"
        if diagnostics["loo_coverage"] is not None:
            found = f"90% intervals covered {diagnostics['loo_coverage']:.0%}"
        known = ", of groups that they knew" * (diagnostics["group_correlation"] is not None)
        checked = diagnostics["loo_coverage"] is not None or diagnostics["loo_ece"] is not None
        lines += [
            f"On {held:,} rows that the chains saw only after warm-up{known}, {found}"
        ] * checked
    elif diagnostics["loo_coverage"] is not None:
        how = "by brief refits" if diagnostics.get("refit_rows") else "an estimate that errs high"
        lines.append(
            f"90% intervals cover about {diagnostics['loo_coverage']:.0%} of left-out training "
            f"rows ({how})"
        )
    if (error := diagnostics.get("log_likelihood_error")) is not None:
        lines.append(f"Log likelihoods integrate the row latents out, with an error of {error:.2f}")
    if diagnostics["restarts"]:
        lines.append(f"Restarted {diagnostics['restarts']} chain(s) that diverged or got stuck")
    if (held := diagnostics["diagnosed_rows"]) < round(diagnostics["observations"]):
        lines.append(f"ArviZ's groups hold {held:,} evenly spaced observations")
    if settings.get("temperature", 1) != 1:
        lines.append(f"The likelihood is tempered, at temperature {settings['temperature']:g}")
    return lines
