"""Free baselines, late entry, strata and known errors, against statsmodels and known truths."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import pp_stonet as ps
from tests.unfitted import specified

SHORT = {"chains": 2, "draws": 250, "progress": False}


def cured(seed=0, rows=500):
    """Hazards that fall to nothing in one centre and rise in the other. Log hazard ratio 0.7."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.integers(2, size=rows), "centre": rng.choice([*"ab"], rows)})
    hazard, is_a = rng.exponential(np.exp(-0.7 * table["x"])), table["centre"] == "a"
    time = np.where(is_a, -np.log(np.maximum(1 - hazard / 0.6, 1e-30)), 6 * hazard**0.5)
    end = rng.uniform(5, 10, rows)
    return table.assign(time=np.minimum(time, end), event=1 * (time < end))


TABLE = cured()


def test_rs_coding_of_events_is_read_where_both_values_occur():
    formula = "Surv(time, event) ~ x"
    (description, plain), (_, coded) = (
        specified(TABLE.assign(event=TABLE["event"] + k), formula=formula) for k in (0, 1)
    )
    assert description.family.name == "royston_parmar"
    np.testing.assert_equal(coded, plain)
    with pytest.raises(ValueError, match="'event'"):
        specified(TABLE.assign(event=2), formula=formula)


@pytest.mark.parametrize(
    ("changed", "formula", "message"),
    [
        ({"entry": 5.0}, "Surv(entry, time, event) ~ x", "entry"),
        ({"error": -1.0}, "se(time, error) ~ x", "'error'"),
        ({}, "time ~ x + strata(centre)", "royston_parmar"),
    ],
)
def test_a_bad_response_is_named(changed, formula, message):
    with pytest.raises(ValueError, match=message):
        specified(TABLE.assign(**changed), formula=formula)


@pytest.mark.slow
def test_strata_and_late_entry_give_coxs_ratio_and_kaplan_meiers_curves(tmp_path):
    # Each long row is split in two, as for an input that changes in time. That changes no estimate.
    long = TABLE["time"] > 2
    early = TABLE.assign(entry=0.0, time=TABLE["time"].clip(upper=2), event=TABLE["event"] * ~long)
    split = pd.concat([early, TABLE[long].assign(entry=2.0)], ignore_index=True)
    formula = "Surv(entry, time, event) ~ x + strata(centre)"
    ps.fit(split, formula=formula, **SHORT).save(tmp_path / "fit.nc")
    fit = ps.load(tmp_path / "fit.nc")
    cox = PHReg(TABLE["time"], TABLE[["x"]], TABLE["event"], strata=TABLE["centre"]).fit()
    logs = np.log(fit.to_arviz()["posterior"]["hazard_ratio"].values)
    assert logs.mean() == pytest.approx(cox.params[0], abs=0.25 * cox.bse[0])
    assert logs.std() == pytest.approx(cox.bse[0], rel=0.15)
    for _, own in TABLE.groupby("centre"):
        steps = SurvfuncRight(own["time"], own["event"])
        expected = steps.surv_prob[np.searchsorted(steps.surv_times, [1, 4, 7]) - 1]
        found = fit.survival(own, [1, 4, 7])["mean"].groupby("time").mean()
        np.testing.assert_allclose(found, expected, atol=0.03)
    assert not fit.diagnostics["misfits"]


@pytest.mark.slow
def test_a_meta_analysis_has_the_posterior_of_quadrature():
    rng = np.random.default_rng(0)
    error = rng.uniform(0.1, 0.6, 15)
    y = rng.normal(-0.7, np.hypot(0.5, error))
    table = pd.DataFrame({"y": y, "error": error, "study": range(15)})
    flat = {"Intercept": dist.Normal(0, 100), "1|study_sigma": dist.HalfNormal(1)}
    fit = ps.fit(table, formula="se(y, error) ~ (1 | study)", prior=flat, **SHORT | {"draws": 1000})
    tau = np.linspace(0, 4, 2000)
    weights = 1 / (tau[:, None] ** 2 + error**2)
    mean = weights @ y / weights.sum(axis=1)
    logs = (np.log(weights) - weights * (y - mean[:, None]) ** 2).sum(axis=1)
    mass = np.exp((logs - np.log(weights.sum(axis=1)) - tau**2) / 2)
    expected = np.average([mean, tau], axis=1, weights=mass)
    found = fit.coefficients()["mean"]
    np.testing.assert_allclose(found[["Intercept", "1|study_sigma"]], expected, atol=0.02)
    assert "sigma" not in found


@pytest.mark.slow
@pytest.mark.parametrize("family", ["beta_binomial", "ordered_beta"])
def test_shares_recover_their_parameters(family):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "n": 20})
    link, truth = -0.5 + 0.8 * table["x"], {"Intercept": -0.5, "x": 0.8, "kappa": 6}
    share, latent = rng.beta(6 * expit(link), 6 * expit(-link)), rng.logistic(link)
    if family == "beta_binomial":
        table["y"], given = rng.binomial(20, share), {"formula": "p(y, n) ~ x", "family": family}
    else:
        table["y"] = np.where((latent > -2) & (latent < 1.5), share, latent > 0)
        truth, given = truth | {"cutpoints[0]": -2, "cutpoints[1]": 1.5}, {"formula": "y ~ x"}
    fit = ps.fit(table, **given, **SHORT)
    found = fit.coefficients().loc[list(truth)]
    assert (np.abs(found["mean"] - list(truth.values())) < 3 * found["sd"]).all()
    assert (found["sd"] < 0.15 * np.abs(list(truth.values()))).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This fit cannot be trusted")  # the mean from 0 is unknown
def test_where_all_rows_enter_late_survival_is_of_those_who_reach_the_first_entry():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.arange(600) % 2, "entry": np.linspace(5, 6, 600), "event": 1})
    table["time"] = table["entry"] + rng.exponential(1 + table["x"])
    fit = ps.fit(table, formula=["Surv(entry, time, event) ~ x", "alpha ~ x"], **SHORT)
    found = fit.survival(table[:1], [2, 5, 6])["mean"]
    np.testing.assert_allclose(found, [1, 1, np.exp(-1)], atol=0.06)
    means = 5 + np.array([1, 2]) * (1 - np.exp(-3 / np.array([1, 2])))
    np.testing.assert_allclose(fit.curves("x", time=8)["mean"], means, atol=0.15)
    assert fit.contrast("x", time=8)["mean"].item() == pytest.approx(np.diff(means)[0], abs=0.2)
