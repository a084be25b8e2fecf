"""Accumulated local effects of functions whose effects are known."""

import numpy as np
import pytest

from pp_stonet.explain.accumulated_local_effects import (
    accumulated,
    interaction_strength,
    level_axis,
    number_axis,
    observed,
)


def as_predict(fn, draws=1):
    return lambda X, rows: np.broadcast_to(fn(*X.T)[None, :, None], (draws, len(X), 1))


def numbers(X, *columns, points=20):
    return [
        number_axis(X, column, np.ones(len(X), bool), points, np.ones(len(X))) for column in columns
    ]


def correlated(rows, rho):
    return np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], rows)


def test_an_effect_follows_the_rows_where_inputs_are_correlated():
    # The slope of a b in a is b, whose mean given a is 0.9 a. Partial dependence would be flat.
    X = correlated(20_000, 0.9)
    axes = numbers(X, 0, points=200)
    effect = accumulated(as_predict(np.multiply), X, axes, len(X) * 2, False)[0, :, 0]
    a = axes[0].points[:, 0]
    assert effect[2:-2] == pytest.approx(0.45 * (a[2:-2] ** 2 - 1), abs=0.03)


def test_no_row_is_moved_to_where_there_are_none():
    X = correlated(2000, 0.99)
    predict = as_predict(lambda a, b: a + 100 * (np.abs(a - b) > 2))
    axes = numbers(X, 0, points=50)
    effect = accumulated(predict, X, axes, 4000, False)[0, :, 0]
    assert effect == pytest.approx(axes[0].points[:, 0] - X[:, 0].mean())
    seen = observed(numbers(X, 0, 1))
    assert seen.diagonal().all()
    assert not seen[0, -1]


def test_a_pairs_effect_leaves_out_the_inputs_own_effects():
    X = np.random.default_rng(0).uniform(0, 2, (3000, 2))
    axes = numbers(X, 0, 1, points=10)
    predict = as_predict(lambda a, b: 3 * a * b + np.exp(a) - b**3)
    effect = accumulated(predict, X, axes, 4000, False)[0, ..., 0]
    a, b = (axis.points[:, 0] for axis in axes)
    assert effect == pytest.approx(3 * np.outer(a - 1, b - 1), abs=0.12)


def test_cells_without_rows_make_up_no_interaction():
    X = correlated(200, 0.9)
    additive = as_predict(lambda a, b: np.exp(a) - b**3)
    assert accumulated(additive, X, numbers(X, 0, 1), 4000, False) == pytest.approx(0, abs=1e-9)


def test_levels_are_compared_with_the_most_alike():
    rng = np.random.default_rng(0)
    code = rng.integers(4, size=400)
    X = np.column_stack([np.eye(4)[code], np.array([0, 9, 3, 6])[code] + rng.normal(size=400)])
    axis = level_axis(X, np.arange(4), np.ones(400))
    order = axis.points.argmax(axis=1)
    assert order.tolist() in ([0, 2, 3, 1], [1, 3, 2, 0])
    worth = np.array([1.0, 5, -2, 0])
    predict = as_predict(lambda *x: worth @ x[:4] + x[4] ** 2)
    effect = accumulated(predict, X, [axis], 4000, False)[0, :, 0]
    assert effect == pytest.approx(worth[order] - worth[code].mean())


def test_the_error_of_using_few_rows_is_in_the_draws():
    X = correlated(20_000, 0.0)
    axes = numbers(X, 0, points=11)
    effect = accumulated(as_predict(np.multiply, 2000), X, axes, 500, True)[..., 0]
    # Each of ten steps averages its width times b over 50 rows.
    expected = np.sqrt((axes[0].widths ** 2).sum() / 50)
    assert (effect[:, -1] - effect[:, 0]).std() == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(("most", "error"), [(10**6, 1e-9), (2000, 0.1)])
def test_weights_act_as_repeated_rows(most, error):
    X = correlated(3000, 0.5)
    weights = np.where(X[:, 1] > 1, 20, 1)
    whole, predict = X.repeat(weights, axis=0), as_predict(lambda a, b: np.sin(a) * b)
    axes = [number_axis(X, k, np.ones(3000, bool), 6, weights * 1.0) for k in (0, 1)]
    for count in (1, 2):
        expected = accumulated(predict, whole, numbers(whole, 0, 1, points=6)[:count], 10**6, False)
        found = accumulated(predict, X, axes[:count], most, False)
        np.testing.assert_allclose(found[:, 1:-1], expected[:, 1:-1], atol=error)


def test_strength_is_the_spread_of_the_interaction():
    X = np.random.default_rng(0).normal(0, [1, 2, 1], (4000, 3))
    predict = as_predict(lambda a, b, c: 1.5 * a * b + c**2)
    assert interaction_strength(
        predict, X, numbers(X, 0, 1, points=8), 256, False
    ) == pytest.approx(3, 0.05)
    assert interaction_strength(predict, X, numbers(X, 0, 2, points=8), 256, False) < 1e-9
