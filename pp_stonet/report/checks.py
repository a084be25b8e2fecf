"""The figures of the model's checks, from the numbers that a fit's diagnostics keep."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.io.cells import short_name
from pp_stonet.report.parts import Part, Text, pictures
from pp_stonet.report.style import BLUE, GREY, RED, Panel
from pp_stonet.results.checks.finding import p_text
from pp_stonet.spec.fitted_model import FittedModel

_LONGEST_TITLE, _FEW_LETTERS = 42, 24


def checks_section(fitted: FittedModel) -> Iterator[Part]:
    panels = check_panels(fitted)
    yield Text(
        "Each panel tests the model for one kind of misfit. Bars are two standard errors each way, "
        "and under a right model most of them cross the dashed line."
    )
    yield pictures(panels)


def check_panels(fitted: FittedModel) -> list[Panel]:
    """One for each check that was made, with the misfits first."""
    checks = [x for x in fitted.record.diagnostics.get("checks", ()) if x["panel"]]
    if not checks:
        raise NotApplicable(
            "This fit holds no check of its model. The checks need at least 100 draws, and an "
            "earlier release did not keep them. Fit again, or use fit.extend."
        )
    checks.sort(key=lambda check: not check["misfit"])
    return [Panel(partial(_draw, x), f"The check of the {x['title']}") for x in checks]


def _draw(check: Mapping[str, Any], axes: Axes) -> None:
    panel, colour = check["panel"], RED if check["misfit"] else BLUE
    if panel["reference"] is not None:
        axes.axhline(panel["reference"], color=GREY, linewidth=1, linestyle="--")
    every = [x for series in panel["series"] for x in series["x"]]
    levels = list(dict.fromkeys(x for x in every if isinstance(x, str)))
    several = sum(not series["expected"] for series in panel["series"]) > 1
    for k, series in enumerate(panel["series"]):
        x = np.array([levels.index(own) for own in series["x"]] if levels else series["x"])
        look: Any = {"color": f"C{k}" if several else colour, "label": short_name(series["label"])}
        if series["error"] is None:
            axes.plot(
                x,
                series["y"],
                **look | ({"color": "black", "ls": "--"} if series["expected"] else {}),
            )
            continue
        apart = (k - (len(panel["series"]) - 1) / 2) * (0.08 if levels else 0.01 * np.ptp(every))
        joined = "o" if levels else "o-"
        axes.errorbar(
            x + apart, series["y"], 2 * np.array(series["error"]), fmt=joined, ms=4, lw=1, **look
        )
    if levels:
        slant = 40 if sum(map(len, levels)) > _FEW_LETTERS else 0
        axes.set_xticks(
            range(len(levels)),
            map(short_name, levels),
            rotation=slant,
            ha="right" if slant else "center",
        )
    if any(series["label"] for series in panel["series"]):
        axes.legend(fontsize="x-small", frameon=False)
    title = check["title"]
    title = title if len(title) <= _LONGEST_TITLE else f"{title[: _LONGEST_TITLE - 1]}…"
    outcome = "misfit" if check["misfit"] else "no alarm"
    outcome += "" if check["p_value"] is None else f", {p_text(check['p_value'])}"
    axes.set_title(
        f"{title}\n{outcome}", fontsize="medium", color=RED if check["misfit"] else "black"
    )
    axes.set(xlabel=short_name(panel["x_label"]), ylabel=panel["y_label"])
