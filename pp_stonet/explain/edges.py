"""One sparse estimate as a table of edges."""

import math
import warnings

import numpy as np
import pandas as pd

from pp_stonet.explain import structure
from pp_stonet.explain.blocks import sparse_layers
from pp_stonet.explain.structure import Weights
from pp_stonet.intervals.output_neuron import network_at
from pp_stonet.model.layout import Layout
from pp_stonet.model.regression import require_regression
from pp_stonet.runtime.rows import count_rows, take
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import FittedModel

BIAS = "(bias)"


def edge_table(fitted: FittedModel, start: int, c: float | None, minimal: bool) -> pd.DataFrame:
    """The weights that are not zero, after the threshold and the reduction that were asked for."""
    layers, block = sparse_layers(fitted, start), fitted.program.blocks[0]
    facts = {}
    if c is not None:
        rate = _rate(fitted, start, layers)
        facts = {"r_n": rate, "threshold": c * math.sqrt(rate)}
        layers = structure.thresholded(layers, facts["threshold"])
        if not any(weight.any() for weight, _ in layers):
            warnings.warn(
                f"The threshold c sqrt(r_n) = {facts['threshold']:.3g} removes every weight, as "
                f"r_n = {rate:.3g} divides by the latent variances. Use a smaller c.",
                stacklevel=3,
            )
    if minimal:
        if block.activation != "tanh":
            raise ValueError(
                f"The minimal form is known for tanh units, and these are {block.activation!r}. "
                "Fit with activation='tanh'."
            )
        layers = structure.minimal(layers)

    edges = []
    for depth, (weight, bias) in enumerate(layers):
        sources = [*source_names(fitted.description, block, depth + 1), BIAS]
        units = unit_names(fitted.description, block, depth + 1)
        if depth < block.depth:  # the bias of a unit that feeds nothing is no edge
            bias = bias * layers[depth + 1][0][: len(bias)].any(axis=1)
        by_unit = np.vstack([weight, bias]).T
        edges += [
            (depth + 1, sources[i], units[j], by_unit[j, i])
            for j, i in zip(*np.nonzero(by_unit), strict=True)
        ]
    table = pd.DataFrame(edges, columns=["layer", "source", "unit", "weight"])
    table.attrs.update(facts)
    return table


def unit_names(description: Description, block: Layout, layer: int) -> list[str]:
    if layer <= block.depth:
        return [f"h{layer}[{j}]" for j in range(block.hidden[layer - 1])]
    if description.target.parts:
        return list(description.target.labels)
    target, classes = description.target.name, description.target.classes or ()
    labels = classes if len(classes) == block.outputs else range(block.outputs)
    return [target] if block.outputs == 1 else [f"{target}[{label}]" for label in labels]


def source_names(description: Description, block: Layout, layer: int) -> list[str]:
    """A name for each row of a layer's weights."""
    if layer == 1:
        return description.column_names(block)
    skip = len(block.into(layer)) > 1
    return unit_names(description, block, layer - 1) + description.column_names(block) * skip


def _rate(fitted: FittedModel, start: int, layers: list[Weights]) -> float:
    """r_n at the trainer's variances, or else the model's and the training error."""
    program, rows, values = fitted.program, fitted.rows, take(fitted.estimates, start)
    kind = require_regression(
        program, rows, "Theorem 1's threshold", "edges() without c, or family='gaussian'"
    )
    block = program.blocks[0]
    noises = np.exp(values[block.noise_site]) if block.learns_noise else block.noise
    known = list(fitted.record.variances or [noise**2 for noise in noises])
    if not all(known):
        raise ValueError(
            "Theorem 1's rate divides by the latent variances. Fit with noise above 0."
        )
    run = network_at(program, values, rows, count_rows(rows)).layers
    if kind == "linear" and len(known) == block.depth:
        output = run[-1].value
        known.append(float(np.mean((rows[program.target].reshape(output.shape) - output) ** 2)))
    return structure.error_rate(layers, np.asarray(run[0].design), known, kind == "logistic")
