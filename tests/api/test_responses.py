"""Families, offsets, weights, groups and several targets, end to end on linear models."""

import arviz_base
import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import PoissonRegressor

import pp_stonet as ps
from analyses.harness import coverage, width

LINEAR = {"hidden": (), "penalty": 0.0, "chains": 2, "sampler": "langevin", "progress": False}


def inputs(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(count, 2)), columns=["a", "b"]), rng


@pytest.mark.slow
def test_counts_with_exposure_rank_beside_a_plain_numpyro_glm():
    table, rng = inputs(250, 0)
    years = rng.uniform(1, 9, 250)
    rate = np.exp(1 + 0.6 * table["a"])
    table = table.assign(years=years, n=rng.poisson(years * rate * rng.gamma(3, 1 / 3, 250)))
    fits = {
        family: ps.fit(table, "n", family=family, exposure="years", **LINEAR)
        for family in ("poisson", "negbinomial")
    }
    glm = PoissonRegressor(alpha=0).fit(table[["a", "b"]], table["n"] / years, sample_weight=years)
    yearly = fits["poisson"].predict(table, of="mean", exposure=1)["mean"]
    np.testing.assert_allclose(yearly, glm.predict(table[["a", "b"]]), rtol=0.04)
    assert coverage(fits["negbinomial"].predict(table), table["n"]) > 0.88

    def model(a):
        level, slope = numpyro.sample("beta", dist.Normal(0, 2).expand([2]))
        mean = years * jnp.exp(level + slope * a)
        numpyro.sample("n", dist.NegativeBinomial2(mean, 3.0), obs=table["n"].to_numpy())

    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=200, num_samples=500, progress_bar=False
    )
    mcmc.run(jax.random.key(0), table["a"].to_numpy())
    trees = {name: fit.to_arviz() for name, fit in fits.items()}
    ranking = arviz_stats.compare(
        {**trees, "glm": arviz_base.from_numpyro(mcmc, log_likelihood=True)}
    )
    assert ranking.index[-1] == "poisson"
    assert ranking.loc["negbinomial", "elpd"] == pytest.approx(ranking.loc["glm", "elpd"], abs=5)
    assert float(trees["negbinomial"]["posterior"]["dispersion"].mean()) == pytest.approx(
        1 / 3, abs=0.1
    )
    with pytest.raises(ValueError, match="no exposure column 'years'"):
        fits["poisson"].predict(table.drop(columns="years"))


def test_lognormal_densities_are_in_the_targets_units():
    table, rng = inputs(250, 1)
    log_median = 9 + 0.8 * table["a"]
    table["cost"] = np.exp(rng.normal(log_median, 0.3))
    fit = ps.fit(table, "cost", family="lognormal", **LINEAR)
    truth = stats.lognorm(0.3, scale=np.exp(log_median))
    found = fit.log_likelihood(table).mean(["chain", "draw"])
    assert float(found.mean()) == pytest.approx(truth.logpdf(table["cost"]).mean(), abs=0.03)
    np.testing.assert_allclose(fit.predict(table)["upper"], truth.ppf(0.95), rtol=0.2)
    assert fit.importance().loc["a", "gradient"] == pytest.approx(0.8, abs=0.06)


def test_several_targets_each_have_their_own_noise_and_a_gap_widens(tmp_path):
    table, rng = inputs(1250, 2)
    table["u"], table["v"] = rng.normal(500 + 30 * table["a"], 10), rng.normal(-table["b"], 0.1)
    table.loc[::5, "a"] = np.nan
    ps.fit(table[:250], ["u", "v"], family="gaussian", **LINEAR).save(tmp_path / "fit.nc")
    fit, new = ps.load(tmp_path / "fit.nc"), table[250:]
    found, gap = fit.predict(new), new["a"].isna()
    widths = {t: found[f"upper[{t}]"] - found[f"lower[{t}]"] for t in "uv"}
    z = 2 * stats.norm.ppf(0.95)
    assert widths["u"][~gap].mean() == pytest.approx(z * 10, rel=0.15)
    assert widths["u"][gap].mean() == pytest.approx(z * np.hypot(10, 30), rel=0.25)
    assert widths["v"].mean() == pytest.approx(z * 0.1, rel=0.15)
    assert list(fit.predict_draws(new[:2])["target"]) == ["u", "v"]
    assert list(fit.to_arviz()["posterior"]["sigma"]["target"]) == ["u", "v"]


