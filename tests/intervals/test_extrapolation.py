import numpy as np
import pytest

from pp_stonet.intervals.extrapolation import TrainingRange
from pp_stonet.model import evaluate
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import take


def test_a_row_that_breaks_a_relation_between_inputs_is_far():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1)) + 0.05 * rng.normal(size=(1500, 2))
    region = TrainingRange(X[:500], np.arange(2), np.ones(2, bool), np.ones(2))
    new = np.vstack([[1.5, -1.5], [1.5, 0.0], [9.0, 9.0], X[500:]])
    unknown = np.zeros(new.shape, bool)
    unknown[1, 1] = True
    size, _, far, column = region.extrapolation(new, unknown)
    assert list(np.flatnonzero(far)) == [0, 2]
    assert column[0] == -1
    assert column[2] >= 0
    assert size[0] > 1.5
    assert size[1] == 1
    assert np.mean(size[3:] == 0) > 0.97


def test_within_a_draw_the_term_is_a_function_of_the_row(linear):
    """Equal rows get equal values, of the stated size; unrelated directions are independent."""
    X = np.array([[30.0, 0], [30, 0], [31, 0], [0, 30], [0.1, 0.2]])
    sizes, fitted = np.array([2.0, 2, 2, 3, 0], np.float32), model_of(linear[0])
    X = np.pad(X, ((0, 0), (0, fitted.rows["X"].shape[1] - 2))).astype(np.float32)
    draws = take(fitted.draws, np.zeros(4000, int))
    rows = {"X": X, "extrapolation": sizes}
    values = evaluate.evaluate(evaluate.mean, fitted.program, draws, rows).astype(float)
    np.testing.assert_array_equal(values[:, 0], values[:, 1])
    np.testing.assert_allclose(values.std(axis=0), sizes, rtol=0.05, atol=1e-9)
    np.testing.assert_allclose(np.corrcoef(values[:, :4].T)[0], [1, 1, 1, 0], atol=0.05)


def test_equal_rows_of_an_unseen_level_get_equal_means_in_each_draw(linear):
    new = linear[2].iloc[[0, 0]].assign(colour="green")
    with pytest.warns(UserWarning, match="not seen in training"):
        draws = linear[0].predict_draws(new, of="mean").values
    np.testing.assert_array_equal(draws[..., 0], draws[..., 1])
    assert draws.std() > 5  # colour's importance is 7.5, and the line's own error about 2
