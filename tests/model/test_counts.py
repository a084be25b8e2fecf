import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from pp_stonet.model.counts import Binomial, NegativeBinomial, Poisson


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


QUANTILES = [1e-6, 0.1, 0.5, 0.9, 1 - 1e-6]


@pytest.mark.parametrize("mean", [2.0**-7, 3.0, 400.0, 5e6])
def test_poissons_keep_their_digits(mean):
    y = np.append(stats.poisson.ppf(QUANTILES, mean), [0, 1])
    found = Poisson(mean).log_prob(y)
    np.testing.assert_allclose(found, stats.poisson.logpmf(y, mean), rtol=2e-5, atol=3e-4)


def test_binomial_draws_have_their_moments_up_to_the_limit():
    trials = np.array([0, 7, 10**7, 10**7, 10**7, 10**7])
    logits = np.array([0.3, 1.0, -1.0, -15.0, 12.5, -9.0])
    keys = jax.random.split(jax.random.key(0), 10_000)
    draws = np.asarray(jax.jit(jax.vmap(Binomial(logits, trials).sample))(keys))
    truth = stats.binom(trials[1:], expit(logits[1:]))
    z = (draws[:, 1:] - truth.mean()) / truth.std()
    assert not draws[:, 0].any()
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.04)
    np.testing.assert_allclose(z.std(axis=0), 1, atol=0.03)


def test_binomials_are_drawn_in_64_bit_mode_from_32_bit_trials():
    with jax.enable_x64():
        fn = Binomial(np.array([40.0, -40.0]), np.array([9, 10**7], np.int32))
        assert jax.jit(fn.sample)(jax.random.key(0)).tolist() == [9, 0]


@pytest.mark.parametrize("trials", [0, 1, 7, 30_000, 900_000])
@pytest.mark.parametrize("logit", [-200.0, -7.0, 0.25, 12.0])
def test_binomials_and_their_slopes_keep_their_digits(trials, logit):
    truth = stats.binom(trials, expit(logit))
    y = np.append(truth.ppf(QUANTILES), [0, trials]).astype(np.int32)

    def density(logit, y):
        return Binomial(logit, trials).log_prob(y)

    found, slope = jax.vmap(jax.value_and_grad(density), (None, 0))(logit, y)
    np.testing.assert_allclose(found, truth.logpmf(y), rtol=2e-5, atol=2e-3)
    np.testing.assert_allclose(slope, y - trials * expit(logit), rtol=1e-3, atol=0.05)
