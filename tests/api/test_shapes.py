"""Curves by group, and monotone and periodic inputs in formulas, against generating models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pp_stonet as ps
from pp_stonet.cli import main
from tests.unfitted import specified

RNG = np.random.default_rng(0)
GRADES = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
TABLE = pd.DataFrame(
    {
        "dose": RNG.uniform(0, 10, 240),
        "month": RNG.integers(1, 37, 240),
        "grade": pd.Series(RNG.choice(GRADES.categories, 240), dtype=GRADES),
        "site": RNG.choice(["b", "a", "c"], 240),
    }
)
MEAN = (
    np.minimum(TABLE["dose"], 4)
    + np.cos(np.pi * TABLE["month"] / 6)
    - 2 * (TABLE["grade"] == "high")
)
TABLE["y"] = RNG.normal(MEAN, 0.3)
SHORT = {"chains": 2, "draws": 100, "progress": False}
SHAPED = "y ~ net(increasing(dose), cyclic(month, 12), decreasing(grade))"


@pytest.mark.parametrize(
    ("right", "arguments", "message"),
    [
        ("net(increasing(site))", {}, "'site', whose levels have no order"),
        ("net(cyclic(month, -12))", {}, "must be a number above 0"),
        ("net(cyclic(month))", {}, "one input and its period"),
        ("net(increasing(dose), log(dose))", {}, "also reads dose freely"),
        ("net(increasing(dose), decreasing(dose))", {}, "both increasing and decreasing"),
        ("net(increasing(cyclic(month, 12)))", {}, "both repeat itself and be monotone"),
        ("cyclic(month, 12)", {}, "must be an input of a net"),
        ("increasing(dose) + net(month)", {}, "must be an input of a net"),
        ("net(log(cyclic(month, 12)))", {}, "must be an input of a net"),
        ("net(month, by=dose)", {}, "by= takes at most"),
        ("net(dose, k=3)", {}, "no other setting"),
        ("net(increasing(dose), site)", {"treatment": "site"}, "only the treatment can be"),
    ],
)
def test_a_request_that_cannot_be_kept_is_refused(right, arguments, message):
    with pytest.raises(ValueError, match=message):
        ps.Model(TABLE, formula=f"y ~ {right}", **arguments)


def test_classes_with_no_order_have_no_direction():
    with pytest.raises(ValueError, match="classes of 'site' have no order"):
        ps.Model(TABLE, formula="site ~ net(increasing(dose))")


def test_an_ordered_factor_keeps_its_order_when_its_gaps_are_modelled():
    table = TABLE.assign(grade=TABLE["grade"].mask(np.arange(240) % 20 == 0))
    description = specified(table, formula="y ~ dose + net(decreasing(grade))")[0]
    assert description.uncertain.incomplete == ["grade"]
    assert description.terms[0].signs == (-1, -1, -1)


def test_a_level_with_few_rows_gets_a_note():
    table = TABLE.assign(site=["rare"] * 3 + list(TABLE["site"][3:]))
    text = " ".join(str(ps.Model(table, formula="y ~ net(dose, by=site)")).split())
    assert "too few rows for a curve, under 10: 'rare'" in text


@pytest.fixture(scope="module")
def shaped(tmp_path_factory):
    path = tmp_path_factory.mktemp("shapes") / "fit.nc"
    ps.fit(TABLE, formula=SHAPED, family="gaussian", **SHORT).save(path)
    return ps.load(path), path


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Found .* far outside")
def test_every_draw_keeps_its_shape_also_beyond_the_data(shaped):
    fit, rows = shaped[0], TABLE.iloc[[0] * 40]
    along = fit.predict_draws(rows.assign(dose=np.linspace(-30, 50, 40)), of="mean")
    assert along.diff("row").min() > -1e-4
    assert along[..., -1].std() > 5 * along[..., 19].std()
    grades = fit.predict_draws(rows[:3].assign(grade=GRADES.categories), of="mean")
    assert grades.diff("row").max() < 1e-4
    years = fit.predict_draws(rows[:3].assign(month=[-10, 2, 12_002]), of="mean")
    assert np.abs(years.diff("row")).max() < 1e-4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The sparse prior shrinks")
def test_the_shapes_are_recovered_and_explained(shaped, tmp_path):
    fit, path = shaped
    assert np.std(fit.predict(TABLE, of="mean")["mean"] - MEAN) < 0.15
    assert fit.contrast("month", 6, 12)["mean"].item() == pytest.approx(2, abs=0.3)
    slope = fit.slope("month", rows=TABLE.assign(month=3))["mean"].item()
    assert slope == pytest.approx(-np.pi / 6, abs=0.15)
    assert list(fit.curves("month").index) == list(range(1, 13))
    season = fit.effect("month")["mean"]
    assert list(season.index) == list(range(12))
    assert season[0] - season[6] == pytest.approx(2, abs=0.3)
    assert "constraint" not in fit.diagnostics["misfits"]
    assert main(["report", str(path), "--out", str(tmp_path / "page.html")]) == 0
    assert "The curve along month" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This fit cannot be trusted")
def test_data_against_a_constraint_get_a_caution_with_the_free_formula():
    table = TABLE.assign(y=TABLE["y"] - 0.6 * np.maximum(TABLE["dose"] - 6, 0))
    fit = ps.fit(table, formula=SHAPED, family="gaussian", **SHORT)
    (caution,) = (x for x in fit.diagnostics["cautions"] if "run against" in x)
    assert "constraint on 'dose'" in caution
    assert "y ~ net(dose, cyclic(month, 12), decreasing(grade))" in caution


@pytest.mark.slow
@pytest.mark.parametrize(
    ("net", "more"), [("net(time, by=arm)", {}), ("net(time, arm)", {"treatment": "arm"})]
)
def test_a_difference_that_grows_with_time_is_that_of_the_linear_mixed_model(net, more):
    rng, who = np.random.default_rng(1), np.arange(180) // 6
    table = pd.DataFrame(
        {"who": who, "time": np.arange(180) % 6, "arm": np.array([*"abc"])[who % 3]}
    )
    slopes = rng.normal(0.8 * (np.arange(30) % 3), 0.7)[who] + rng.normal(0, 0.3, 180) / 5
    table["y"] = rng.normal(3 * np.sqrt(table["time"]) + rng.normal(size=30)[who], 0.3)
    table["y"] += slopes * table["time"]
    fit = ps.fit(table, formula=f"y ~ {net} + (1 + time | who)", **more, **SHORT)
    peer = smf.mixedlm("y ~ C(time) + arm * time", table, groups="who", re_formula="~time")
    peer = peer.fit(method="powell")
    expected = [peer.params[f"arm[T.{x}]"] + 5 * peer.params[f"arm[T.{x}]:time"] for x in "bc"]
    found = fit.contrast("arm", pairs="first", by="time").xs(5, level="time")
    error = (found["upper"] - found["lower"]) / 3.29
    assert (np.abs(found["mean"] - expected) < 0.3 * error).all()
    assert not any("cannot identify" in text for text in fit.diagnostics["cautions"])
    if not more:
        means = fit.contrast("arm", pairs="first")["mean"]
        np.testing.assert_allclose(fit.coefficients()["mean"].filter(like="arm["), means, atol=0.02)


@pytest.mark.slow
def test_a_monotone_treatment_is_not_shrunk():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(250, 3)), columns=[*"bcd"])
    table["a"] = 1 * (rng.logistic(table["b"] + table["c"]) > 0)
    noise = smf.ols("u ~ a + b + c + d", table.assign(u=rng.normal(size=250))).fit().resid
    table["y"] = 0.4 * table["a"] + 2 * table["b"] + table["c"] + noise  # least squares gives 0.4
    fit = ps.fit(table, formula="y ~ net(increasing(a), .)", treatment="a", **SHORT)
    effects = fit.contrast("a", draws=True)
    assert effects.min() > 0
    assert effects.mean() == pytest.approx(0.4, abs=0.06)
