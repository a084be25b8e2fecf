import jax
import numpy as np
import pytest
from scipy import stats

from pp_stonet.model.shared_scales import SharedScales


def test_one_scale_is_log_normal():
    s = np.linspace(0.5, 2, 5)
    found = SharedScales(1).log_prob(s[:, None])
    np.testing.assert_allclose(found, stats.lognorm(0.25).logpdf(s), atol=1e-5)


def test_the_density_of_three_integrates_to_one_and_is_that_of_the_draws():
    """By importance sampling, from a law that knows nothing of the shares."""
    proposal = stats.multivariate_t(np.zeros(3), df=2, seed=0)
    logs = proposal.rvs(400_000)
    logs = logs[np.abs(logs).max(axis=1) < 30]
    density = SharedScales(3).log_prob(np.exp(logs)) + logs.sum(axis=1)
    weights = np.exp(density - proposal.logpdf(logs)) / 400_000
    assert weights.sum() == pytest.approx(1, abs=0.02)
    draws = np.log(SharedScales(3).sample(jax.random.key(0), (50_000,)))
    for event in (lambda x: x[:, 0] < -2, lambda x: x[:, 1] > 0.5, lambda x: x.min(axis=1) > -0.3):
        assert weights @ event(logs) == pytest.approx(event(draws).mean(), abs=0.01)
    assert np.log(np.exp(2 * draws).mean(axis=1)).std() / 2 == pytest.approx(0.25, rel=0.02)
