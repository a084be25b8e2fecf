"""One sparse estimate as a formula in the user's units."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.results import frames
from pp_stonet.results.blocks import NotApplicable, block_inputs, block_output
from pp_stonet.results.codecs import TableCodec
from pp_stonet.results.contents import Contents
from pp_stonet.results.network import Agreement, Network, agreement, probe, sparse_network
from pp_stonet.results.terms import Variables, conventions, left_sides, variables
from pp_stonet.selection.structure import Weights

MOST_WEIGHTS = 60
# The printed digits miss no training row's output by more than this share of the output's spread.
_TOLERANCE = 0.005
# An output that is all but constant is held to the tolerance of this spread, in the block's units.
_LEAST_SPREAD = 0.01


class Formula(str):
    """The text of a formula. At a prompt it also shows how far the starts agree on it."""

    agreement: Agreement
    _contents: Contents
    _start: int

    def __repr__(self) -> str:
        return f"{self}\n\n{self.agreement}"

    def evaluate(self, new: Any, **given: Any) -> pd.Series | pd.DataFrame:
        """The left side at new rows, unrounded; with several outputs, a column for each."""
        contents, block = self._contents, self._contents.program.blocks[0]
        rows, index = contents.encode(new, **given)
        values = _outputs(contents, self._start, block_inputs(contents, block, rows))
        frames.require_finite([values], index)
        table = pd.DataFrame(values, index=index, columns=left_sides(contents, block))
        return table.iloc[:, 0] if block.outputs == 1 else table


def formula(contents: Contents, start: int = 0) -> Formula:
    """The formula of one start's sparse estimate, with as few digits as keep it true."""
    network = sparse_network(contents, start)
    block = network.block
    if network.size > MOST_WEIGHTS:
        raise NotApplicable(
            f"This sparse estimate has {network.size:,} weights, and a formula is written for at "
            f"most {MOST_WEIGHTS}. List them with edges(), or fit a smaller network, with "
            "hidden=(4,) or a larger penalty."
        )
    terms, X = variables(contents.codec, block), probe(contents, block)
    exact, values = _in_units(contents, network, terms), terms.values(X)
    # The model itself is the judge of the rewritten and rounded weights.
    truth, scale = _outputs(contents, start, X), _units(contents)[1]
    spread = np.clip(truth.std(axis=0), _LEAST_SPREAD * scale, scale)
    for digits in range(2, 17):
        layers, output = _rounded(network, exact, values, digits, spread)
        if (np.abs(output - truth) <= _TOLERANCE * spread).all():
            break
    else:
        raise NotApplicable(
            "No formula in the inputs' own units reproduces this estimate in double precision. "
            "List its weights with edges()."
        )
    lines = _lines(network, layers, terms.names, left_sides(contents, block))
    lines += [f"where {text}" for text in conventions(contents, network.inputs)]
    result = Formula("\n".join(lines))
    result.agreement, result._contents, result._start = agreement(contents, start), contents, start
    return result


def _outputs(contents: Contents, start: int, X: np.ndarray) -> np.ndarray:
    centre, scale = _units(contents)
    output = block_output(contents, contents.program.blocks[0], contents.estimates, X)[start]
    return centre + scale * output


def _units(contents: Contents) -> tuple[np.ndarray, np.ndarray]:
    """The centre and scale of the left side. Only a table's block gives the target itself."""
    target = contents.codec.target
    if not isinstance(contents.codec, TableCodec):
        return np.asarray(0.0), np.asarray(target.scale)
    level = contents.program.fixed["level"]
    if target.reads == "real":
        return np.asarray(target.centres + level), np.asarray(target.scales)
    return np.asarray(level + np.log(target.scale)), np.asarray(target.spread)


def _in_units(contents: Contents, network: Network, terms: Variables) -> list[Weights]:
    """The same function, from the user's variables to the target's units."""
    layers = []
    for layer, (weight, bias) in enumerate(network.layers, 1):
        units = int((network.owners(layer) < 0).sum())
        hidden, direct = weight[:units], weight[units : units + len(terms.names)]
        if len(direct):
            direct = terms.slopes @ direct
            bias = bias - terms.origin @ direct
        layers.append((np.vstack([hidden, direct]), bias))
    (centre, scale), (weight, bias) = _units(contents), layers.pop()
    return [*layers, (weight * scale, centre + bias * scale)]


def _rounded(
    network: Network, layers: list[Weights], values: np.ndarray, digits: int, spread: np.ndarray
) -> tuple[list[Weights], np.ndarray]:
    """The layers at so many digits, and their output at the variables' `values`."""
    activation = ACTIVATIONS[network.block.activation]
    rounded, below = [], values[:, :0]
    for layer, (weight, bias) in enumerate(layers, 1):
        design = np.hstack([below, values]) if len(weight) > below.shape[1] else below
        short = weight.copy()
        short[weight != 0] = [float(f"{w:.{digits}g}") for w in weight[weight != 0]]
        # The bias takes up the rounding at the mean, which matters for inputs far from zero.
        bias = bias + design.mean(axis=0) @ (weight - short)
        size = float(spread.min()) if layer == len(layers) else 1.0
        bias = np.array([round(float(b), digits - math.floor(math.log10(size))) for b in bias])
        rounded.append((short, bias))
        output = design @ short + bias
        if layer < len(layers):
            below = np.asarray(activation(output), float)
    return rounded, output


def _lines(
    network: Network, layers: list[Weights], names: list[str], sides: list[str]
) -> list[str]:
    """The equations. A unit that is used once is written in place, and the others get a name."""
    below: list[str] = []
    named = []
    for layer, (weight, bias) in enumerate(layers, 1):
        sources = [*below, *names]
        below = [_sum(sources, column, b) for column, b in zip(weight.T, bias, strict=True)]
        if layer == len(layers):
            break
        uses = np.count_nonzero(layers[layer][0], axis=1)
        for j, text in enumerate(below):
            below[j] = f"{network.activation(layer, j).replace('identity', '')}({text})"
            if uses[j] > 1:
                named.append(f"where h{layer}[{j}] = {below[j]}")
                below[j] = f"h{layer}[{j}]"
    return [f"{side} = {text}" for side, text in zip(sides, below, strict=True)] + named[::-1]


def _sum(sources: list[str], weights: np.ndarray, bias: float) -> str:
    terms = [(weights[i], f"·{sources[i]}") for i in np.flatnonzero(weights)]
    if bias or not terms:
        terms.append((bias, ""))
    text = " ".join(f"{'−' if w < 0 else '+'} {abs(float(w))!r}{source}" for w, source in terms)
    return text[2:] if text[0] == "+" else f"−{text[2:]}"
