import jax
import numpy as np
import pytest
from scipy import stats

from pp_stonet.model.negative_binomial import NegativeBinomial


@pytest.mark.parametrize("mean", [0.01, 3.0, 400.0, 5e4])
@pytest.mark.parametrize("size", [0.05, 2.0, 2000.0, 1e8])
def test_the_density_and_its_slope_keep_their_digits(mean, size):
    truth = stats.nbinom(size, size / (size + mean))
    y = np.append(truth.ppf([1e-6, 0.1, 0.5, 0.9, 1 - 1e-6]), [0, 1])

    def density(log_mean, y):
        return NegativeBinomial(mean * jax.numpy.exp(log_mean), size).log_prob(y)

    found, slope = jax.vmap(jax.value_and_grad(density), (None, 0))(0.0, y)
    np.testing.assert_allclose(found, truth.logpmf(y), rtol=2e-5, atol=3e-4)
    np.testing.assert_allclose(slope, size * (y - mean) / (size + mean), rtol=1e-3, atol=0.01)
