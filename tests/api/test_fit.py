import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import softmax

import pp_stonet as ps
from analyses.harness import coverage, width
from analyses.simulated import TRUE_INPUTS, simulate


@pytest.fixture(scope="module")
def default():
    """The default fit, on model (8) with noise that is three times as large where x1 > 0."""
    table, truth = simulate(8, 700, rows=2500)
    table["y"] = truth + (table["y"] - truth) * np.where(table["x1"] > 0, 1.2, 0.4)
    return ps.fit(table[:500], "y", draws=100, progress=False), table[500:], truth[500:]


def test_the_default_finds_the_true_inputs_with_exact_zeros(default):
    fit = default[0]
    assert fit.selected == TRUE_INPUTS
    assert fit.diagnostics["trusted"]
    trace = fit.to_arviz()["trainer"]
    assert trace["weights_left"].values[:, -1].max() < 60  # of 1,156; the truth has 8
    assert 0.7 < trace["acceptance"].values[:, -1].min() < 0.95


def test_the_defaults_intervals_hold_their_level_and_follow_the_noise(default):
    fit, test, truth = default
    assert coverage(fit.predict(test, method="eve"), test["y"]) == pytest.approx(0.9, abs=0.035)
    assert coverage(fit.predict(test, of="mean"), truth) > 0.8
    found = fit.predict(test)
    assert coverage(found, test["y"]) == pytest.approx(0.9, abs=0.035)
    assert width(found[test["x1"] > 0.5]) > 1.8 * width(found[test["x1"] < -0.5])


def test_far_from_the_data_a_bounded_network_is_still_unsure(default):
    fit, test, _ = default
    with pytest.warns(UserWarning, match="far outside"):
        far = fit.predict(test[:20].assign(x5=15.0), method="eve")
    assert width(far) > 4 * width(fit.predict(test[:20], method="eve"))


@pytest.mark.slow
def test_classes_from_a_table_with_text_booleans_and_gaps(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=900),
            "site": rng.choice(["north", "south", "west"], 900),
            "tagged": rng.random(900) < 0.5,
        }
    )
    logits = [2 * table["size"], 3.0 * (table["site"] == "west"), np.full(900, 0.5)]
    truth = softmax(np.column_stack(logits), axis=1)
    labels = np.array(["=ant", "bee", "cow"])
    table["kind/class"] = labels[(rng.random((900, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    table.loc[::50, "size"] = np.nan
    fit = ps.fit(
        table[:600],
        "kind/class",
        hidden=(6,),
        penalty=0.004,
        chains=2,
        sampler="langevin",
        progress=False,
    )
    fit.save(tmp_path / "fit.nc")
    fit, new = ps.load(tmp_path / "fit.nc"), table[600:]

    assert fit.selected == ["size", "site"]
    found = fit.predict(new)
    mean, lower, upper = (found.filter(like=f"{k}[").to_numpy() for k in ("mean", "lower", "upper"))
    assert np.abs(mean - truth[600:]).mean() < 0.05
    assert ((lower < truth[600:]) & (truth[600:] < upper)).mean() > 0.75
    assert list(found["label"]) == list(labels[mean.argmax(axis=1)])
    drawn = (fit.predict_draws(new) == "bee").mean(["chain", "draw"])
    assert np.abs(drawn - found["mean[bee]"]).max() < 0.1
    own = fit.predict_draws(new, of="mean").sel(
        {"class": xr.DataArray(list(new["kind/class"]), dims="row")}
    )
    np.testing.assert_allclose(np.exp(fit.log_likelihood(new)), own, rtol=1e-4)
    with pytest.warns(UserWarning, match="under-covers"):
        eve = fit.predict(new, method="eve")
    assert np.abs(eve.filter(like="mean[").to_numpy() - truth[600:]).mean() < 0.07


def test_the_same_seed_gives_the_same_numbers(linear, refit_linear):
    fit, table, _ = linear
    xr.testing.assert_identical(refit_linear(table).to_arviz(), fit.to_arviz())
    other = refit_linear(table, seed=1).to_arviz()["posterior"]["sigma"]
    assert not np.array_equal(other, fit.to_arviz()["posterior"]["sigma"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"target": None}, "No target was given"),
        (None, {"target": "prise"}, "prise.*price"),
        (None, {"drop": ["d"]}, "'d'"),
        (lambda t: t.assign(a=t["a"].mask(t.index == "case 3", np.inf)), {}, "'a'.*infinit"),
        (lambda t: t[:5], {}, "Too few rows"),
        (None, {"family": "tweedie"}, "family='tweedie' is unknown.*gaussian"),
        (None, {"trainer": "adam"}, "trainer='adam' is unknown.*sghmc"),
        (None, {"penalty": -1}, "penalty must be finite and 0 or more"),
        (None, {"chains": 0}, "chains must be at least 1"),
        (None, {"temperature": 2}, "classes only"),
    ],
)
def test_bad_input_to_fit(linear, change, options, message):
    table = change(linear[1]) if change else linear[1]
    with pytest.raises(ValueError, match=message):
        ps.fit(table, **{"target": "price", **options})


@pytest.mark.parametrize("level", [0, 1, 90, -0.1, float("nan")])
def test_a_level_outside_0_and_1(linear, level):
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        linear[0].predict(linear[2], level)


def test_bad_input_to_predict(linear, refit_linear):
    fit, table, new = linear
    with pytest.raises(ValueError, match="'b'"):
        fit.predict(new.drop(columns="b"))
    with pytest.raises(ValueError, match="of='median' is unknown"):
        fit.predict(new, of="median")
    with pytest.raises(ValueError, match='no posterior.*method="eve"'):
        refit_linear(table, draws=0).predict(new)
