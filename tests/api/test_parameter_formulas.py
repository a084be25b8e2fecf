"""Formulas for a family's further parameters, against SciPy and known generating models."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpyro import handlers
from scipy import optimize, stats
from scipy.special import expit

import pp_stonet as ps
from pp_stonet.cli import main
from tests.unfitted import specified

RNG = np.random.default_rng(0)
X = RNG.uniform(10, 30, 60)
AMOUNTS = RNG.gamma(3, 40, 60)
COUNTS = RNG.poisson(3, 60) * (RNG.random(60) < 0.7)


def sometimes(y, psi, rest):
    return np.log((1 - psi) * (y == 0) + psi * rest)


def negative_binomial(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


# Each gives the log likelihood from the response, and from the linear predictors by parameter.
FAMILIES = {
    "student": (
        AMOUNTS,
        lambda y, mean, sigma, df: stats.t(2 + np.exp(df), mean, np.exp(sigma)).logpdf(y),
    ),
    "weibull": (
        AMOUNTS,
        lambda y, mean, alpha: stats.weibull_min(np.exp(alpha), scale=np.exp(mean)).logpdf(y),
    ),
    "lognormal": (
        AMOUNTS**4,
        lambda y, mean, sigma: stats.lognorm(np.exp(sigma), scale=np.exp(mean)).logpdf(y),
    ),
    "beta": (
        RNG.beta(2, 5, 60),
        lambda y, mean, kappa: stats.beta(*np.exp(kappa) * expit([mean, -mean])).logpdf(y),
    ),
    "hurdle_gamma": (
        AMOUNTS * (COUNTS > 0),
        lambda y, mean, psi, alpha: sometimes(
            y, expit(psi), stats.gamma(np.exp(alpha), scale=np.exp(mean - alpha)).pdf(y) * (y > 0)
        ),
    ),
    "zero_inflated_negbinomial": (
        COUNTS,
        lambda y, mean, psi, dispersion: sometimes(
            y, expit(psi), negative_binomial(np.exp(mean), np.exp(dispersion)).pmf(y)
        ),
    ),
}


def at_a_point(model, names):
    """The model's results at one value of its sites, and each parameter's linear predictor."""
    rng, sites = np.random.default_rng(1), model.priors.index
    prefixes = {name: "" if name == "mean" else f"{name}_" for name in names}
    samples = {
        f"{prefix}coefficients_0": rng.normal(0, 0.1, (1, 1, 2)) for prefix in prefixes.values()
    }
    samples |= {
        site: np.full((1, 1), 0.6) for site in ("noise_tail", "noise_skew") if site in sites
    }
    samples |= {"noise_level": rng.normal(size=(1, 1, 9))}
    tree = model.to_arviz(samples)
    posterior = tree["posterior"]
    return tree, {
        name: posterior[f"{prefix}Intercept"].item() + posterior[f"{prefix}x"].item() * X
        for name, prefix in prefixes.items()
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_the_likelihood_at_the_reported_coefficients_is_scipys(family):
    y, log_likelihood = FAMILIES[family]
    names = log_likelihood.__code__.co_varnames[1:]
    formulas = ["y ~ x", *(f"{name} ~ x" for name in names[1:])]
    tree, predictors = at_a_point(
        ps.Model({"x": X, "y": y}, formula=formulas, family=family), names
    )
    with np.errstate(invalid="ignore"):
        expected = log_likelihood(y, **predictors)
    np.testing.assert_allclose(tree["log_likelihood"]["y"][0, 0], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "adaptive", "mixture"])
def test_sigma_is_the_standard_deviation_whatever_the_shape(family):
    model = ps.Model({"x": X, "y": AMOUNTS}, formula=["y ~ x", "sigma ~ x"], family=family)
    predictors = at_a_point(model, ["mean", "sigma"])[1]
    function, arguments = model.numpyro()
    rng = np.random.default_rng(1)
    point = {name: rng.normal(0, 0.1, 2) for name in ("coefficients_0", "sigma_coefficients_0")}
    point |= {"noise_tail": 0.6, "noise_skew": 0.6, "noise_level": rng.normal(size=9)}

    def moments():
        fn = handlers.trace(handlers.substitute(function, point)).get_trace(**arguments)["y"]["fn"]
        return fn.mean, fn.variance

    mean, variance = jax.jit(moments)()
    np.testing.assert_allclose(AMOUNTS.mean() + AMOUNTS.std() * mean, predictors["mean"], rtol=1e-4)
    np.testing.assert_allclose(AMOUNTS.var() * variance, np.exp(2 * predictors["sigma"]), rtol=1e-3)


def noisy(rows=300):
    rng = np.random.default_rng(0)
    x, other = rng.uniform(0, 20, rows), rng.normal(size=rows)
    return pd.DataFrame({"x": x, "other": other, "y": rng.normal(50 + 3 * x, np.exp(1 + 0.1 * x))})


@pytest.fixture(scope="module")
def spreading(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spreading")
    noisy().to_csv(folder / "table.csv", index=False)
    flags = ["--formula", "y ~ x", "--formula", "sigma ~ x"]
    assert not main(
        ["fit", str(folder / "table.csv"), *flags, "--quiet", "--out", str(folder / "f")]
    )
    return ps.load(folder / "f")


def test_a_formula_for_sigma_agrees_with_maximum_likelihood(spreading):
    x, _, y = noisy().to_numpy().T

    def loss(b):
        return -stats.norm(b[0] + b[1] * x, np.exp(b[2] + b[3] * x)).logpdf(y).sum()

    best = optimize.minimize(loss, [50, 3, 1, 0.1]).x
    design, sd = np.column_stack([np.ones(len(x)), x]), np.exp(best[2] + best[3] * x)
    informations = design.T / sd**2 @ design, 2 * design.T @ design
    errors = np.sqrt(np.concatenate([np.diag(np.linalg.inv(own)) for own in informations]))
    found = spreading.coefficients()
    assert list(found.index) == ["Intercept", "x", "sigma_Intercept", "sigma_x"]
    np.testing.assert_array_less(np.abs(found["mean"] - best), 0.25 * errors)
    np.testing.assert_allclose(found["sd"], errors, rtol=0.15)
    assert spreading.diagnostics["converged"]


def test_predictions_are_of_each_rows_own_sigma(spreading):
    new, posterior = pd.DataFrame({"x": [1.0, 19.0]}), spreading.to_arviz()["posterior"]
    intercept, slope = (posterior[f"sigma_{name}"].values[..., None] for name in ("Intercept", "x"))
    sigma = np.exp(intercept + slope * new["x"].to_numpy())
    np.testing.assert_allclose(spreading.predict_draws(new, of="sigma"), sigma, rtol=1e-4)
    band = spreading.predict(new)
    width = 2 * 1.645 * spreading.predict(new, of="sigma")["mean"]
    np.testing.assert_allclose(band["upper"] - band["lower"], width, rtol=0.03)
    with pytest.raises(ValueError, match="'sigma' has no net.*coefficients"):
        spreading.importance(of="sigma")
    with pytest.raises(ValueError, match="of='alpha' is unknown.*sigma"):
        spreading.predict(new, of="alpha")


@pytest.mark.slow
def test_a_net_for_sigma_finds_the_input_that_drives_the_noise(tmp_path):
    table = noisy().assign(y=lambda t: t["y"] - 3 * t["x"] + 10 * np.sin(t["other"]))
    formulas = ["y ~ net(.)", "sigma ~ net(.)"]
    fit = ps.fit(table, formula=formulas, hidden=(4,), chains=2, draws=300, progress=False)
    of_noise = fit.importance(of="sigma")
    assert (fit.selected, list(of_noise.index[of_noise["selected"]])) == (["other"], ["x"])
    assert of_noise.loc["x", "gradient_lower"] < 0.1 < of_noise.loc["x", "gradient_upper"]
    assert "For sigma: x" in fit.summary()
    eve = fit.predict(table, method="eve")
    covered = table["y"].between(eve["lower"], eve["upper"]).groupby(table["x"] > 10).mean()
    np.testing.assert_allclose(covered, 0.9, atol=0.06)
    fit.report(tmp_path / "fit.html")
    assert "Importance for sigma" in (tmp_path / "fit.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_net_for_psi_finds_the_input_that_drives_the_zeros():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "other"])
    chance = expit(0.5 + 2 * table["other"])
    table["y"] = (rng.random(400) < chance) * rng.gamma(4, np.exp(1 + 0.5 * table["x"]) / 4)
    formulas = ["y ~ x", "psi ~ net(.)"]
    fit = ps.fit(table, formula=formulas, hidden=(4,), chains=2, draws=300, progress=False)
    of_zeros, slope = fit.importance(of="psi"), fit.coefficients().loc["x"]
    assert (fit.model.family, of_zeros["importance"].idxmax()) == ("hurdle_gamma", "other")
    logistic = smf.logit("I(1 * (y > 0)) ~ x + other", table).fit(disp=False).params[of_zeros.index]
    assert logistic.between(of_zeros["gradient_lower"], of_zeros["gradient_upper"]).all()
    assert abs(slope["mean"] - 0.5) < 3 * slope["sd"] < 0.15
    assert (fit.predict(table, of="psi")["mean"] - chance).abs().mean() < 0.05


@pytest.mark.slow
def test_a_formula_for_the_weibull_shape_recovers_it_from_censored_times():
    rng = np.random.default_rng(0)
    karno, end = rng.uniform(20, 100, 400), rng.uniform(0, 400, 400)
    time = np.exp(3 + 0.02 * karno) * rng.weibull(np.exp(-0.5 + 0.015 * karno))
    table = pd.DataFrame({"karno": karno, "time": np.minimum(time, end), "died": time < end})
    fit = ps.fit(table, formula=["Surv(time, died) ~ karno", "alpha ~ karno"], progress=False)
    found = fit.coefficients()
    assert list(found.index) == ["Intercept", "karno", "alpha_Intercept", "alpha_karno"]
    np.testing.assert_array_less(np.abs(found["mean"] - [3, 0.02, -0.5, 0.015]), 3 * found["sd"])
    assert found.loc["alpha_karno", "sd"] < 0.003


def test_an_effect_curve_moves_every_term_that_reads_its_input():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(1, 6, 400)})
    buys = rng.random(400) < expit(3 - 2.5 * np.log(table["x"]))
    table["y"] = buys * rng.gamma(30, np.exp(0.1 * table["x"]) / 30)
    sparse = {"hidden": (), "penalty": 0.0, "chains": 1, "draws": 0, "progress": False}
    fit = ps.fit(table, formula=["y ~ net(x)", "psi ~ log(x)"], family="hurdle_gamma", **sparse)
    x = np.arange(1, 6)
    truth = expit(3 - 2.5 * np.log(x)) * np.exp(0.1 * x)  # which falls, while the net rises
    curve = fit.effect("x")["mean"]
    np.testing.assert_allclose(curve - curve.mean(), truth - truth.mean(), atol=0.1)


def test_an_offset_alone_gives_known_standard_errors():
    table = noisy().assign(se=lambda t: np.exp(1 + 0.1 * t["x"]))
    formulas = ["y ~ x", "sigma ~ 0 + offset(log(se))"]
    found = ps.fit(table, formula=formulas, chains=2, draws=1000, progress=False).coefficients()
    exact = smf.wls("y ~ x", table, weights=table["se"] ** -2).fit(cov_type="fixed scale")
    np.testing.assert_array_less(np.abs(found["mean"] - exact.params), 0.15 * exact.bse)
    np.testing.assert_allclose(found["sd"], exact.bse, rtol=0.1)


def test_models_whose_answers_would_mislead_are_refused():
    table = noisy().assign(arm=np.arange(300) % 2, amount=lambda t: t["y"] * (t["other"] > 0))
    with pytest.raises(ValueError, match="treatment= cannot.*Give psi no net"):
        ps.Model(table, formula=["amount ~ net(x, arm)", "psi ~ net(x, arm)"], treatment="arm")
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 30))).add_prefix("x")
    with pytest.raises(ValueError, match="more inputs than rows.*how sigma varies"):
        ps.Model(wide, formula=["x0 ~ net(.)", "sigma ~ 1"])
    with pytest.raises(ValueError, match="formula for 'sigma'.*'categorical' has no such"):
        ps.Model(table.assign(y=np.resize(list("abc"), 300)), formula=["y ~ x", "sigma ~ x"])
    with pytest.raises(ValueError, match="looks like a formula"):
        ps.Model(table, ["y ~ x", "sigma ~ x"])


def test_a_contrast_is_shrunk_by_any_net_that_the_mean_depends_on():
    def shrinks(other, family):
        description = specified(noisy(), formula=["y ~ x", other], family=family)[0]
        return description.changes().shrinks("x")

    assert shrinks("sigma ~ net(x)", "lognormal")
    assert not shrinks("sigma ~ net(x)", "gaussian")
    assert not shrinks("sigma ~ x + net(x)", "lognormal")


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        (["y ~ x", "alpha ~ x"], None, "'alpha'.*default family 'gaussian'.*'sigma'.*'weibull'"),
        (["y ~ x", "sigma ~ x"], "gamma", "'sigma'.*family 'gamma' has no such.*'alpha'"),
        (["y ~ x", "other ~ x"], None, "'other'.*Only the first formula names a response"),
        (["y ~ x", "sigma ~ x", "sigma ~ 1"], None, "two formulas for sigma: 'sigma ~ x' and"),
        (["y ~ x", "y ~ other"], None, "two formulas for the mean"),
        (["y ~ x", "log(sigma) ~ x"], None, "just a parameter's name"),
        (["y ~ x", "sigma ~ log(y)"], None, "'y' cannot be both in a term and the response"),
        (["y ~ x", "sigma ~ offset(y)"], None, "'y' cannot be both in a term and the response"),
        (["y ~ net(.)", "sigma ~ (1 | other)"], None, "not clear whether the dot.*'- other'"),
        (["y ~ x", "sigma ~ 0"], None, "no term to estimate.*sigma ~ 1"),
        (["y ~ x", "sigma ~ xx"], None, "no formula column 'xx'"),
        (["y ~ sigma_x", "sigma ~ x"], None, "results would be named 'sigma_x'"),
        ([], None, "formula must be a text.*or a list"),
    ],
)
def test_a_bad_list_of_formulas_names_its_fault(formula, family, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ps.Model(noisy().assign(sigma_x=lambda t: t["other"]), formula=formula, family=family)
