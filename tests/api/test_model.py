"""`ps.Model`: what it says before a fit, its NumPyro function, and its way to a fit and back."""

import pickle

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from arviz_stats import mcse
from numpyro.infer.util import log_density
from scipy import stats

import pp_stonet as ps
from pp_stonet.saved import to_json
from tests.nuts import nuts_draws
from tests.unfitted import specified


def clinics(rows=96, seed=0):
    rng = np.random.default_rng(seed)
    dose, age = rng.uniform(0, 10, rows), rng.normal(50, 10, rows)
    clinic = np.arange(rows) % 8
    y = 100 + 2 * dose + 8 * np.tanh((age - 50) / 8) + rng.normal(0, 4, 8)[clinic]
    return pd.DataFrame({"dose": dose, "age": age, "clinic": clinic, "y": rng.normal(y, 3)})


TABLE = clinics()
COUNTS = TABLE.assign(y=np.random.default_rng(0).poisson(TABLE["dose"] / 4))
MIXED = {"formula": "y ~ dose + net(age) + (1 | clinic)", "hidden": (3,)}
SHORT = {"penalty": 0.01, "chains": 2, "draws": 20, "progress": False}


@pytest.mark.parametrize(
    ("table", "arguments"),
    [
        (TABLE, {}),
        (COUNTS, {}),
        (TABLE.assign(y=TABLE["y"] * (TABLE["dose"] > 4)), {"groups": "clinic"}),
        (TABLE.assign(y=pd.qcut(TABLE["y"], 3, list("abc"))), {"weights": "dose"}),
        (TABLE.assign(age=TABLE["age"].mask(TABLE.index < 9)), {"missing": "model"}),
        (TABLE, {"treatment": "dose", "hidden": (4,)}),
        (COUNTS, {"exposure": "age"}),
        (COUNTS, {"offset": "age"}),
        (clinics(6000), {"groups": "clinic"}),
    ],
    ids=[
        "numbers",
        "counts",
        "hurdle",
        "classes",
        "missing",
        "treatment",
        "exposure",
        "offset",
        "large",
    ],
)
def test_a_target_is_the_formula_with_one_net(table, arguments):
    by_target, rows = specified(table, "y", **arguments)
    by_formula, same_rows = specified(table, formula="y ~ net(.)", **arguments)
    assert to_json(by_target.specification) == to_json(by_formula.specification)
    np.testing.assert_equal(rows, same_rows)


@pytest.mark.filterwarnings("ignore:This fit cannot be trusted")
def test_a_target_its_formula_the_model_and_a_loaded_model_give_the_same_draws(tmp_path):
    fit = ps.fit(TABLE, "y", **SHORT)
    fit.save(tmp_path / "fit.nc")
    loaded = ps.load(tmp_path / "fit.nc").model
    assert str(loaded) == str(fit.model) == str(pickle.loads(pickle.dumps(fit)).model)
    for again in (ps.Model(TABLE, formula="y ~ net(.)").fit(**SHORT), loaded.fit(**SHORT)):
        for group in ("posterior", "unconstrained_posterior", "constant_data"):
            xr.testing.assert_identical(again.to_arviz()[group], fit.to_arviz()[group])
    fitted = fit.predict_draws(TABLE, of="mean").mean("row")
    np.testing.assert_allclose(fit.to_arviz()["posterior"]["Intercept"], fitted, rtol=1e-5)


def test_it_prints_its_family_terms_priors_and_columns():
    table = TABLE.assign(code=7, age=TABLE["age"].mask(TABLE.index < 3))
    formulas = ["y ~ dose + net(.) + (1 | clinic)", "sigma ~ dose"]
    model = ps.Model(table, formula=formulas, missing="indicator")
    text = " ".join(str(model).split())
    for part in (
        "Family gaussian, for y on 96 rows",
        "net(.): a StoNet of 'age', with 32 tanh units",
        "sharp truth, a net gets 32-48 tanh units, a skip path, inputs blended with their ranks",
        "(1 | clinic): normal effects for 8 groups",
        "sigma log(sigma) is the sum of: Intercept + dose: coefficients",
        f"sigma_dose ~ Normal(loc=0, scale={2.5 / TABLE['dose'].std(ddof=0):.3g})",
        "f_w1 ~ SoftLaplace",
        "missing cells: 3.1%",
        "Set aside as constant: 'code'",
    ):
        assert part in text
    assert model.priors.loc["sigma_Intercept", "prior"].startswith("Normal(loc=2.")


def test_the_prior_predictive_has_the_moments_of_the_stated_priors():
    prior = {"Intercept": dist.Normal(110, 3), "dose": dist.Normal(2, 0.5)}
    model = ps.Model(TABLE, formula="y ~ dose", prior=prior | {"sigma": dist.HalfNormal(4)})
    tree, draws = model.prior_predictive(draws=4000), 4000
    assert stats.kstest(tree["prior"]["dose"].values[0], stats.norm(2, 0.5).cdf).pvalue > 0.01
    assert stats.kstest(tree["prior"]["sigma"].values[0], stats.halfnorm(0, 4).cdf).pvalue > 0.01
    centred = TABLE["dose"] - TABLE["dose"].mean()
    sd, y = np.sqrt(9 + 0.25 * centred**2 + 16), tree["prior_predictive"]["y"]
    z = (y.mean(["chain", "draw"]) - (110 + 2 * centred)) / sd * draws**0.5
    assert np.abs(z).max() < 4
    np.testing.assert_allclose(y.std(["chain", "draw"]), sd, rtol=0.08)
    np.testing.assert_allclose(tree["observed_data"]["y"], TABLE["y"], rtol=1e-6)


