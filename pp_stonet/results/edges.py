"""One sparse estimate as a table of edges."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.intervals.neurons import in_double, layers_at
from pp_stonet.model.inspect import as_used
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program, Rows
from pp_stonet.model.regression import require_regression
from pp_stonet.model.rows import count_rows
from pp_stonet.results.codecs import Codec, TableCodec
from pp_stonet.selection import structure
from pp_stonet.selection.structure import Weights
from pp_stonet.train.layerwise import stacked

BIAS = "(bias)"


def edge_table(
    program: Program,
    codec: Codec,
    values: Mapping[str, Any],
    rows: Rows,
    variances: tuple[float, ...] | None,
    c: float | None,
    minimal: bool,
) -> pd.DataFrame:
    """The weights that are not zero, after the threshold and the reduction that were asked for."""
    if len(program.blocks) > 1:
        raise ValueError("This model has several blocks. Read to_arviz()['sparse_estimates'].")
    block = program.blocks[0]
    layers = weights_by_layer(block, as_used(program, block, values, rows))
    facts = {}
    if c is not None:
        rate = _rate(program, values, rows, layers, variances)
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
        sources = [*source_names(codec, block, depth + 1), BIAS]
        units = unit_names(codec, block, depth + 1)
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


def weights_by_layer(block: Layout, values: Mapping[str, Any]) -> list[Weights]:
    """A sparse estimate's weights and biases, as copies in double precision."""
    return [
        (np.array(stacked(block, i, values), float), np.array(values[block.bias(i)], float))
        for i in range(1, block.depth + 2)
    ]


def unit_names(codec: Codec, block: Layout, layer: int) -> list[str]:
    if layer <= block.depth:
        return [f"h{layer}[{j}]" for j in range(block.hidden[layer - 1])]
    if codec.target.parts:
        return list(codec.target.labels)
    target, classes = codec.target.name, codec.target.classes or ()
    labels = classes if len(classes) == block.outputs else range(block.outputs)
    return [target] if block.outputs == 1 else [f"{target}[{label}]" for label in labels]


def source_names(codec: Codec, block: Layout, layer: int) -> list[str]:
    """A name for each row of a layer's weights."""
    if layer == 1:
        return _column_names(codec, block)
    skip = len(block.into(layer)) > 1
    return unit_names(codec, block, layer - 1) + _column_names(codec, block) * skip


def _column_names(codec: Codec, block: Layout) -> list[str]:
    if isinstance(codec, TableCodec):
        return list(codec.inputs.columns)
    return [block.inputs[i] for i in block.owner]


def _rate(
    program: Program,
    values: Mapping[str, Any],
    rows: Rows,
    layers: list[Weights],
    variances: tuple[float, ...] | None,
) -> float:
    """r_n at the trainer's variances, or else the model's and the training error."""
    kind = require_regression(program, rows, "Theorem 1's threshold", "edges() without c")
    block = program.blocks[0]
    known = list(variances or [noise**2 for noise in block.noise])
    if not all(known):
        raise ValueError(
            "Theorem 1's rate divides by the latent variances. Fit with noise above 0."
        )
    run = in_double(layers_at(program, values, rows), count_rows(rows))
    if kind == "linear" and len(known) == block.depth:
        output = run[-1].value
        known.append(float(np.mean((rows[program.target].reshape(output.shape) - output) ** 2)))
    return structure.error_rate(layers, np.asarray(run[0].design), known, kind == "logistic")
