"""`treatment=`, on data from known generating models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import pp_stonet as ps

QUICK = {"hidden": (6,), "penalty": 0.01, "chains": 2, "draws": 150, "progress": False}


def patients(rows=500):
    """The effect is 0.5 for the young and 2.5 for the old; `risk` and `load` confound it."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["risk", "load", "other"])
    table["old"] = rng.integers(2, size=rows)
    shared = table["risk"] + np.abs(table["load"]) - 0.8
    treated = rng.random(rows) < expit(shared)
    y = treated * (0.5 + 2 * table["old"]) + shared + rng.normal(0, 0.5, rows)
    return table.assign(drug=np.where(treated, "new", "dummy"), y=y)


@pytest.fixture(scope="module")
def fit():
    return ps.fit(patients(), "y", treatment="drug", **QUICK)


def test_the_effects_are_recovered_and_every_account_of_them_agrees(fit, recwarn):
    average, by_age = fit.contrast("drug", level=0.99), fit.contrast("drug", by="old", level=0.99)
    assert not recwarn
    assert average["lower"].item() < 0.5 + 2 * patients()["old"].mean() < average["upper"].item()
    np.testing.assert_allclose(by_age["mean"], [0.5, 2.5], atol=0.25)
    effect = average["mean"].item()
    assert fit.coefficients()["mean"]["average_effect"] == pytest.approx(effect, rel=1e-4)
    assert fit.importance()["gradient"]["drug"] == pytest.approx(effect, rel=1e-3)
    assert np.diff(fit.effect("drug")["mean"]).item() == pytest.approx(effect, rel=1e-3)
    assert fit.selected == ["risk", "load", "old", "drug"]
    with pytest.warns(UserWarning, match="shrinks"):
        slope = fit.slope("risk")["mean"].item()
    assert fit.importance()["gradient"]["risk"] == pytest.approx(slope, rel=5e-3)
    text = " ".join(fit.summary().split())
    assert f"drug = 'new' against 'dummy': {effect:.3g} [" in text
    assert "The effect is highest where old is 1" in text
    assert "every common cause" in text


def test_it_is_saved_extended_and_reported(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, new = ps.load(tmp_path / "fit.nc"), patients()[:5]
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    assert loaded.summary() == fit.summary()
    longer = loaded.extend(draws=50, progress=False)
    assert longer.to_arviz()["posterior"]["average_effect"].shape == (2, 200)
    loaded.report(tmp_path / "fit.html")
    assert "The propensity, by level" in (tmp_path / "fit.html").read_text(encoding="utf-8")


def test_no_overlap_is_a_problem():
    table = patients()
    table["drug"] = np.where(table["risk"] > 0, "new", "dummy")
    with pytest.warns(UserWarning, match="hardly any overlap"):
        assert not ps.fit(table, "y", treatment="drug", **QUICK).diagnostics["trusted"]


@pytest.mark.slow
def test_three_levels_under_a_formula_with_group_effects():
    rng, table = np.random.default_rng(1), patients()
    odds = np.outer(table["risk"], [0, 0.7, -0.7])
    arm = (softmax(odds, axis=1).cumsum(axis=1) < rng.random((500, 1))).sum(axis=1)
    table["ward"] = rng.integers(20, size=500)
    mean = np.array([0, 1, -2])[arm] + table["risk"] + rng.normal(size=20)[table["ward"]]
    table = table.assign(drug=np.array(list("abc"))[arm], y=mean + rng.normal(0, 0.3, 500))
    fit = ps.fit(table, formula="y ~ net(.) + (1 | ward)", treatment="drug", **QUICK)
    found = fit.coefficients()["mean"][["average_effect[b]", "average_effect[c]"]]
    np.testing.assert_allclose(found, [1, -2], atol=0.12)


@pytest.mark.slow
def test_under_adaptive_noise_an_effect_on_the_tail_counts_in_the_mean():
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=1500), rng.integers(2, size=1500)
    # Both arms have a mean of x, but the treated one's median is 0.38 lower.
    noise = np.where(treated, rng.lognormal(0, 0.8, 1500) - np.exp(0.32), rng.normal(size=1500))
    table = pd.DataFrame({"x": x, "t": treated, "y": x + noise})
    found = ps.fit(table, "y", treatment="t", family="adaptive", **QUICK).contrast("t", level=0.99)
    assert -0.25 < found["lower"].item() < 0 < found["upper"].item() < 0.25


@pytest.mark.slow
def test_a_dose_on_counts():
    rng, table = np.random.default_rng(2), patients().drop(columns="drug")
    table["dose"] = 50 + 10 * (table["risk"] + rng.normal(size=500))
    mean = np.exp(0.02 * table["dose"] + 0.3 * table["risk"])
    fit = ps.fit(
        table.assign(y=rng.poisson(mean)), "y", treatment="dose", family="poisson", **QUICK
    )
    found = fit.slope("dose", level=0.99).iloc[0]
    assert found["lower"] < 0.02 * mean.mean() < found["upper"] < 0.03 * mean.mean()
    assert fit.diagnostics["lack_of_overlap"] == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": "dose"}, "'dose' is not an input"),
        ({"treatment": "drug", "drop": ["drug"]}, "'drug' is not an input"),
        ({"treatment": "other"}, "row 3.*without a treatment"),
        ({"treatment": "drug", "draws": 0}, "treatment= needs chains"),
    ],
)
def test_bad_arguments(options, message):
    table = patients()
    table.loc[2, "other"] = np.nan
    with pytest.raises(ValueError, match=message):
        ps.fit(table, "y", **options)
