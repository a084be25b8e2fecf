"""Eve's law beside coefficients and under a link. With a linear net it is the usual interval."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit, logit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pp_stonet as ps

pytestmark = pytest.mark.filterwarnings("ignore:Eve's law under-covers")

SPARSE = {"hidden": (), "penalty": 0.0, "chains": 1, "draws": 0, "progress": False}
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=200), "b": RNG.normal(size=200)})
TABLE["years"] = RNG.uniform(1, 3, 200)
RATE = np.exp(0.5 + 0.6 * TABLE["a"] - 0.3 * TABLE["b"])


def assert_near(ours, theirs):
    """The ends (row, 2) agree within a tenth of the width, and the widths within 3%."""
    ours, theirs = ours[["lower", "upper"]].to_numpy(), np.asarray(theirs)
    assert np.abs((ours - theirs) / np.diff(theirs)).max() < 0.1
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), rtol=0.03)


def test_a_count_models_mean_has_the_transformed_ends_of_the_glms_link():
    table = TABLE.assign(y=RNG.poisson(RATE * TABLE["years"]))
    fit = ps.fit(table, formula="y ~ a + net(b) + offset(log(years))", family="poisson", **SPARSE)
    glm = smf.glm("y ~ a + b", table, family=sm.families.Poisson(), exposure=table["years"]).fit()
    ends = glm.get_prediction(table, exposure=table["years"]).conf_int(alpha=0.1)
    assert_near(fit.predict(table, of="mean", method="eve"), ends)
    assert_near(fit.predict(table, of="link", method="eve"), np.log(ends))
    with pytest.raises(ValueError, match="new observation.*family='gaussian'"):
        fit.predict(table, method="eve")


def test_a_lognormal_observation_has_the_transformed_ends_of_least_squares():
    table = TABLE.assign(y=100 * RNG.lognormal(np.log(RATE), 0.3))
    fit = ps.fit(table, formula="y ~ a + net(b)", family="lognormal", **SPARSE)
    ends = smf.ols("np.log(y) ~ a + b", table).fit().get_prediction().conf_int(obs=True, alpha=0.1)
    assert_near(fit.predict(table, method="eve"), np.exp(ends))


def test_known_groups_get_the_noise_and_new_ones_the_spread_between_groups_too():
    def visits(first_group):
        group = first_group + np.arange(800) // 8
        effects = np.random.default_rng(first_group).normal(0, 2, 100).repeat(8)
        a = RNG.normal(size=800)
        return pd.DataFrame({"a": a, "g": group, "y": 3 * a + effects + RNG.normal(size=800)})

    fit = ps.fit(visits(0), formula="y ~ net(a) + (1 | g)", **SPARSE)
    for new, variance in ((visits(0), 1 + 1 / 8), (visits(100), 1 + 4)):
        band = fit.predict(new, method="eve")
        assert (band["upper"] - band["lower"]).mean() == pytest.approx(
            3.29 * variance**0.5, rel=0.1
        )
        assert new["y"].between(band["lower"], band["upper"]).mean() == pytest.approx(0.9, abs=0.04)


def test_a_middle_class_has_its_peak_inside_its_interval():
    table = TABLE.assign(y=np.digitize(2 * TABLE["a"] + RNG.logistic(size=200), [-1, 1]))
    fit = ps.fit(table[["a", "y"]], "y", family="ordinal", **SPARSE)
    found = fit.predict(pd.DataFrame({"a": np.linspace(-2, 2, 41)}), method="eve")
    for label in range(3):
        lower, mean, upper = (found[f"{end}[{label}]"] for end in ("lower", "mean", "upper"))
        assert (lower < mean).all()
        assert (mean <= upper).all()
    peak = found["mean[1]"].argmax()
    assert (found["upper[1]"][peak - 1 : peak + 2] > found["mean[1]"].max()).all()


def test_the_cutpoints_error_counts_in_a_middle_class():
    table = TABLE.assign(y=np.digitize(TABLE["a"] + RNG.logistic(size=200), [-1, 1]))
    fit = ps.fit(table[["a", "y"]], "y", family="ordinal", **SPARSE)
    found = fit.predict(pd.DataFrame({"a": [0.0]}), method="eve").iloc[0]
    exact = OrderedModel(table["y"], table[["a"]], distr="logit").fit(method="bfgs", disp=False)
    draws = RNG.multivariate_normal(exact.params, exact.cov_params(), 4000)
    middle = expit(draws[:, 1] + np.exp(draws[:, 2])) - expit(draws[:, 1])
    width = np.diff(np.quantile(middle, [0.05, 0.95])).item()
    assert found["upper[1]"] - found["lower[1]"] == pytest.approx(width, rel=0.1)


def test_a_formula_for_psi_has_the_logistic_regressions_interval_and_widens_the_means():
    table = TABLE.assign(y=(RNG.random(200) < expit(TABLE["a"])) * RNG.gamma(30, RATE / 30))
    fit = ps.fit(table, formula=["y ~ net(a, b)", "psi ~ a"], family="hurdle_gamma", **SPARSE)
    gate = smf.glm("I(1 * (y > 0)) ~ a", table, family=sm.families.Binomial()).fit()
    chance = gate.get_prediction().conf_int(alpha=0.1)
    link = fit.predict(table, of="link", method="eve")
    assert_near(link.rename(columns=lambda name: name.removesuffix("[psi]")), logit(chance))
    # The amounts have little noise, so most of the mean's error is psi's.
    mean = fit.predict(table, of="mean", method="eve")
    ratios = np.log(mean["upper"] / mean["lower"]) / np.diff(np.log(chance))[:, 0]
    assert 1 < ratios.median() < 1.15
    with pytest.raises(
        ValueError, match="of='psi' needs method=\"posterior\", on a fit with draws"
    ):
        fit.predict(table, of="psi")


@pytest.mark.parametrize("family", ["student", "mixture"])
def test_under_a_formula_for_sigma_the_width_is_the_noises_whatever_the_family(family):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1000))
    table = pd.DataFrame({"a": a, "b": b, "y": rng.normal(a, np.exp(0.5 * b))})
    fit = ps.fit(table, formula=["y ~ net(a)", "sigma ~ b"], family=family, **SPARSE)
    band = fit.predict(table, method="eve")
    assert ((band["upper"] - band["lower"]) / np.exp(0.5 * b)).mean() == pytest.approx(3.29, 0.05)


def test_two_nets_are_refused():
    fit = ps.fit(TABLE.assign(y=RATE), formula="y ~ net(a) + net(b)", **SPARSE)
    with pytest.raises(ValueError, match="just one net"):
        fit.predict(TABLE, method="eve")