def test_in_the_numpyro_function_a_weight_of_two_is_a_repeated_row():
    weights, densities = np.resize([1, 2, 3], len(TABLE)), []
    point = {"coefficients_0": np.array([0.1, 0.2]), "sigma": 0.7}
    for table, own in ((TABLE, weights), (TABLE.loc[TABLE.index.repeat(weights)], None)):
        function, arguments = ps.Model(table, formula="y ~ dose", weights=own).numpyro()
        densities.append(float(log_density(function, (), arguments, point)[0]))
    assert densities[0] == pytest.approx(densities[1], rel=1e-5)
    with pytest.raises(ValueError, match="must be small whole numbers"):
        ps.Model(TABLE, formula="y ~ dose", weights=weights / 2, measured={"dose": 1.0}).numpyro()


def test_numpyro_renders_it_and_predicts_from_it():
    function, arguments = ps.Model(TABLE, **MIXED).numpyro()
    assert "group0_spread0" in numpyro.render_model(function, model_kwargs=arguments).source
    simulate = numpyro.infer.Predictive(function, num_samples=3)
    drawn = simulate(jax.random.key(0), **arguments | {"y": None})
    assert drawn["y"].shape == (3, len(TABLE))
    assert "f_z1" not in drawn  # which the chains switch off too


@pytest.mark.slow
def test_nuts_on_the_numpyro_function_agrees_with_our_chains():
    model = ps.Model(TABLE, **MIXED, family="gaussian")
    function, arguments = model.numpyro()
    drawn = nuts_draws(function, arguments, 400, 3000, target_accept_prob=0.95, max_tree_depth=8)
    theirs = model.to_arviz(drawn)["posterior"].dataset
    ours = model.fit(penalty=0.01, chains=2, draws=3000, progress=False).to_arviz()["posterior"]
    names = ["Intercept", "dose", "sigma", "1|clinic_sigma", "1|clinic", "prediction"]
    ours, theirs = ours.dataset[names], theirs[names]
    for figure in ("mean", "sd"):
        take = xr.Dataset.mean if figure == "mean" else xr.Dataset.std
        gap = take(ours, ["chain", "draw"]) - take(theirs, ["chain", "draw"])
        error = np.hypot(mcse(ours, method=figure), mcse(theirs, method=figure))
        for name in names:
            assert np.abs(gap[name] / error[name]).max() < 4, (figure, name)
            assert (error[name] / theirs[name].std(["chain", "draw"])).max() < 0.1
    with pytest.raises(ValueError, match="group_by_chain=True"):
        model.to_arviz({site: x[0] for site, x in drawn.items()})


def test_a_papers_trainer_and_a_fit_with_no_chains_bring_their_own_defaults():
    model = ps.Model(table := COUNTS.copy(), "y")
    table["y"] *= 1000
    fit = model.fit(trainer="lasso", penalty=0.01, chains=1, draws=0, progress=False)
    np.testing.assert_allclose(fit.to_arviz()["observed_data"]["y"], COUNTS["y"], atol=1e-5)
    assert (model.family, fit.model.family) == ("negbinomial", "gaussian")
    assert "the laplace prior" in " ".join(str(fit.model).split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": "y ~ dose", "draws": 0}, "no net needs chains"),
        ({"formula": "y ~ dose + net(age)", "trainer": "sghmc"}, "one net and no other term"),
        ({"formula": "y ~ dose", "target": "y"}, "leave target out"),
        ({"formula": "y ~ dose + offset(age)"}, "scale of the offset.*'negbinomial'.*'gaussian'"),
    ],
)
def test_what_cannot_be_fitted_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ps.fit(COUNTS, **arguments)


def test_nets_coefficients_and_groups_read_a_column_alike():
    table = TABLE.assign(kind=np.resize(["AA", "AA", "Aa", "aa", "B"], len(TABLE)))
    table.loc[:2, "kind"] = None

    def levels(formula, **arguments):
        found = specified(table, formula=formula, **arguments)[0]
        return {x.levels for x in (found.encoder.factors["kind"], *found.inputs.encodings)}

    for formula in ("y ~ net(kind)", "y ~ kind"):
        with pytest.raises(ValueError, match="one spelling"):
            levels(formula)
    exact = {("AA", "Aa", "aa", "B")}
    assert levels("y ~ I(kind == 'B')") == levels("y ~ net(kind) + I(kind == 'B')") == exact
    assert levels("y ~ net(kind) + (1 | kind)") == levels("y ~ net(kind) + C(kind):dose") == exact
    rows = specified(table, formula="y ~ I(kind == 'aa')", categorical="kind")[1]
    np.testing.assert_array_equal(rows["the design"][:, 1] > 0, table["kind"][3:] == "aa")