def test_weights_are_frequencies():
    table, rng = inputs(60, 3)
    table["base"] = rng.normal(100, 20, 60)
    table["y"] = table["base"] + rng.normal(2 * table["a"], 1)
    table["w"] = np.tile([0, 1, 2, 5], 15)
    table.loc[table["w"] == 0, "y"] = 1e6
    options = LINEAR | {"family": "gaussian", "draws": 500, "sampler": "hmc"}
    fit = ps.fit(table, "y", weights="w", offset="base", **options)
    repeated = table.loc[table.index.repeat(table["w"])]
    design = np.column_stack([np.ones(120), repeated[["a", "b"]]])
    beta, squares = np.linalg.lstsq(design, repeated["y"] - repeated["base"])[:2]
    leverage = (design @ np.linalg.inv(design.T @ design) * design).sum(axis=1)
    error = np.sqrt(squares / 117 * leverage)

    found = fit.predict(repeated, of="mean")
    assert (np.abs(found["mean"] - repeated["base"] - design @ beta) / error).mean() < 0.4
    assert width(found) == pytest.approx(2 * 1.645 * error.mean(), rel=0.15)
    with pytest.warns(UserWarning, match="under-covers"):
        eve = fit.predict(repeated, of="mean", method="eve")
    np.testing.assert_allclose(eve["upper"] - eve["mean"], 1.645 * error, rtol=0.03)
    np.testing.assert_allclose(eve["mean"], repeated["base"] + design @ beta, atol=0.05)

    held = table.assign(y=table["y"] + rng.normal(0, table["w"]))
    expanded = held.loc[repeated.index].assign(w=1)
    ends = [fit.conformalize(x).predict(table, method="conformal") for x in (held, expanded)]
    np.testing.assert_allclose(*ends)


@pytest.mark.slow
def test_copies_in_a_group_count_once(linear, refit_linear):
    fit, table, new = linear
    copies = table.loc[table.index.repeat(5)].rename_axis("case").reset_index()
    grouped = refit_linear(copies, groups="case")
    assert grouped.diagnostics["effective_rows"] == pytest.approx(len(table), rel=0.01)
    assert width(grouped.predict(new, of="mean")) == pytest.approx(
        width(fit.predict(new, of="mean")), rel=0.15
    )
    with pytest.raises(ValueError, match="were in training too"):
        grouped.conformalize(new.rename_axis("case").reset_index())
    with pytest.raises(ValueError, match="Too few held-out groups"):
        grouped.conformalize(new.assign(case=np.arange(300) % 5)).predict(new, method="conformal")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "'price'.*row 1.*needs counts"),
        ({"family": "lognormal", "target": "a"}, "above 0"),
        ({"family": "ordinal", "target": "colour"}, "needs the order"),
        ({"weights": "a"}, "'a'.*weight of 0 or more"),
        ({"weights": np.full(120, 1 / 120)}, "frequencies"),
        ({"exposure": "b"}, "log link"),
        ({"groups": "colour"}, "make the group an input"),
        ({"target": ["a", "price"], "family": "poisson"}, "Several targets"),
        ({"prior": {"sigm": dist.HalfNormal(1)}}, "sigm.*lacks.*sigma"),
        ({"prior": {"sigma": dist.Normal(0, 1)}}, "positive numbers"),
        ({"prior": {"sigma": dist.Beta(2, 2)}}, "positive numbers"),
        ({"prior": {"sigma": 3}}, "NumPyro distribution"),
    ],
)
def test_bad_roles_and_priors(linear, options, message):
    with pytest.raises(ValueError, match=message):
        ps.fit(linear[1], **{"target": "price", **options})


def test_counts_with_an_exposure_get_a_log_link_though_none_is_zero():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=50), "t": rng.uniform(40, 90, 50)})
    table["y"] = rng.poisson(table["t"])
    formula = "y ~ x + offset(log(t))"
    assert ps.Model(table, formula=formula).family == "negbinomial"
    assert ps.Model(table, "y", exposure="t").family == "negbinomial"
    assert ps.Model(table, formula=formula.replace("y", "log(y)")).family == "gaussian"
    assert ps.Model(table, formula=formula.replace("log", "np.log")).family == "negbinomial"
