"""The baselines of Tables 2 and 3."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from analyses.papers import calibrators


def test_scalings_undo_a_known_distortion():
    rng = np.random.default_rng(0)
    true = rng.normal(0, 2, (5000, 3))
    codes = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
    assert calibrators.temperature(3 * true, codes) == pytest.approx(3, rel=0.06)
    bent = true * [1, 2, 3] + [0, 4, -2]
    found = calibrators.vector_scaling(bent, codes)(bent)
    assert np.abs(found - softmax(true, axis=1)).mean() < 0.015
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(bent, codes).predict_proba(bent)
    np.testing.assert_allclose(calibrators.matrix_scaling(bent, codes)(bent), expected, atol=2e-3)


def test_split_conformal_takes_the_finite_sample_rank():
    for rows, half in ((19, 18), (20, 19), (8, np.inf)):
        y = np.arange(1.0, rows + 1)
        assert calibrators.split_conformal(0 * y, y, np.zeros(1), 0.9)["upper"][0] == half
