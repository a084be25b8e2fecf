"""The part of a sparse estimate that acts on its output, and how far the starts agree on it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pp_stonet.explain.blocks import block_inputs, block_output, in_importance_units, sparse_layers
from pp_stonet.explain.structure import Weights, pruned
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.layout import Layout
from pp_stonet.runtime.rows import count_rows, evenly, take
from pp_stonet.spec.fitted_model import FittedModel

_MOST_ROWS = 2048


@dataclass(frozen=True)
class Network:
    """A block's layers, in which every weight left lies on a path from an input to an output."""

    block: Layout
    layers: list[Weights]

    @property
    def size(self) -> int:
        return sum(int(np.count_nonzero(weight)) for weight, _ in self.layers)

    def owners(self, layer: int) -> np.ndarray:
        """For each row of a layer's weights, its input's position, or -1 for a hidden unit."""
        paths = self.block.into(layer)
        return np.concatenate([p.owner if p.from_inputs else [-1] * len(p.owner) for p in paths])

    @property
    def inputs(self) -> set[int]:
        """The positions of the inputs that have a weight."""
        used = (self.owners(i)[w.any(axis=1)] for i, (w, _) in enumerate(self.layers, 1))
        return {int(position) for layer in used for position in layer} - {-1}

    def wiring(self) -> Hashable:
        """Which inputs feed which units, whatever the order of the units."""
        below: list[str] = []
        for layer, (weight, _) in enumerate(self.layers, 1):
            sources = [below[i] if at < 0 else str(at) for i, at in enumerate(self.owners(layer))]
            fed = [sorted(sources[i] for i in np.flatnonzero(column)) for column in weight.T]
            below = [str(hash((self.activation(layer, j), *own))) for j, own in enumerate(fed)]
        return tuple(below)

    def activation(self, layer: int, unit: int) -> str:
        if layer > self.block.depth:
            return "identity"
        name = self.block.activation
        return ("tanh", "silu")[unit % 2] if name == "mixed" else name


class Agreement(NamedTuple):
    """How one start's network compares with all of them. The counts include itself."""

    starts: int
    same_inputs: int
    same_wiring: int
    # The largest root mean square gap to another start's output, over the training rows, in the
    # units of the importances; and the standard deviation of this start's output.
    gap: float
    spread: float

    def __str__(self) -> str:
        if self.starts == 1:
            return "There is one start, so nothing shows whether another would find this network."
        return (
            f"Its inputs are those of {self.same_inputs} of the {self.starts} starts, itself "
            f"included, and its wiring that of {self.same_wiring}. "
            "The farthest start's output differs by "
            f"{self.gap:.2g} (root mean square), where the output's standard deviation is "
            f"{self.spread:.3g}."
        )


def sparse_network(fitted: FittedModel, start: int) -> Network:
    """One start's network."""
    layers, block = sparse_layers(fitted, start), fitted.program.blocks[0]
    return Network(block, pruned(layers, ACTIVATIONS[block.activation]))


def agreement(fitted: FittedModel, start: int) -> Agreement:
    own = sparse_network(fitted, start)
    networks = [sparse_network(fitted, i) for i in range(count_rows(fitted.estimates))]
    output = block_output(fitted, own.block, fitted.estimates, probe(fitted, own.block))
    output = in_importance_units(fitted, output)
    return Agreement(
        starts=len(networks),
        same_inputs=sum(network.inputs == own.inputs for network in networks),
        same_wiring=sum(network.wiring() == own.wiring() for network in networks),
        gap=float(np.sqrt(((output - output[start]) ** 2).mean(axis=(1, 2)).max())),
        spread=float(np.sqrt(output[start].var(axis=0).mean())),
    )


def probe(fitted: FittedModel, block: Layout) -> np.ndarray:
    """The block's columns at the training rows on which networks are compared."""
    rows = take(fitted.rows, evenly(count_rows(fitted.rows), _MOST_ROWS))
    return block_inputs(fitted, block, rows)
