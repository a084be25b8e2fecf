import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT, UNBOUNDED, Censored
from pp_stonet.model.johnson_su import JohnsonSU

JOHNSON = stats.johnsonsu(0.0, 2.0, 1.0, 4.0)
PAIRS = {
    "normal": (lambda p: dist.Normal(1.0, p), stats.norm(1, 2)),
    "lognormal": (lambda p: dist.LogNormal(1.0, p), stats.lognorm(2, scale=np.e)),
    "johnson": (lambda p: JohnsonSU(1.0, p, 0.5, 0.0), JOHNSON),
    "student": (lambda p: dist.StudentT(3 * p, 1.0, 0.5), stats.t(6, 1, 0.5)),
    "weibull": (lambda p: dist.Weibull(3.0, p), stats.weibull_min(2, scale=3)),
    "gamma": (lambda p: dist.Gamma(p, 0.5), stats.gamma(2, scale=2)),
    "beta": (lambda p: dist.Beta(p, 30.0), stats.beta(2, 30)),
    "sharp beta": (lambda p: dist.Beta(200 * p, 300.0), stats.beta(400, 300)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_each_kind_of_row_has_scipys_likelihood_far_into_the_tails(name):
    make, truth = PAIRS[name]
    side = np.array([EXACT, LEFT, LEFT, RIGHT, RIGHT, INTERVAL, INTERVAL, INTERVAL])
    y = np.append(truth.ppf([0.3, 1e-9, 0.8, 0.2]), truth.isf([1e-12, 1 - 1e-8, 0.6, 1e-9]))
    upper = np.append(y[:5], truth.isf([1 - 1e-6, 0.1, 1e-10]))
    expected = np.log([1.0, 1e-9, 0.8, 0.8, 1e-12, 99e-8, 0.5, 9e-10])
    expected[0] = truth.logpdf(y[0])

    def log_prob(p):
        return Censored(make(jnp.full(8, p)), side, upper).log_prob(y)

    at = jax.jit(lambda p: jax.jvp(log_prob, (p,), (1.0,)))
    found, slope = at(2.0)
    np.testing.assert_allclose(found, expected, atol=2e-3, rtol=1e-4)
    np.testing.assert_allclose(slope, (at(2.01)[0] - at(1.99)[0]) / 0.02, rtol=0.02, atol=0.03)


def test_a_narrow_interval_a_far_limit_and_a_row_with_no_bounds():
    truth, side = stats.weibull_min(20, scale=3), np.array([INTERVAL, INTERVAL, LEFT, UNBOUNDED])
    y = np.array([2.5, 3, 0.01, 1])
    upper = y + [2**-18, 2**-11, 0, 0]
    expected = np.log([*(truth.cdf(upper) - truth.cdf(y))[:2], truth.cdf(0.01), 1])
    fn = Censored(dist.Weibull(jnp.full(4, 3.0), 20.0), side, upper)
    np.testing.assert_allclose(jax.jit(fn.log_prob)(y), expected, atol=1e-4, rtol=1e-6)
