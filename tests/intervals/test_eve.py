import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import pp_stonet as ps
from pp_stonet.intervals.eve import _log_odds, propagate
from pp_stonet.intervals.neurons import Neuron, invert_gram
from pp_stonet.model.block import Layer

Z = norm.ppf(0.975)


def test_with_no_hidden_layer_it_is_ordinary_least_squares(linear):
    fit, table, new = linear

    def design(rows):
        return np.column_stack([np.ones(len(rows)), rows[["a", "b", "c"]], rows["colour"] == "red"])

    D, D_new = design(table), design(new)
    coefficients, squares, *_ = np.linalg.lstsq(D, table["price"])
    variance = (
        squares / (len(D) - 5) * np.einsum("ij,jk,ik->i", D_new, np.linalg.inv(D.T @ D), D_new)
    )

    with pytest.warns(UserWarning, match="under-covers"):
        mean = fit.predict(new, 0.95, of="mean", method="eve")
    np.testing.assert_allclose(mean["mean"], D_new @ coefficients, atol=0.1)
    np.testing.assert_allclose(mean["upper"] - mean["mean"], Z * np.sqrt(variance), rtol=1e-3)
    found = fit.predict(new, 0.95, method="eve")
    half = Z * np.sqrt(variance + squares / len(D))
    np.testing.assert_allclose(found["mean"] - found["lower"], half, rtol=1e-3)


def test_for_two_classes_it_is_the_transformed_wald_interval():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = np.where(rng.random(200) < expit(X[:, 0] - 0.5), "yes", "no")
    trainer = ps.trainers.IRO(iterations=10)
    fit = ps.fit(X, y, hidden=(), trainer=trainer, penalty=0.0, chains=1, draws=0, progress=False)
    logit = LogisticRegression(C=np.inf, tol=1e-10).fit(X, y).decision_function(X)
    D = np.column_stack([X, np.ones(200)])
    covariance = np.linalg.inv((D.T * expit(logit) * expit(-logit)) @ D)
    half = Z * np.sqrt(np.einsum("ij,jk,ik->i", D, covariance, D))
    with pytest.warns(UserWarning, match="under-covers"):
        found = fit.predict(X, 0.95, method="eve")
    np.testing.assert_allclose(found["upper[yes]"], expit(logit + half), atol=1e-3)
    np.testing.assert_allclose(found["upper[no]"], expit(half - logit), atol=1e-3)
    assert list(found["label"]) == list(np.where(logit > 0, "yes", "no"))


def test_the_recursion_is_the_variance_under_independent_neurons():
    """With the identity activation (A12) is exact, so drawing each neuron's weights checks it."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1, 3))
    draws, layers, neurons = np.repeat(x, 400_000, axis=0), [], []
    source = x
    for depth, units in enumerate((4, 3, 2)):
        if depth == 2:  # a skip path
            source = np.hstack([source, x])
            draws = np.hstack([draws, np.repeat(x, len(draws), axis=0)])
        weight = rng.normal(size=(source.shape[1], units)) * (
            rng.random((source.shape[1], units)) < 0.7
        )
        bias, by_unit, outputs = rng.normal(size=units), [], []
        for j in range(units):
            support = np.flatnonzero(weight[:, j])
            root = 0.3 * rng.normal(size=(len(support) + 1,) * 2)
            by_unit.append(Neuron(support, root @ root.T))
            drawn = (
                np.append(weight[support, j], bias[j])
                + rng.normal(size=(len(draws), len(root))) @ root.T
            )
            outputs.append((draws[:, support] * drawn[:, :-1]).sum(axis=1) + drawn[:, -1])
        layers.append(Layer(source, weight, bias, source @ weight + bias))
        neurons.append(by_unit)
        source, draws = layers[-1].value, np.column_stack(outputs)
    found = propagate(layers, [np.ones((1, 4)), np.ones((1, 3))], neurons)[0]
    np.testing.assert_allclose(found, np.cov(draws.T), atol=0.02 * np.trace(found) / 2)


def test_slopes_scale_the_variance_that_a_layer_passes_on():
    layers = [
        Layer(np.array([[2.0]]), np.array([[1.0]]), np.zeros(1), None),
        Layer(np.array([[0.5]]), np.array([[3.0]]), np.zeros(1), None),
    ]
    neurons = [[Neuron(np.array([0]), np.diag([v, 0.0]))] for v in (0.1, 0.2)]
    passed = 0.25**2 * 2.0**2 * 0.1
    expected = 0.2 * passed + 0.5**2 * 0.2 + 3.0**2 * passed
    assert propagate(layers, [np.array([[0.25]])], neurons).item() == pytest.approx(expected)


def test_a_singular_design_gets_the_variance_of_its_identified_part():
    D = np.random.default_rng(0).normal(size=(50, 2))
    copied = D[:, [0, 1, 1]]
    inverse, rank = invert_gram(copied.T @ copied, 50)
    assert rank == 2
    np.testing.assert_allclose(
        copied @ inverse @ copied.T, D @ np.linalg.inv(D.T @ D) @ D.T, atol=1e-10
    )


def test_each_classs_log_odds_has_the_delta_methods_variance():
    rng = np.random.default_rng(0)
    logits, root = rng.normal(size=(1, 3)), 0.01 * rng.normal(size=(3, 3))
    p = softmax(logits + rng.normal(size=(100_000, 3)) @ root.T, axis=1)
    centre, variance = _log_odds(logits, (root @ root.T)[None])
    np.testing.assert_allclose(expit(centre), softmax(logits, axis=1))
    np.testing.assert_allclose(variance[0], np.log(p / (1 - p)).var(axis=0), rtol=0.03)
