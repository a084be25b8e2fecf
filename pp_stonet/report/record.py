"""The report's sections on how a fit was made: its verdict, diagnostics, columns and settings."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.report.evidence import LEVEL, Calibration
from pp_stonet.report.parts import Part, Text, picture, table
from pp_stonet.report.traces import trace_figure
from pp_stonet.results.blocks import NotApplicable
from pp_stonet.results.codecs import TableCodec
from pp_stonet.results.fitted import Fit
from pp_stonet.results.scores import class_scores
from pp_stonet.results.summary import verdict
from pp_stonet.tables.cells import counted, listing
from pp_stonet.tables.encodings import Date, Encoding, Levels, Scaled

_OPEN_ROWS = 30
# Held-out rows contradict a fit when chance does not explain a shortfall of this much.
_SHORTFALL = 0.05
_FIGURES = {
    "rhat_predictions": "median R-hat of the predictions",
    "ess_predictions": "median effective draws of the predictions",
    "divergent_share": "share of divergent transitions",
    "loo_coverage": "leave-one-out coverage of 90% intervals",
    "restarts": "chains that were run again",
    "sampler": "sampler",
    "penalty": "penalty",
    "optimism": "held-out error over training error",
    "weights_left": "median weights left in the sparse estimates",
}
_FORMATS = {
    "rhat_predictions": ".2f",
    "ess_predictions": ",.0f",
    "divergent_share": ".1%",
    "loo_coverage": ".1%",
}
_PACKAGES = ("pp-stonet", "jax", "numpyro", "numpy", "pandas", "matplotlib")


def judgement(fit: Fit, found: Calibration | NotApplicable) -> Iterator[Part]:
    figures = fit.diagnostics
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
        yield Text(verdict(figures), style)
    yield from (Text(text) for text in figures["cautions"])
    yield from (text for text in held_out if text not in alarms)


def diagnostics(fit: Fit) -> Iterator[Part]:
    figures = fit.diagnostics
    rows = [
        (text, format(figures[key], _FORMATS[key]) if key in _FORMATS else figures[key])
        for key, text in _FIGURES.items()
        if figures.get(key) is not None
    ]
    rows += [(f"median R-hat of {name}", f"{x:.2f}") for name, x in figures.get("rhat", {}).items()]
    yield table(["figure", "value"], rows)
    yield [picture(trace_figure(fit._contents.tree, figures["penalty"]), "Trainer and chains")]


def columns(fit: Fit) -> Iterator[Part]:
    contents = fit._contents
    yield from (Text(note) for note in contents.about["notes"])
    if not isinstance(contents.codec, TableCodec):
        arrays = [(name, str(x.shape), str(x.dtype)) for name, x in contents.rows.items()]
        yield Text("The model was not fitted to a table's columns. It took these arrays.")
        yield table(["array", "shape", "type"], arrays)
        return
    target, inputs = contents.codec.target, contents.codec.inputs
    how = "numbers" if target.classes is None else f"classes {listing(target.classes, 30)}"
    known = {encoding.name: _treatment(encoding) for encoding in inputs.encodings}
    rows = [(target.name, f"the target: {how}", "")]
    rows += [(name, *known.get(name, ("not used", ""))) for name in inputs.layout]
    folded = f"All {len(rows):,} columns" if len(rows) > _OPEN_ROWS else None
    yield table(["column", "read as", "missing cells"], rows, folded)


def settings(fit: Fit) -> Iterator[Part]:
    about = fit._contents.about
    rows = list(_flat(about["settings"]))
    for block in fit._contents.program.blocks:
        shape = "-".join(map(str, (len(block.owner), *block.hidden, block.outputs)))
        units = f"{block.activation} units" if block.hidden else "linear"
        skip = ", a skip path" if block.skip else ""
        rows.append((f"network {block.name}", f"{shape}, {units}{skip}, {block.prior} prior"))
        if block.hidden:
            rows.append(("latent noise", ", ".join(f"{noise:g}" for noise in block.noise)))
    yield table(["setting", "value"], rows)
    used = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    yield Text(
        f"Fitted with pp-stonet {about['version']}. This page was written with {used} and "
        f"Python {platform.python_version()}.",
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
    scores = class_scores(found.probabilities, found.codes)
    text = (
        f"On {rows} its accuracy is {scores['accuracy']:.0%}, and its calibration error "
        f"{scores['ece']:.3f}, where chance alone gives about {scores['ece_floor']:.3f}."
    )
    if scores["ece"] > 2 * scores["ece_floor"] + _SHORTFALL:
        return [Text(f"This fit's probabilities cannot be trusted on such rows. {text}", "problem")]
    return [Text(text)]


def _treatment(encoding: Encoding) -> tuple[str, str]:
    how = encoding.kind
    if isinstance(encoding, Date):
        centre = pd.Timestamp(np.datetime64(round(encoding.centre), "D")).date()
        how = f"dates, less {centre}, over {encoding.scale:.4g} days"
    elif isinstance(encoding, Scaled):
        how = f"numbers, less {encoding.centre:.6g}, over {encoding.scale:.4g}"
    elif isinstance(encoding, Levels):
        how = f"{counted(len(encoding.levels), 'level')}: {listing(encoding.levels)}"
    missing = f"{encoding.missing:.1%}, given the average and an indicator"
    return how, missing if encoding.missing else "none"


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}: ")
        else:
            yield f"{prefix}{name}", str(value)
