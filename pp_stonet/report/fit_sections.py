"""The report's sections on how a fit was made: its verdict, diagnostics, columns and settings."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

import pandas as pd

import pp_stonet
from pp_stonet.explain.blocks import NotApplicable
from pp_stonet.intervals.scores import class_scores
from pp_stonet.io.cells import counted
from pp_stonet.report.calibration import LEVEL, Calibration
from pp_stonet.report.parts import Part, Text, cell, pictures, table
from pp_stonet.report.traces import trace_panels
from pp_stonet.results.verdict import verdict
from pp_stonet.spec.fitted_model import FittedModel

_OPEN_ROWS = 30
# Held-out rows contradict a fit when chance does not explain a shortfall of this much.
_SHORTFALL = 0.05
_FIGURES = {
    "rhat_predictions": ("median R-hat of the predictions", "{:.3f}".format),
    "rhat_worst_tenth": ("R-hat of the worst tenth of the predictions", "{:.3f}".format),
    "ess_predictions": ("median bulk ESS of the predictions", "{:,.0f}".format),
    "ess_tail_predictions": ("median tail ESS of the predictions", "{:,.0f}".format),
    "ess_worst_tenth": ("ESS of the worst tenth of the predictions", "{:,.0f}".format),
    "mcse_ends": (
        "median MCSE of the ends of the mean's interval, over its width",
        "{:.1%}".format,
    ),
    "mcse_predictions": ("median MCSE of the predictions", cell),
    "divergent_share": ("share of divergent transitions", "{:.1%}".format),
    "loo_coverage": ("leave-one-out coverage of 90% intervals", "{:.1%}".format),
    "pit_distance": ("distance of the randomised PIT from uniform", "{:.3f}".format),
    "zeros_observed": ("share of zeros", "{:.1%}".format),
    "zeros_expected": ("share of zeros that the fit expects", "{:.1%}".format),
    "dispersion_ratio": ("variance over what the fit expects", "{:.2f}".format),
    "high_pareto_k": ("share of rows whose Pareto k is too high", "{:.1%}".format),
    "restarts": ("chains that were run again", cell),
    "sampler": ("sampler", cell),
    "penalty": ("penalty", cell),
    "optimism": ("held-out error over training error", cell),
    "weights_left": ("median weights left in the sparse estimates", cell),
}
_PACKAGES = ("jax", "numpyro", "numpy", "pandas", "matplotlib")


def judgement(fitted: FittedModel, found: Calibration | NotApplicable) -> Iterator[Part]:
    figures = fitted.record.diagnostics
    held_out = _held_out(found) if isinstance(found, Calibration) and found.held_out else []
    alarms = [text for text in held_out if text.style == "problem"]
    style = "problem" if figures["problems"] else "caution" if figures["cautions"] else "good"
    # A fit that held-out rows contradict must not open with its own clean verdict.
    yield from alarms
    if alarms and not figures["problems"]:
        yield Text("The checks on its training rows had found no such problem.")
    elif held_out and style == "good":
        yield Text("This fit can be trusted: its chains and held-out rows raise no alarm.", style)
    else:
        yield Text(verdict(figures, checked_below=isinstance(found, Calibration)), style)
    yield from (Text(text) for text in figures["cautions"])
    yield from (text for text in held_out if text not in alarms)


def diagnostics(fitted: FittedModel) -> Iterator[Part]:
    figures = fitted.record.diagnostics
    known = {key: figure for key, figure in _FIGURES.items() if figures.get(key) is not None}
    rows = [(text, show(figures[key])) for key, (text, show) in known.items()]
    rows += [(f"median R-hat of {name}", f"{x:.2f}") for name, x in figures.get("rhat", {}).items()]
    rows += [
        (f"largest R-hat of {k}", f"{x:.3f}") for k, x in (figures.get("max_rhat") or {}).items()
    ]
    yield table(["figure", "value"], rows)
    yield pictures(trace_panels(fitted.tree, figures["penalty"]))


def columns(fitted: FittedModel) -> Iterator[Part]:
    yield from (Text(note) for note in fitted.description.notes)
    header, rows = fitted.description.data_table(fitted.rows)
    yield table(header, rows, f"All {len(rows):,} columns" if len(rows) > _OPEN_ROWS else None)


def settings(fitted: FittedModel) -> Iterator[Part]:
    flat = pd.json_normalize(fitted.record.settings, sep=": ").to_dict("records")[0]
    rows = [(name, str(value)) for name, value in flat.items()]
    for block in fitted.program.blocks:
        rows.append((f"network {block.name}", str(block)))
        if block.hidden and not block.learns_noise:
            rows.append(("latent noise", ", ".join(f"{noise:g}" for noise in block.noise)))
    yield table(["setting", "value"], rows)
    used = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    yield Text(
        f"Fitted with pp-stonet {fitted.record.version}. This page was written with pp-stonet "
        f"{pp_stonet.__version__}, {used} and Python {platform.python_version()}.",
        "note",
    )


def _held_out(found: Calibration) -> list[Text]:
    rows = counted(found.rows, "held-out row")
    if found.coverage is not None:
        worst = found.coverage[found.coverage["level"] == LEVEL].nsmallest(1, "covered").iloc[0]
        text = f"90% intervals cover {worst['covered']:.0%} of {rows} {worst['output']}".strip()
        if worst["high"] < LEVEL - _SHORTFALL:
            return [Text(f"This fit cannot be trusted on such rows: its {text}.", "problem")]
        return [Text(f"Its {text}.")]
    if found.probabilities is None or found.codes is None:
        return []
    scores = class_scores(found.probabilities, found.codes, top_label=False)
    text = (
        f"On {rows} its accuracy is {scores['accuracy']:.0%}, and its calibration error "
        f"{scores['ece']:.3f}, where chance alone gives about {scores['ece_floor']:.3f}."
    )
    if scores["ece"] > 2 * scores["ece_floor"] + _SHORTFALL:
        return [Text(f"This fit's probabilities cannot be trusted on such rows. {text}", "problem")]
    return [Text(text)]
