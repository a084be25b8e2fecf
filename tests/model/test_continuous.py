import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from pp_stonet.model.continuous import Beta, Gamma, StudentT
from pp_stonet.model.counts import Binomial, NegativeBinomial, Poisson

PAIRS = {
    "gamma": (lambda p: Gamma(p, p / 4), lambda p: stats.gamma(p, scale=4 / p)),
    "beta": (lambda p: Beta(p, 1024 * p), lambda p: stats.beta(p, 1024 * p)),
    "student": (lambda p: StudentT(2 + p, 1.0, 0.5), lambda p: stats.t(2 + p, 1, 0.5)),
}
COUNTS = {
    "poisson": (Poisson, stats.poisson),
    "binomial": (lambda p: Binomial(jnp.log(p / 8e6), 10**7), lambda p: stats.binom(1e7, 1 / 9)),
    "negbinomial": (lambda p: NegativeBinomial(p, p), lambda p: stats.nbinom(p, 0.5)),
}
QUANTILES = [1e-4, 0.1, 0.5, 0.9, 1 - 1e-4]


@pytest.mark.parametrize("name", PAIRS)
def test_a_density_and_its_slope_keep_their_digits_at_any_shape(name):
    make, truth = PAIRS[name]
    shape = np.array([[0.25], [3.0], [2.0**10], [2.0**20]])
    y = truth(shape).ppf(QUANTILES).astype(np.float32)
    at = jax.jit(lambda p: jax.jvp(lambda p: make(p).log_prob(y), (p,), (p,)))
    found, slope = at(shape.astype(np.float32))
    expected, above, below = (truth(shape * x).logpdf(y.astype(float)) for x in (1, 1.001, 0.999))
    np.testing.assert_allclose(found, expected, atol=5e-4, rtol=1e-5)
    np.testing.assert_allclose(slope, (above - below) / 0.002, atol=2e-3)


@pytest.mark.parametrize("name", PAIRS | COUNTS)
def test_in_64_bit_mode_a_density_has_more_digits(name):
    make, truth = (PAIRS | COUNTS)[name]
    size = 1e6 if name in COUNTS else 1e3
    y, law = truth(size).ppf(QUANTILES), truth(size)
    with jax.enable_x64():
        found = jax.jit(lambda p, y: make(p).log_prob(y))(size, y)
    np.testing.assert_allclose(found, (law.logpmf if name in COUNTS else law.logpdf)(y), atol=1e-7)
