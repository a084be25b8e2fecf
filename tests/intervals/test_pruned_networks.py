import jax
import numpy as np
import pytest

from pp_stonet.intervals.eve import Eve
from pp_stonet.intervals.output_neuron import network_at
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.runtime.loops import stack
from pp_stonet.terms.context import Network
from pp_stonet.train.base import random_start
from tests.unfitted import one_net


def dense(layers, slopes, neurons):
    """Equation (A12) with a full covariance matrix for every row, over every unit."""
    sigma = np.zeros((200, 0, 0))
    for layer, slope, units in zip(layers, [np.zeros((200, 0)), *slopes], neurons, strict=True):
        x = np.column_stack([layer.design, np.ones(200)])
        S = np.zeros((200, x.shape[1], x.shape[1]))
        S[:, : slope.shape[1], : slope.shape[1]] = slope[:, :, None] * sigma * slope[:, None, :]
        sigma = layer.weight.T @ S[:, :-1, :-1] @ layer.weight
        for j, (support, covariance) in enumerate(units):
            V = np.zeros(S.shape[1:])
            V[np.ix_([*support, -1], [*support, -1])] = covariance
            sigma[:, j, j] += (S * V).sum(axis=(1, 2)) + ((x @ V) * x).sum(axis=1)
    return sigma


@pytest.mark.parametrize(("activation", "skip"), [("mixed", True), ("tanh", False)])
def test_leaving_out_pruned_units_gives_the_dense_recursions_intervals(activation, skip):
    rng = np.random.default_rng(0)
    rows = {"X": rng.normal(size=(200, 30)).astype("f4"), "y": rng.normal(size=200).astype("f4")}
    network = Network((21, 12), activation, "laplace", skip, noise=0.0)
    program = one_net("gaussian", map(str, range(30)), network).program(rows)
    block, starts = program.blocks[0], [random_start(program, rng) for _ in range(3)]
    for values in starts:
        for path in block.paths:
            shape = values[path.weight].shape
            mask = (rng.random((shape[0], 1)) < 0.3) & (rng.random(shape) < 0.7)
            values[path.weight] = (mask * rng.normal(size=shape)).astype("f4")
    eve = Eve(program, stack(starts), rows, optimism=1, reselect=False, seed=0)

    upper = []
    for values, regressions in zip(starts, eve.regressions, strict=True):
        wide = network_at(program, values, rows, 200).layers
        slope = jax.grad(lambda x: ACTIVATIONS[activation](x).sum())
        slopes = [np.asarray(slope(layer.value)) for layer in wide[:-1]]
        variance = dense(wide, slopes, regressions.neurons)[:, 0, 0]
        upper.append(wide[-1].value[:, 0] + 1.6448536 * np.sqrt(variance))
    found = eve.interval(rows, 0.9, "mean")
    np.testing.assert_allclose(found.upper, np.mean(upper, axis=0), atol=1e-4)
