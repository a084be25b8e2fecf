"""The Royston-Parmar, beta-binomial and ordered beta likelihoods, against SciPy."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import integrate, stats
from scipy.interpolate import make_interp_spline
from scipy.special import expit

from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT, Censored
from pp_stonet.model.counts import BetaBinomial
from pp_stonet.model.ordered_beta import OrderedBeta
from pp_stonet.model.warped_weibull import WarpedWeibull

KNOTS, SLOPES = np.array([-2, -0.5, 0.2, 1, 2.5]), np.array([2, 1.2, 0.3, 0.6, 1])
SLOPE = make_interp_spline([-99, *KNOTS, 99], np.pad(SLOPES, 1, "edge"), k=1)
OURS = WarpedWeibull(dist.Weibull(1.5, 1.3), KNOTS.astype("f"), SLOPES.astype("f"))


def survival(t):
    """The spline is SciPy's integral of its slope, and leaves the second knot where it is."""
    g = SLOPE.antiderivative()
    return np.exp(-np.exp(1.3 * (g(np.log(t)) - g(KNOTS[1]) + KNOTS[1] - np.log(1.5))))


def density(t):
    return (survival(t * (1 - 1e-6)) - survival(t * (1 + 1e-6))) / (2e-6 * t)


def test_royston_parmar_has_the_distribution_of_its_spline():
    t = np.array([0.05, 0.4, 1, 2, 6, 20])
    found = jax.jit(lambda: (OURS.log_prob(t), OURS.icdf(1 - survival(t)), OURS.mean))()
    np.testing.assert_allclose(found[0], np.log(density(t)), atol=1e-4)
    np.testing.assert_allclose(found[1], t, rtol=1e-3)
    assert found[2] == pytest.approx(integrate.quad(survival, 1e-9, 200, limit=200)[0], rel=2e-3)


def test_censored_rows_that_enter_late_are_conditional_on_their_entry():
    side, entry = np.array([EXACT, RIGHT, INTERVAL, LEFT]), np.array([0.5, 3, 0.2, 0])
    y, upper = np.array([2, 4, 0.6, 1.0]), np.array([2, 4, 3, 1.0])
    chances = [density(2), survival(4), survival(0.6) - survival(3), 1 - survival(1)]
    fn = WarpedWeibull(dist.Weibull(np.full(4, 1.5), 1.3), OURS.knots, OURS.slopes)
    censored = Censored(fn, side, upper, entry)
    found, drawn = jax.jit(lambda k: (censored.log_prob(y), censored.sample(k, (2000,))))(
        jax.random.key(0)
    )
    np.testing.assert_allclose(found, np.log(chances / survival(entry.clip(1e-9))), atol=1e-4)
    assert stats.kstest(drawn[:, 1], lambda t: 1 - survival(t) / survival(3)).pvalue > 0.01


@pytest.mark.parametrize(("a", "b", "n"), [(0.4, 2, 10), (30, 4970, 10**6), (2e5, 3e5, 40)])
def test_the_beta_binomial_is_scipys(a, b, n):
    truth = stats.betabinom(n, a, b)
    y = np.round(truth.mean() + truth.std() * np.array([-0.5, 0, 3]))
    found = jax.jit(lambda: BetaBinomial(1.0 * a, 1.0 * b, n).log_prob(y))()
    np.testing.assert_allclose(found, truth.logpmf(y), atol=2e-3)


def test_the_ordered_beta_is_a_cumulative_logit_around_scipys_beta():
    fn, inner = OrderedBeta(dist.Beta(2.0, 5.0), -1.0, 2.5), stats.beta(2, 5)
    zero, between, one = np.diff(expit([-np.inf, -1, 1.5, np.inf]))
    expected = np.log([zero, between * inner.pdf(0.3), one])
    np.testing.assert_allclose(fn.log_prob(np.array([0, 0.3, 1])), expected, rtol=1e-5)
    mean = one + between * inner.mean()
    variance = one + between * inner.moment(2) - mean**2
    np.testing.assert_allclose([fn.mean, fn.variance], [mean, variance], rtol=1e-5)
