import jax
import numpy as np
from scipy import stats

from pp_stonet.model.cutpoints import Cumulative, SharedLogNormal


def test_the_gaps_logarithms_are_equicorrelated_normals():
    ours, covariance = SharedLogNormal(-1.0, 2.0, 1.5, 4), 4 + 2.25 * np.eye(4)
    logs = np.log(jax.jit(lambda key: ours.sample(key, (4000,)))(jax.random.key(0)))
    np.testing.assert_allclose(np.cov(logs.T), covariance, atol=0.5)
    expected = stats.multivariate_normal(-np.ones(4), covariance).logpdf(logs) - logs.sum(axis=1)
    np.testing.assert_allclose(jax.jit(ours.log_prob)(np.exp(logs)), expected, atol=1e-4)


def test_each_class_has_the_logistic_mass_between_its_cutpoints():
    cutpoints, predictor = np.array([-2.0, 0.0, 0.001]), np.array([1.0, -9.0, 0.5, 3.0])
    found = jax.jit(lambda *x: Cumulative(*x).log_prob(np.arange(4)))(
        predictor, cutpoints, np.diff(cutpoints)
    )
    below = stats.logistic.cdf(cutpoints - predictor[:, None])
    np.testing.assert_allclose(found, np.log(np.diag(np.diff(below, 1, 1, 0, 1))), atol=1e-5)
