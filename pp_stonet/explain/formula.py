"""One sparse estimate as a formula in the user's units."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pp_stonet.encoding.cyclic import Cyclic
from pp_stonet.encoding.encodings import Date, Levels, Scaled
from pp_stonet.encoding.outputs import require_finite
from pp_stonet.explain.blocks import NotApplicable, block_inputs, block_output
from pp_stonet.explain.network import Agreement, Network, agreement, probe, sparse_network
from pp_stonet.explain.structure import Weights
from pp_stonet.io.cells import quoted
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.layout import Layout
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import FittedModel

MOST_WEIGHTS = 60
# The printed digits miss no training row's output by more than this share of the output's spread.
_TOLERANCE = 0.005
# An output that is all but constant is held to the tolerance of this spread, in the block's units.
_LEAST_SPREAD = 0.01


class Formula(str):
    """The text of a formula. At a prompt it also shows how far the starts agree on it."""

    agreement: Agreement
    _fitted: FittedModel
    _start: int

    def __repr__(self) -> str:
        return f"{self}\n\n{self.agreement}"

    def evaluate(self, new: Any, **given: Any) -> pd.Series | pd.DataFrame:
        """The left side at new rows, unrounded; with several outputs, a column for each."""
        fitted, block = self._fitted, self._fitted.program.blocks[0]
        rows, index = fitted.encode(new, **given)
        values = _outputs(fitted, self._start, block_inputs(fitted, block, rows))
        require_finite([values], index)
        table = pd.DataFrame(values, index=index, columns=fitted.description.left_sides(block)[0])
        return table.iloc[:, 0] if block.outputs == 1 else table


class Variables(NamedTuple):
    """One variable for each encoded column: `columns = (values - origin) @ slopes`."""

    names: list[str]
    origin: np.ndarray
    slopes: sparse.csr_array  # (variable, column)

    def values(self, X: np.ndarray) -> np.ndarray:
        # The only slopes off the diagonal are those of an indicator, whose own slope is 1.
        diagonal = self.slopes.diagonal()
        return self.origin + (X - X @ (self.slopes - sparse.diags_array(diagonal))) / diagonal


def variables(description: Description, block: Layout) -> Variables:
    count = len(block.owner)
    owner, origin = np.array(block.owner), np.zeros(count)
    slopes = sparse.eye_array(count, format="lil")
    names = [quoted(block.inputs[i]) for i in owner]
    for position, encoding in enumerate(description.encodings(block)):
        columns = np.flatnonzero(owner == position)
        name = names[columns[0]]
        if encoding is None:
            for k, column in enumerate(columns if len(columns) > 1 else ()):
                names[column] = f"{name}[{k}]"
            continue
        if encoding.missing:
            names[columns[-1]], origin[columns[-1]] = f"[{name} is missing]", encoding.missing
        if isinstance(encoding, Scaled):
            origin[columns[0]], slopes[columns[0], columns[0]] = encoding.centre, 1 / encoding.scale
            names[columns[0]] = f"days({name})" if isinstance(encoding, Date) else name
        elif isinstance(encoding, Cyclic):
            for column, part in zip(columns, ("sin", "cos"), strict=False):
                names[column] = f"{part}(2π {name} / {encoding.period:g})"
        elif isinstance(encoding, Levels):
            first = len(encoding.levels) - len(encoding.value_columns())
            for column, k in zip(columns, range(first, len(encoding.levels)), strict=False):
                names[column] = f"[{name} = {encoding.levels[k]!r}]"
                # A level's column is its indicator less its share, but 0 where the cell is missing.
                origin[column] = encoding.shares[k] * (1 - encoding.missing)
                if encoding.missing:
                    slopes[columns[-1], column] = encoding.shares[k]
    return Variables(names, origin, slopes.tocsr())


def formula(fitted: FittedModel, start: int = 0) -> Formula:
    """The formula of one start's sparse estimate, with as few digits as keep it true."""
    network = sparse_network(fitted, start)
    block = network.block
    if network.size > MOST_WEIGHTS:
        raise NotApplicable(
            f"This sparse estimate has {network.size:,} weights, and a formula is written for at "
            f"most {MOST_WEIGHTS}. List them with edges(), or fit a smaller network, with "
            "hidden=(4,) or a larger penalty."
        )
    terms, X = variables(fitted.description, block), probe(fitted, block)
    sides, centre, scale = fitted.description.left_sides(block)
    exact, values = _in_units(network, terms, centre, scale), terms.values(X)
    # The rewritten and rounded weights are checked against the program's own pass.
    truth = _outputs(fitted, start, X)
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
    lines = _lines(network, layers, terms.names, sides)
    lines += [
        f"where {text}"
        for text in fitted.description.conventions(fitted.rows, block, network.inputs)
    ]
    result = Formula("\n".join(lines))
    result.agreement, result._fitted, result._start = agreement(fitted, start), fitted, start
    return result


def _outputs(fitted: FittedModel, start: int, X: np.ndarray) -> np.ndarray:
    block = fitted.program.blocks[0]
    _, centre, scale = fitted.description.left_sides(block)
    output = block_output(fitted, block, fitted.estimates, X)[start]
    return centre + scale * output


def _in_units(network: Network, terms: Variables, centre: Any, scale: Any) -> list[Weights]:
    """The same function, from the user's variables to the target's units."""
    layers = []
    for layer, (weight, bias) in enumerate(network.layers, 1):
        units = int((network.owners(layer) < 0).sum())
        hidden, direct = weight[:units], weight[units : units + len(terms.names)]
        if len(direct):
            direct = terms.slopes @ direct
            bias = bias - terms.origin @ direct
        layers.append((np.vstack([hidden, direct]), bias))
    weight, bias = layers.pop()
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
