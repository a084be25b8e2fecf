"""Fits by formula, against statsmodels and known generating models."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pp_stonet as ps
from pp_stonet.cli import main

QUICK = {"chains": 2, "draws": 300, "progress": False}


def visits(groups=40, rows=8):
    rng = np.random.default_rng(0)
    who, dose = np.repeat(np.arange(groups), rows), rng.uniform(0, 10, groups * rows)
    own = rng.multivariate_normal([0, 0], [[400, 30], [30, 9]], groups)[who]
    arm = rng.choice(["a", "b"], len(who))
    y = 500 + own[:, 0] + (4 + own[:, 1]) * dose - 6 * (arm == "b") + rng.normal(0, 8, len(who))
    return pd.DataFrame({"the dose": dose, "arm": arm, "who": [f"p{k}" for k in who], "y": y})


@pytest.fixture(scope="module")
def mixed():
    return ps.fit(visits(), formula="y ~ `the dose` + arm + (1 + `the dose` | who)", **QUICK)


def test_a_mixed_model_agrees_with_statsmodels(mixed):
    table = visits().rename(columns={"the dose": "dose"})
    truth = smf.mixedlm("y ~ arm + dose", table, groups="who", re_formula="~dose").fit()
    found = mixed.coefficients()
    own = found.loc[["Intercept", "arm[b]", "the dose"]]
    np.testing.assert_array_less(abs(own["mean"].values - truth.fe_params), 0.2 * own["sd"].values)
    np.testing.assert_allclose(own["sd"], truth.bse_fe, rtol=0.15)
    spreads = found.loc[["1|who_sigma", "the dose|who_sigma"], "mean"]
    np.testing.assert_allclose(spreads, np.sqrt(np.diag(truth.cov_re)), rtol=0.07)
    assert found.loc["sigma", "mean"] == pytest.approx(truth.scale**0.5, rel=0.02)
    effects = pd.DataFrame(truth.random_effects).T["dose"]
    np.testing.assert_allclose(
        found["mean"][[f"the dose|who[{k}]" for k in effects.index]], effects, atol=0.3
    )
    assert mixed.to_arviz()["posterior"]["1|who"].sel(who__factor_dim="p3").shape == (2, 300)


def test_a_slope_is_the_populations_unless_it_is_by_group(mixed):
    found = mixed.coefficients()[["mean", "lower", "upper"]]
    np.testing.assert_allclose(mixed.slope("the dose"), found.loc[["the dose"]], rtol=2e-3)
    by_group = mixed.slope("the dose", by="who")["mean"]
    own = found["mean"]["the dose"] + found["mean"]["the dose|who[p3]"]
    assert by_group["p3"] == pytest.approx(own, abs=0.01)


def test_a_missing_label_is_refused_where_pandas_may_have_lost_a_group():
    table = visits(8).replace({"who": {"p3": "NA"}})
    fit = ps.fit(table, formula="y ~ (1 | who)", **QUICK)
    assert len(fit.predict(table[table["who"] == "NA"])) == 8
    with pytest.raises(ValueError, match="'who' has no value in data row 2.*the group 'NA'"):
        fit.predict(pd.DataFrame({"who": ["p1", None]}))


def test_a_known_group_has_its_effect_and_a_new_one_the_populations(mixed):
    new = pd.DataFrame({"the dose": 0.0, "arm": "a", "who": ["p3", "new", "new", "other", None]})
    draws = mixed.predict_draws(new, of="mean").values.reshape(-1, 5)
    posterior = mixed.to_arviz()["posterior"].dataset
    level, spread = (posterior[name].values.ravel() for name in ("Intercept", "1|who_sigma"))
    own = posterior["1|who"].sel(who__factor_dim="p3").values.ravel()
    np.testing.assert_allclose(draws[:, 0], level + own, atol=1e-2)
    z = (draws[:, 1:] - level[:, None]) / spread[:, None]
    np.testing.assert_allclose(z.std(axis=0), 1, atol=0.1)
    np.testing.assert_allclose(np.corrcoef(z.T)[0], [1, 1, 0, 0], atol=0.13)
    with pytest.warns(UserWarning, match="one new group"):
        absent = mixed.predict_draws(new.drop(columns="who"), of="mean").values.reshape(-1, 5)
    np.testing.assert_allclose(absent[:, 0], draws[:, 4], rtol=1e-6)


def test_a_saved_fit_keeps_its_formula(mixed, tmp_path):
    mixed.save(tmp_path / "fit.nc")
    again = ps.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(again.coefficients(), mixed.coefficients())
    pd.testing.assert_frame_equal(again.predict(visits(42)[-30:]), mixed.predict(visits(42)[-30:]))
    assert "(1 + `the dose` | who)" in again.summary()
    with pytest.raises(ValueError, match="no net"):
        again.importance()


def test_a_linear_block_reports_least_squares(linear):
    fit, table, _ = linear
    truth, found = smf.ols("price ~ colour + a + b + c", table).fit(), fit.coefficients()
    own = found.loc[["Intercept", "colour[red]", "a", "b", "c"]]
    np.testing.assert_array_less(abs(own["mean"].values - truth.params), 0.5 * truth.bse)
    np.testing.assert_allclose(own["sd"], truth.bse, rtol=0.2)


@pytest.mark.slow
def test_priors_are_replaced_and_shown_in_the_tables_units():
    prior = {"the dose": dist.Normal(7, 0.001), "arm": dist.StudentT(3, 2, 0.001)}
    prior |= {"1|who_sigma": dist.Gamma(1e4, 1e3), "sigma": dist.LogNormal(np.log(30), 0.001)}
    fit = ps.fit(visits(), formula="y ~ `the dose` + arm + (1 | who)", prior=prior, **QUICK)
    found = fit.coefficients()["mean"][["the dose", "arm[b]", "1|who_sigma", "sigma"]]
    np.testing.assert_allclose(found, [7, 2, 10, 30], rtol=0.03)
    assert fit.priors.loc["the dose", "prior"] == "Normal(loc=7, scale=0.001)"
    with pytest.raises(ValueError, match=r"\['dose'\].*the dose"):
        ps.fit(visits(), formula="y ~ `the dose`", prior={"dose": dist.Normal(0, 1)})


def sometimes(rng, values):
    return values * (rng.random(len(values)) < 0.7)


RESPONSES = {
    "binomial": (lambda r, eta: r.binomial(6, expit(eta)), {}),
    "beta": (lambda r, eta: r.beta(9 * expit(eta), 9 * expit(-eta)), {"kappa": 9}),
    "gamma": (lambda r, eta: r.gamma(3, np.exp(eta) / 3), {"alpha": 3}),
    "zero_inflated_poisson": (lambda r, eta: sometimes(r, r.poisson(np.exp(eta))), {"psi": 0.7}),
    "zero_inflated_negbinomial": (
        lambda r, eta: sometimes(r, r.poisson(r.gamma(4, np.exp(eta) / 4))),
        {"psi": 0.7, "dispersion": 0.25},
    ),
    "hurdle_gamma": (
        lambda r, eta: sometimes(r, r.gamma(3, np.exp(eta) / 3)),
        {"psi": 0.7, "alpha": 3},
    ),
    "hurdle_lognormal": (
        lambda r, eta: sometimes(r, r.lognormal(eta, 0.6)),
        {"psi": 0.7, "sigma": 0.6},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("family", RESPONSES)
def test_each_family_recovers_its_parameters(family):
    rng, (respond, truth) = np.random.default_rng(1), RESPONSES[family]
    x = rng.uniform(-10, 10, 1000)
    table = pd.DataFrame({"x": x, "n": 6, "y": respond(rng, 0.8 + 0.06 * x)})
    left = "p(y, n)" if family == "binomial" else "y"
    fit = ps.fit(table, formula=f"{left} ~ x", family=family, **QUICK)
    truth = pd.Series({"Intercept": 0.8, "x": 0.06} | truth)
    found = fit.coefficients().loc[truth.index]
    np.testing.assert_array_less(abs(found["mean"] - truth), 3 * found["sd"])
    np.testing.assert_array_less(found["sd"], 0.3 * truth)
    assert fit.diagnostics["misfits"] == []


@pytest.mark.slow
def test_a_family_that_does_not_fit_names_a_better_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "y": rng.poisson(rng.gamma(2, 1.5, 600))})
    with pytest.warns(UserWarning, match="cover only"):
        fit = ps.fit(table, formula="y ~ x", family="poisson", **QUICK)
    assert fit.diagnostics["dispersion_ratio"] == pytest.approx(2.5, rel=0.15)
    assert "family='negbinomial'" in fit.summary()
    assert ps.fit(table, formula="y ~ x", **QUICK).diagnostics["misfits"] == []


@pytest.mark.slow
def test_the_command_fits_censored_times_with_a_net(tmp_path, capsys):
    rng = np.random.default_rng(0)
    age, drug, end = rng.normal(size=500), rng.integers(2, size=500), rng.uniform(0, 600, 500)
    scale = 200 * np.exp(0.4 * drug + np.sin(2 * age))
    time = scale * rng.weibull(2, 500)
    table = pd.DataFrame({"age": age, "drug": drug, "t": np.minimum(time, end), "d": time < end})
    table[:400].to_csv(tmp_path / "t.csv", index=False)
    words = ["fit", tmp_path / "t.csv", "--formula", "Surv(t, d) ~ drug + net(.)", "--chains", "2"]
    main([str(x) for x in (*words, "--draws", 150, "--penalty", 0.002, "--out", tmp_path / "f.nc")])
    assert "hazard_ratio[drug]" in capsys.readouterr().out

    fit, new = ps.load(tmp_path / "f.nc"), table[400:]
    truth = {"hazard_ratio[drug]": np.exp(-0.8), "alpha": 2}
    truth["Intercept"] = np.log(200) + np.sin(2 * age[:400]).mean()
    found = fit.coefficients().loc[list(truth)]
    np.testing.assert_array_less(abs(found["mean"] - pd.Series(truth)), 3 * found["sd"])
    beyond = fit.survival(new, [-1, 200])["mean"].unstack()
    assert (beyond[-1] == 1).all()
    assert abs(beyond[200] - stats.weibull_min(2, scale=scale[400:]).sf(200)).mean() < 0.06
    # A censored row's likelihood is a probability, whatever the unit of time.
    row = new[~new["d"]][:1]
    own = float(np.exp(fit.log_likelihood(row)).mean())
    assert own == pytest.approx(fit.survival(row, row["t"])["mean"].iloc[0], rel=1e-3)
    legend = ps.plots.predictions(fit, new).axes[0].get_legend_handles_labels()
    counts = {label: len(line.get_xdata()) for line, label in zip(*legend, strict=True)}
    assert counts["censored: it lies above"] == (~new["d"]).sum()
    with pytest.raises(ValueError, match="censored"):
        fit.conformalize(new)


@pytest.mark.slow
def test_groups_keep_the_contrasts_within_them():
    table = visits().rename(columns={"the dose": "dose"})
    fit = ps.fit(table, "y", groups="who", family="gaussian", hidden=(), penalty=0.0, **QUICK)
    truth, found = smf.mixedlm("y ~ arm + dose", table, groups="who").fit(), fit.coefficients()
    assert found.loc["dose", "mean"] == pytest.approx(truth.params["dose"], abs=0.1)
    assert found.loc["dose", "sd"] == pytest.approx(truth.bse["dose"], rel=0.2)
    band = fit.predict(table[:1], 0.95).iloc[0]
    total = np.sqrt(truth.scale + truth.cov_re.iloc[0, 0])
    assert band["upper"] - band["lower"] == pytest.approx(2 * 1.96 * total, rel=0.12)


@pytest.mark.slow
def test_the_default_for_amounts_stays_above_zero():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 900))
    table = pd.DataFrame({"a": a, "b": b, "y": (rng.random(900) < expit(2 * a - 1.5)) * 1.0})
    table["y"] *= rng.gamma(4, 25 * np.exp(0.3 * b))
    fit, new = ps.fit(table[:400], "y", hidden=(), penalty=0.002, **QUICK), table[400:]
    found = fit.coefficients()["mean"]
    np.testing.assert_allclose(found[["psi_a", "b"]], [2, 0.3], rtol=0.3)
    band = fit.predict(new)
    assert band["lower"].min() == 0
    assert new["y"].between(band["lower"], band["upper"]).mean() > 0.87
    with pytest.raises(ValueError, match="new observation.*family='gaussian'"):
        fit.predict(new, method="eve")
    assert {"gradient", "gradient[psi]"} <= set(fit.importance())
    assert "sigma" in fit.to_arviz()["posterior"]
    assert "sigma" not in found
    with pytest.raises(ValueError, match="family='gaussian'"):
        fit.edges(c=0.1)


@pytest.mark.slow
def test_a_treatment_that_only_removes_zeros_is_not_lost():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.arange(600) % 2, "g": np.arange(600) // 20})
    buys = rng.random(600) < 0.2 + 0.6 * table["t"]
    table["y"] = buys * rng.poisson(100, 600)
    fit = ps.fit(table, formula="y ~ t + (1 | g)", **QUICK)
    means = fit.predict(pd.DataFrame({"t": [0, 1]}), of="mean")["mean"]
    np.testing.assert_allclose(means, table.groupby("t")["y"].mean(), atol=3)
    assert fit.coefficients().loc["psi_t", "mean"] == pytest.approx(np.log(16), abs=0.6)
    named = ps.fit(table, formula="y ~ t", family="zero_inflated_poisson", **QUICK)
    assert "zeros_by_terms" in named.diagnostics["misfits"]


@pytest.mark.slow
def test_ordered_classes_get_polrs_cutpoints_and_separation_a_caution():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(3, 1, 300)})
    table["y"] = np.digitize(table["x"] + rng.logistic(size=300), [2, 4])
    fit = ps.fit(table, formula="y ~ x", family="ordinal", **QUICK)
    truth = OrderedModel(table["y"], table[["x"]], distr="logit").fit(method="bfgs", disp=False)
    ends = truth.model.transform_threshold_params(truth.params)[1:-1]
    np.testing.assert_allclose(fit.coefficients()["mean"], [truth.params["x"], *ends], rtol=0.03)
    assert fit.diagnostics["model_cautions"] == []
    apart = table.assign(y=np.digitize(table["x"], [2.5, 3.5]))
    fit = ps.fit(apart, formula="y ~ x", family="ordinal", **QUICK)
    assert "default priors decide much of 'x'" in fit.diagnostics["model_cautions"][0]


@pytest.mark.slow
def test_a_slope_on_a_year_has_the_spread_of_one_on_its_count():
    table = visits().rename(columns={"the dose": "dose"}).assign(year=lambda t: t["dose"] + 2000)
    truth = smf.mixedlm("y ~ arm + dose", table, groups="who", re_formula="~dose").fit()
    found = ps.fit(table, formula="y ~ year + arm + (1 + year | who)", **QUICK).coefficients()
    spread = truth.cov_re.iloc[1, 1] ** 0.5
    own = found["mean"][["year|who_sigma", "1|who_sigma", "1,year|who_corr"]]
    np.testing.assert_allclose(own, [spread, 2000 * spread, -1], rtol=0.07)


@pytest.mark.slow
def test_kfold_scores_a_formula_on_whole_groups():
    table = visits()
    found = ps.kfold(table, formula="y ~ `the dose`", k=2, groups="who", **QUICK)
    assert (found.predictions["fold"].groupby(table["who"]).nunique() == 1).all()
    assert found.scores["width"] > 2 * 1.645 * 20  # the intercepts' spread alone gives that
    assert found.scores["coverage"] > 0.8
