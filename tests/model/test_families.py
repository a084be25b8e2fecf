import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax

from pp_stonet.model.johnson_su import JohnsonSU
from pp_stonet.model.normal_mixture import NormalMixture
from pp_stonet.runtime.rows import TRIALS
from pp_stonet.terms.offset import Offset
from tests.unfitted import one_net


@pytest.mark.parametrize(("tail", "skew"), [(0.05, 0.0), (0.6, -1.0), (1.2, 2.5)])
def test_johnson_is_scipys_with_its_mean_as_location(tail, skew):
    shape = stats.johnsonsu(-skew / tail, 1 / tail, scale=0.7 / (tail * np.cosh(skew)))
    truth = stats.johnsonsu(*shape.args, loc=2 - shape.mean(), **shape.kwds)
    ours = JohnsonSU(2.0, 0.7, tail, skew)
    q = np.array([0.01, 0.3, 0.5, 0.95])
    y = truth.ppf(q)
    np.testing.assert_allclose(ours.icdf(q), y, rtol=1e-3)
    np.testing.assert_allclose(ours.cdf(y), q, rtol=1e-3)
    np.testing.assert_allclose(ours.log_prob(y), truth.logpdf(y), atol=1e-3)
    np.testing.assert_allclose([ours.mean, ours.variance], truth.stats("mv"), rtol=1e-3)
    assert (
        stats.kstest(np.asarray(ours.sample(jax.random.key(0), (2000,))), truth.cdf).pvalue > 0.01
    )


@pytest.mark.parametrize(("family", "outputs"), [("bernoulli", 1), ("categorical", 3)])
def test_the_temperature_divides_the_cross_entropy(family, outputs):
    rng = np.random.default_rng(0)
    rows = {"X": rng.normal(size=(6, 2)), "y": rng.integers(2, size=6)}
    values = {"f_w1": rng.normal(size=(2, outputs)), "f_b1": rng.normal(size=outputs)}
    logits = rows["X"] @ values["f_w1"] + values["f_b1"]
    if outputs == 1:
        logits = np.column_stack([np.zeros(6), logits])
    program = one_net(family, "ab", outputs=outputs, temperature=0.25).program(rows)
    found = jax.jit(lambda: program.run(values, rows).log_likelihood)()
    np.testing.assert_allclose(found, 4 * log_softmax(logits, 1)[range(6), rows["y"]], rtol=1e-4)


def response(family, values, **changes):
    """The family's response to the predictors -1, 0 and 1.5, where the offset is the last 0.5."""
    rows = {"X": np.array([[-1.0], [0.0], [1.0]]), "y": np.ones(3, int), "offset": [0, 0, 0.5]}
    rows |= {"offset": np.array(rows["offset"]), TRIALS: np.full(3, 5)}
    values = {"f_w1": np.ones((1, 1)), "f_b1": np.zeros(1), **values}
    program = one_net(family, "x", beside=[Offset()], **changes).program(rows)
    return jax.jit(lambda: program.run(values, rows).response)()


PREDICTOR = np.array([-1, 0, 1.5])


def test_students_t_is_scipys():
    fn = response("student", {"sigma": np.log(0.5), "noise_df": np.log(1.5)})
    np.testing.assert_allclose(fn.log_prob(2.0), stats.t(3.5, PREDICTOR, 0.5).logpdf(2), rtol=1e-4)


def test_ordinal_is_proportional_odds():
    fn = response("ordinal", {"cutpoint_gap": np.log([1.0, 2.0])}, classes=4)
    below = stats.logistic.cdf(np.array([0, 1, 3]) - 4 / 3 - PREDICTOR[:, None])
    np.testing.assert_allclose(fn.probs, np.diff(below, prepend=0, append=1), rtol=1e-4)


def test_two_ordered_classes_need_no_gap():
    fn = response("ordinal", {}, classes=2)
    np.testing.assert_allclose(fn.probs[:, 1], stats.logistic.cdf(PREDICTOR), rtol=1e-4)


MEAN, SHARE, COUNTS = np.exp(PREDICTOR), stats.logistic.cdf(PREDICTOR), np.array([0, 3, 1])


def two_part(y, rest):
    return np.log(0.2 * (y == 0) + 0.8 * rest)


@pytest.mark.parametrize(
    ("family", "sites", "y", "expected"),
    [
        ("binomial", {}, COUNTS, stats.binom(5, SHARE).logpmf(COUNTS)),
        ("beta", {"kappa": 7}, 0.3, stats.beta(7 * SHARE, 7 - 7 * SHARE).logpdf(0.3)),
        ("gamma", {"alpha": 3}, 2.0, stats.gamma(3, scale=MEAN / 3).logpdf(2)),
        ("weibull", {"alpha": 1.5}, 2.0, stats.weibull_min(1.5, scale=MEAN).logpdf(2)),
        ("zero_inflated_poisson", {}, COUNTS, two_part(COUNTS, stats.poisson(MEAN).pmf(COUNTS))),
        (
            "zero_inflated_negbinomial",
            {"noise_excess": 0.5**0.5},
            COUNTS,
            two_part(COUNTS, stats.nbinom(2, 2 / (2 + MEAN)).pmf(COUNTS)),
        ),
        (
            "hurdle_gamma",
            {"alpha": 3},
            1.0 * COUNTS,
            two_part(COUNTS, stats.gamma(3, scale=MEAN / 3).pdf(COUNTS)),
        ),
        (
            "hurdle_lognormal",
            {"sigma": 0.7},
            1.0 * COUNTS,
            two_part(COUNTS, stats.lognorm(0.7, scale=MEAN).pdf(COUNTS)),
        ),
    ],
)
def test_the_log_likelihood_is_scipys(family, sites, y, expected):
    values = {name: np.log(x) for name, x in sites.items()} | {"psi": np.log(4.0)}
    fn = response(family, values)
    np.testing.assert_allclose(fn.log_prob(y), expected, rtol=1e-4)


def test_the_mixture_is_a_sum_of_scipys_normals():
    offsets, scales, weights = np.array([[-2, 0, 3], [0.3, 1, 2], [0.2, 0.5, 0.3]])
    ours = NormalMixture(np.float32(1), *map(tuple, (offsets, scales, np.log(weights) + 4)))
    parts, y = stats.norm(1 + offsets, scales), np.array([[-3], [-1], [0.5], [8]])
    np.testing.assert_allclose(ours.log_prob(y[:, 0]), np.log(parts.pdf(y) @ weights), rtol=1e-5)
    np.testing.assert_allclose(ours.cdf(y[:, 0]), parts.cdf(y) @ weights, atol=1e-6)
    np.testing.assert_allclose(ours.log_tail(30.0, -1), np.log(parts.sf(30) @ weights), rtol=1e-4)
    mean = parts.mean() @ weights
    variance = parts.moment(2) @ weights - mean**2
    np.testing.assert_allclose([ours.mean, ours.variance], [mean, variance], rtol=1e-5)
    sample = np.asarray(ours.sample(jax.random.key(0), (4000,)))
    assert stats.kstest(sample, lambda x: parts.cdf(x[:, None]) @ weights).pvalue > 0.01


def test_beside_coefficients_the_mixtures_mean_is_the_predictor():
    rng = np.random.default_rng(0)
    fn = response("mixture", {"noise_level": rng.normal(size=9), "sigma": np.zeros(())})
    assert np.ptp(fn.offsets) > 0.3
    np.testing.assert_allclose(fn.mean, PREDICTOR, atol=1e-5)
