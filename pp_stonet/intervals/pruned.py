"""The narrower network that computes a sparse estimate, without its pruned inputs and units."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.intervals.neurons import Neuron
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.block import Layer, StoNet
from pp_stonet.model.compiled import compiled
from pp_stonet.model.evaluate import Draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program, Rows, Values

Kept = list[np.ndarray]  # positions among the columns, and then in each hidden layer


def kept_positions(block: Layout, estimates: Draws) -> list[Kept]:
    """For each estimate, the columns and units that reach its output.

    A few that do not are added, so that all estimates have one shape and share compiled code.
    """
    starts = len(estimates[block.bias(1)])
    live = [np.zeros((starts, size), bool) for size in (len(block.owner), *block.hidden)]
    live.append(np.ones((starts, block.outputs), bool))
    for layer in range(block.depth + 1, 0, -1):
        for path in block.into(layer):
            edges = (np.asarray(estimates[path.weight]) != 0) & live[layer][:, None, :]
            live[0 if path.from_inputs else layer - 1] |= edges.any(axis=2)
    # Units of the mixed activation alternate in kind, and so must those that are kept.
    kinds = [1] + [2 if block.activation == "mixed" else 1] * block.depth
    return [list(own) for own in zip(*map(_live_first, live, kinds), strict=True)]


def _live_first(live: np.ndarray, kinds: int) -> np.ndarray:
    order = np.empty(live.shape, int)
    size = 1
    for kind in range(kinds):
        own = live[:, kind::kinds]
        order[:, kind::kinds] = kind + kinds * np.argsort(~own, axis=1, kind="stable")
        size = max(size, kinds * own.sum(axis=1).max())
    return order[:, :size]


def kept_neurons(
    block: Layout, neurons: Sequence[Sequence[Neuron]], kept: Kept
) -> list[list[Neuron]]:
    """The neurons of the narrower network, with their regressors numbered afresh."""
    widths, found = (len(block.owner), *block.hidden), []
    for depth, units in enumerate([*kept[1:], np.arange(block.outputs)]):
        sources = kept[depth]
        if len(block.into(depth + 1)) > 1:
            sources = np.concatenate([sources, widths[depth] + kept[0]])
        position = dict(zip(sources.tolist(), range(len(sources)), strict=True))
        found.append([_renumbered(neurons[depth][unit], position) for unit in units])
    return found


def _renumbered(neuron: Neuron, position: dict[int, int]) -> Neuron:
    if not position.keys() >= set(neuron.support.tolist()):  # it only fills up the shape
        return Neuron(np.zeros(0, int), np.zeros((1, 1)))
    support = np.array([position[source] for source in neuron.support.tolist()], int)
    order = np.append(np.argsort(support), len(support))
    return Neuron(np.sort(support), neuron.covariance[np.ix_(order, order)])


@compiled(static=1)
def kept_network(
    program: Program, values: Values, row: Rows, kept: Kept
) -> tuple[Values, tuple[Array, ...]]:
    """The narrower network's weights and biases, as the model's own block gives them."""
    net = program.run(values, row).passes[program.blocks[0].name].net
    block = net.layout
    units = [*kept, jnp.arange(block.outputs)]
    weights = {
        path.weight: net.weights[path.weight][units[0 if path.from_inputs else layer - 1]][
            :, units[layer]
        ]
        for layer in range(1, block.depth + 2)
        for path in block.into(layer)
    }
    return weights, tuple(bias[own] for bias, own in zip(net.biases, units[1:], strict=True))


@compiled(static=1)
def kept_layers(
    program: Program,
    values: Values,
    rows: Rows,
    columns: Array,
    network: tuple[Values, tuple[Array, ...]],
) -> tuple[tuple[Layer, ...], list[Array]]:
    """Its layers at some rows, and the activation's slopes. The compiler drops the wide pass."""
    block, (weights, biases) = program.blocks[0], network
    inputs = program.run(values, rows).passes[block.name].inputs[:, columns]
    hidden = tuple(len(bias) for bias in biases[:-1])
    narrow = replace(block, owner=tuple(range(len(columns))), hidden=hidden)
    layers = StoNet(narrow, weights, biases).forward(inputs).layers
    activation = ACTIVATIONS[block.activation]
    return layers, [
        jax.jvp(activation, (x.value,), (jnp.ones_like(x.value),))[1] for x in layers[:-1]
    ]
