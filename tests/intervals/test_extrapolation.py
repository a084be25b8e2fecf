import numpy as np

from pp_stonet.intervals.extrapolation import TrainingRange


def test_a_row_that_breaks_a_relation_between_inputs_is_far():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1)) + 0.05 * rng.normal(size=(1500, 2))
    region = TrainingRange(X[:500], np.arange(2), np.ones(2, bool), np.ones(2))
    new = np.vstack([[1.5, -1.5], [1.5, 0.0], [9.0, 9.0], X[500:]])
    unknown = np.zeros(new.shape, bool)
    unknown[1, 1] = True
    size, far, column = region.extrapolation(new, unknown)
    assert list(np.flatnonzero(far)) == [0, 2]
    assert column[0] == -1
    assert column[2] >= 0
    assert size[0] > 1.5
    assert size[1] == 1
    assert np.mean(size[3:] == 0) > 0.97
