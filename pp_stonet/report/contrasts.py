"""Figures of contrasts, and the report's section on a treatment."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pp_stonet.encoding.outputs import suffixes
from pp_stonet.io.cells import Column, short_name
from pp_stonet.io.levels import match_levels
from pp_stonet.report.curves import measure_title
from pp_stonet.report.parts import Part, Text, picture
from pp_stonet.report.style import BLUE, GREY, blank, finished
from pp_stonet.results.treatment import centre_of, row_effects, treatment_lines
from pp_stonet.runtime.rows import evenly, observations, weights_of
from pp_stonet.spec.fitted_model import FittedModel
from pp_stonet.terms.treatment import Treatment

_MOST_NAMED, _MOST_LINES, _MOST_OUTPUTS = 30, 200, 6


def asked_contrast_figure(
    fitted: FittedModel, table: pd.DataFrame, input: str, options: Mapping[str, Any]
) -> Figure:
    """The figure of what `Fit.contrast` gave for these `options`, with any `rope` shaded."""
    scale = options.get("scale", "difference")
    is_ratio, title = scale.endswith("ratio"), measure_title(fitted, table.attrs)
    label = f"{scale.replace('_', ' ')} of" if is_ratio else "difference in"
    if options.get("between"):
        label = f"{'ratio' if is_ratio else 'difference'} between groups of the\n{label}"
    figure = contrast_figure(table, f"{label} {title} for {short_name(input)}", float(is_ratio))
    if len(rope := np.ravel(options.get("rope", ()))) == 2:
        for axes in figure.axes:
            axes.axvspan(*rope, color=GREY, alpha=0.15, lw=0)
    return figure


def contrast_figure(table: pd.DataFrame, label: str, none: float) -> Figure:
    """A table of contrasts: a few by name, or many in order of size. `none` is no effect."""
    outputs, few = suffixes(table)[:_MOST_OUTPUTS], len(table) <= _MOST_NAMED
    figure = blank(3 + 3.5 * len(outputs), 1.3 + 0.26 * len(table) if few else 3.6)
    panels = figure.subplots(1, len(outputs), squeeze=False, sharey=True)[0]
    for axes, suffix in zip(panels, outputs, strict=True):
        own = table if few else table.dropna().sort_values(f"mean{suffix}")
        own = own.iloc[evenly(len(own), _MOST_LINES)]
        place, ends = np.arange(len(own)), (own[f"lower{suffix}"], own[f"upper{suffix}"])
        axes.hlines(place, *ends, color=BLUE, alpha=1 if few else 0.35)
        axes.plot(own[f"mean{suffix}"], place, "o" if few else "-", color=BLUE, ms=4)
        axes.axvline(none, color=GREY, lw=0.8, ls=":")
        axes.set(xlabel=f"{label} {short_name(suffix)}", ylim=(len(own) - 0.4, -0.6))
    names, title = _line_names(table.index)
    panels[0].set_yticks(*((range(len(table)), names) if few else [[]]))
    panels[0].set_ylabel(title if few else f"{title or 'rows'}, in order of size")
    return finished(figure)


def _line_names(index: pd.Index) -> tuple[list[str], str]:
    """Each line's name, with a pair as "b vs a", and the title of them all."""
    levels = [
        (str(name), index.get_level_values(k).astype(str)) for k, name in enumerate(index.names)
    ]
    parts: list[tuple[str, Any]] = []
    for name, labels in levels:
        if (
            name.startswith("second")
            and parts
            and parts[-1][0] == name.replace("second", "first", 1)
        ):
            parts[-1] = name.partition("_")[2], labels + " vs " + parts[-1][1]
        else:
            parts.append((name, labels))
    names = [
        short_name(", ".join(map(str, own))) for own in zip(*(x for _, x in parts), strict=True)
    ]
    return names, ", ".join(short_name(x) for x, _ in parts if x not in ("", "None", "input"))


def treatment_section(fitted: FittedModel, treatment: Treatment) -> Iterator[Part]:
    yield from (Text(line) for line in treatment_lines(fitted))
    draws = row_effects(fitted, treatment, fitted.draws, observations(fitted.rows, _MOST_LINES))
    draws = draws.reshape(*draws.shape[:2], -1)[..., -1]
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    table = pd.DataFrame({"mean": centre_of(fitted)(draws, axis=0), "lower": lower, "upper": upper})
    levels, labels = treatment.levels, fitted.target.labels
    change = f"{short_name(levels[-1])} against {short_name(levels[0])}" if levels else "slope"
    change += f", for {short_name(labels[-1])}" if labels else ""
    pictures = [picture(contrast_figure(table, change, 0), "Each row's effect, with 90% intervals")]
    if treatment.propensity and levels:
        pictures.append(picture(_overlap_figure(fitted, treatment), "The propensity, by level"))
    yield pictures


def _overlap_figure(fitted: FittedModel, treatment: Treatment) -> Figure:
    assert treatment.propensity
    name, levels, figure = treatment.name, treatment.levels, blank(4.3, 3.6)
    codes = match_levels(Column(name, fitted.training_cases([name]).frame[name]), levels)
    chance, weights = treatment.propensity.at(fitted.rows)[:, -1], weights_of(fitted.rows)
    axes, bins = figure.subplots(), np.linspace(0, 1, 26).tolist()
    for code, level in enumerate(levels):
        own, label = codes == code, short_name(level)
        axes.hist(chance[own], bins, weights=weights[own], histtype="step", label=label)
    axes.set(xlabel=f"propensity for {short_name(levels[-1])}", ylabel="observations")
    axes.legend(frameon=False, title=short_name(name))
    return finished(figure)
