import numpy as np
import pytest

from pp_stonet.explain.structure import error_rate, minimal, thresholded


def forward(layers, X):
    for weight, bias in layers[:-1]:
        X = np.tanh(X @ weight + bias)
    return X @ layers[-1][0] + layers[-1][1]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("deep", [False, True])
def test_the_minimal_form_is_the_same_function_with_only_the_real_units(seed, deep):
    rng = np.random.default_rng(seed)
    real, lone = rng.normal(size=(3, 3)), rng.normal(size=(2, 3))
    constant = [0, 0, 0.7]
    units = np.vstack([real, -real[0], real[1], -real[1], constant, lone[0], lone[1], -lone[1]])
    outgoing = rng.normal(size=(10, 2))
    outgoing[7], outgoing[9] = 0, outgoing[8]  # a dead unit, and two that cancel
    order = rng.permutation(10)
    layers = [(units[order, :2].T, units[order, 2]), (outgoing[order], rng.normal(size=2))]
    if deep:
        layers.append((rng.normal(size=(2, 1)), np.zeros(1)))

    reduced = minimal(layers)
    X = rng.normal(size=(50, 2))
    np.testing.assert_allclose(forward(reduced, X), forward(layers, X), atol=1e-12)
    assert reduced[0][0].any(axis=0).sum() == reduced[1][0].any(axis=1).sum() == 3


def test_the_rate_and_the_threshold_of_theorem_1():
    X = np.array([[1, 1, 9], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]] * 25) * np.sqrt(0.99 * 0.5)
    layers = [
        (np.array([[2, 0], [0.01, 1], [0, 0]]), np.ones(2)),
        (np.array([[1], [0.0]]), np.zeros(1)),
    ]
    first = 0.04 / 0.5**2 * 2 * 2 * np.log(3) / 100
    second = 0.25 / 0.04**2 * 1 * 1 * np.log(2) / 100
    assert error_rate(layers, X, [0.04, 0.25], False) == pytest.approx(first + second)
    assert thresholded(layers, 0.5)[0][0].tolist() == [[2, 0], [0, 1], [0, 0]]
