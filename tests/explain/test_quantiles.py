"""Quantiles of the response, against SciPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from pp_stonet.explain.quantiles import _of_counts, _of_one
from pp_stonet.model import counts
from pp_stonet.model.hurdle import Hurdle
from tests.explain.test_contrasts import assert_summarises

SHARES = np.array([0.002, 0.1, 0.5, 0.97])
REST = np.clip((SHARES - 0.2) / 0.8, 0, 1)  # of the rows that are not 0, if a fifth are
ONE = np.ones(1, np.float32)
GATE = np.log(0.25) * ONE


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (dist.StudentT(3 * ONE, 5 * ONE, 2 * ONE), stats.t(3, 5, 2).ppf(SHARES)),
        (dist.Gamma(0.7 * ONE, 4 * ONE), stats.gamma(0.7, scale=0.25).ppf(SHARES)),
        (dist.Weibull(3 * ONE, 0.5 * ONE), stats.weibull_min(0.5, scale=3).ppf(SHARES)),
        (dist.Beta(2 * ONE, 30 * ONE), stats.beta(2, 30).ppf(SHARES)),
        (Hurdle(dist.LogNormal(0 * ONE, ONE), GATE), stats.lognorm(1).ppf(REST)),
    ],
)
def test_continuous_families(fn, expected):
    found = jax.jit(lambda shares: _of_one(fn, shares))(jnp.asarray(SHARES))
    np.testing.assert_allclose(found, expected, rtol=3e-4)


@pytest.mark.parametrize(
    ("make", "expected", "error"),
    [
        (lambda x: counts.Poisson(40 * x), stats.poisson(40).ppf(SHARES), 0),
        (lambda x: counts.Poisson(1e6 * x), stats.poisson(1e6).ppf(SHARES), 5),
        (lambda x: counts.Binomial(3 * x, 9 * x), stats.binom(9, 0.952574).ppf(SHARES), 0),
        (
            lambda x: counts.NegativeBinomial(2e3 * x, x / 2),
            stats.nbinom.ppf(SHARES, 0.5, 1 / 4001),
            1,
        ),
        (
            lambda x: dist.ZeroInflatedLogits(counts.Poisson(6 * x), GATE * x),
            stats.poisson(6).ppf(REST).clip(0),
            0,
        ),
    ],
)
def test_counts(make, expected, error):
    found = jax.jit(lambda x: _of_counts(jax.vmap(make)(x), jnp.asarray(SHARES)))(ONE[None])
    np.testing.assert_allclose(found, expected, atol=error, rtol=0)


def test_a_fit_gives_each_draws_quantiles_and_curves_of_its_noise(linear):
    fit, new = linear[0], linear[2][:3]
    mean = fit.predict_draws(new, "mean").values.reshape(-1, 3, 1)
    sigma = fit.to_arviz()["posterior"]["sigma"].values.reshape(-1, 1, 1)
    found = fit.quantiles(new, SHARES, level=0.8)
    assert found.index[1] == ("case 0", 0.1)
    assert found.index.names == ["row", "quantile"]
    assert_summarises(found - 900, stats.norm.ppf(SHARES, mean - 900, sigma).reshape(-1, 12), 0.8)
    assert_summarises(fit.curves("a", values=[1], of="sigma"), sigma.ravel())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([0.5, 97], "between 0 and 1, not 97"),
        ([0], "between 0 and 1, not 0"),
        ([np.nan], "between 0 and 1"),
        ([1e-7], "beyond our precision"),
        ("median", "numbers, such as"),
    ],
)
def test_bad_quantiles(linear, given, message):
    with pytest.raises(ValueError, match=message):
        linear[0].quantiles(linear[2][:3], given)
