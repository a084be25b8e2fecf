"""The tests behind `select`, with known functions in place of the networks."""

import numpy as np
import pytest
from scipy import stats

from pp_stonet.selection.collinear import collinear_sets, merge
from pp_stonet.selection.conditional import conditional_tests
from pp_stonet.selection.significance import Clusters, ScoreTest
from pp_stonet.selection.span import Span


def weigh(X, y, learnt=None, clusters=None):
    """The evidence for each column. `learnt` maps inputs (..., row, column) to predictions."""

    def predict(columns, values):
        changed = np.repeat(X[None], len(values), axis=0)
        changed[:, :, columns] = values
        return (learnt(changed) if learnt else np.zeros(changed.shape[:2]))[..., None]

    rows, columns = X.shape
    groups = Clusters(np.arange(rows) if clusters is None else clusters)
    strength = np.full(columns, float(learnt is not None))
    rng = np.random.default_rng(0)
    return conditional_tests(X, y[:, None], np.arange(columns), groups, predict, strength, rng)


def assert_valid(p_values, level=0.1):
    """No more small p-values than uniform ones would give, within three standard errors."""
    p_values = np.ravel(p_values)
    assert (p_values < level).mean() < level + 3 * np.sqrt(level * (1 - level) / len(p_values))


def test_linear_test_is_nearly_the_t_test():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 5)) + rng.standard_normal((3000, 1))
    y = X @ [0.07, -0.05, 0.03, 0, 0] + rng.standard_normal(3000)
    design = np.column_stack([X, np.ones(3000)])
    slopes, squares = np.linalg.lstsq(design, y)[:2]
    t = slopes / np.sqrt(squares / (3000 - 6) * np.diag(np.linalg.inv(design.T @ design)))
    z = stats.norm.isf(weigh(X, y).p_linear / 2)
    np.testing.assert_allclose(z, np.abs(t[:5]), rtol=0.07, atol=0.05)


def test_a_curved_proxy_is_not_taken_for_the_cause():
    """x1 is a skewed function of x0 and x2, and the learner leans on it; y needs only those."""
    p_values = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((400, 3))
        signal = X[:, 0] ** 2 + X[:, 0] * X[:, 2]
        X[:, 1] = signal + rng.exponential(0.5, 400)
        p_values.append(weigh(X, signal + rng.standard_normal(400), lambda X: X[..., 1]).p_value[1])
    assert_valid(p_values)


def test_predictions_from_other_folds_do_not_inflate_the_tests():
    """An overfitted learner's predictions mirror the noise of the rows that it did not see."""
    found = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y, fold = rng.standard_normal((120, 25)), rng.standard_normal(120), np.arange(120) % 5
        slopes = np.array([np.linalg.lstsq(X[fold != k], y[fold != k])[0] for k in range(5)])[fold]
        found.append(weigh(X, y, lambda X, slopes=slopes: (X * slopes).sum(axis=-1)))
    assert_valid([evidence.p_linear for evidence in found])
    assert_valid([evidence.p_network for evidence in found])


def test_groups_of_rows_count_once_and_keep_their_power():
    rng = np.random.default_rng(0)
    group = np.arange(800) // 10
    X = rng.standard_normal((80, 20))[group] + 0.3 * rng.standard_normal((800, 20))
    y = rng.standard_normal(80)[group] + 0.3 * rng.standard_normal(800) + X[:, 0]
    assert (weigh(X, y).p_value[1:] < 0.1).mean() > 0.35
    p_values = weigh(X, y, clusters=group).p_value
    assert p_values[0] < 1e-3
    assert_valid(p_values[1:])


@pytest.mark.parametrize("size", [1, 5])
def test_a_rare_level_whose_rows_agree_by_chance_is_no_evidence(size):
    """Twelve cases of 400 all lack a class of one in ten, which has probability 0.28."""
    case = np.arange(400 * size) // size
    y, level = (case >= 360)[:, None] * 1.0, (case < 12)[:, None] * 1.0
    test = ScoreTest(y, Span(len(y)), Clusters(case))
    assert test.linear(level) > 0.15
    assert test.along(-level, 1.0) > 0.07


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 200)) + rng.standard_normal((150, 1))
    found = weigh(X, X[:, 0] + X[:, 1] + rng.standard_normal(150))
    assert not found.complete
    assert (stats.false_discovery_control(found.p_value)[:2] < 0.01).all()
    assert_valid(found.p_value[2:])


def test_a_response_without_noise_selects_no_rounding_error():
    X = np.random.default_rng(0).standard_normal((100, 6))
    p_values = weigh(X, X[:, 0] - X[:, 1]).p_value
    assert (p_values[:2] < 1e-6).all()
    assert (p_values[2:] == 1).all()


@pytest.mark.parametrize("columns", [12, 300])
def test_copies_and_sums_are_grouped_and_mere_correlation_is_not(columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, columns))
    X[:, 1] = -X[:, 0] + 0.03 * X[:, 1]
    X[:, 5] = X[:, 2] + X[:, 3] + 0.5 * X[:, 4]
    X[:, 7] = X[:, 6] + 0.3 * X[:, 7]
    group = merge(columns, collinear_sets(X, np.arange(columns), 0.99))
    assert group.tolist() == [0, 0, 1, 1, 1, 1, *range(2, columns - 4)]


def test_levels_are_grouped_only_with_what_determines_them():
    rng = np.random.default_rng(0)
    town, other = rng.integers(6, size=(2, 300))
    X = np.hstack([np.eye(6)[town], np.eye(6)[other], np.eye(3)[town // 2]])
    owner = np.repeat([0, 1, 2], [6, 6, 3])
    assert merge(3, collinear_sets(X, owner, 1.0)).tolist() == [0, 1, 0]
