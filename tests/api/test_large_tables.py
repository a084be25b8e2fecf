"""The default route above 5,000 rows, on a table whose truth is known."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.stats import norm

import pp_stonet as ps
from pp_stonet.posterior.chains import kernel_for
from pp_stonet.train.options import Options
from tests.unfitted import specified

pytestmark = pytest.mark.slow


def simulated(rows, seed):
    """Two modes whose shares depend on `side`; `setting` has an effect for each of its values."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.5, (2, 40))
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["wave", "side", "idle"])
    setting, shop = rng.integers(40, size=(2, rows))
    low = np.sin(15 * table["wave"]) + effects[0, setting] + effects[1, shop]
    share = norm.cdf(2 * table["side"])
    y = low + 4 * (rng.random(rows) < share) + rng.normal(0, 0.3, rows)
    table = table.assign(setting=setting / 7, shop=[f"s{k}" for k in shop], y=y)
    return table, low, share


@pytest.fixture(scope="module")
def fit():
    return ps.fit(simulated(6000, 1)[0], "y", chains=2, penalty=0.001, progress=False)


def test_it_finds_both_modes_the_detail_and_the_inputs(fit):
    new, low, share = simulated(1000, 2)
    best = np.log(
        (1 - share) * norm.pdf(new["y"], low, 0.3) + share * norm.pdf(new["y"], low + 4, 0.3)
    )
    found = np.log(np.exp(fit.log_likelihood(new)).mean(["chain", "draw"]))
    assert best.mean() - found.mean() < 0.1  # one normal loses over a nat
    ends, means = fit.predict(new), fit.predict(new, of="mean")
    assert new["y"].between(ends["lower"], ends["upper"]).mean() == pytest.approx(0.9, abs=0.03)
    assert (low + 4 * share).between(means["lower"], means["upper"]).mean() > 0.8
    np.testing.assert_allclose(fit.predict(new[:5], of="link"), means[:5], atol=1e-4)
    assert {"wave", "side", "setting", "shop"} <= set(fit.selected)
    assert "idle" not in fit.selected


def test_an_effect_curve_counts_the_mixtures_shares(fit):
    curve = fit.effect("side", points=5)["mean"]
    truth = 4 * norm.cdf(2 * curve.index.to_numpy(float))
    np.testing.assert_allclose(curve - curve.mean(), truth - truth.mean(), atol=0.25)


def test_a_curve_warns_of_what_single_values_add(fit):
    with pytest.warns(UserWarning, match="single values"):
        fit.effect("setting", points=3)


def test_the_verdict_rests_on_held_out_rows_and_outlasts_saving(fit, tmp_path):
    figures = fit.diagnostics
    assert figures["trusted"]
    assert figures["held_out_rows"] == 750
    assert "R-hat" in fit.summary()
    fit.save(tmp_path / "fit.nc")
    again, new = ps.load(tmp_path / "fit.nc"), simulated(5, 3)[0]
    pd.testing.assert_frame_equal(again.predict(new), fit.predict(new))
    longer = again.extend(10, progress=False).diagnostics
    assert (longer["draws"], longer["loo_coverage"]) == (110, figures["loo_coverage"])
    assert np.isfinite(again.predict(new, method="eve")).all(axis=None)


@pytest.mark.parametrize("site", ["f_sparsity", "noise_tail", "value_scale"])
def test_a_prior_for_a_site_that_the_model_lacks_does_not_change_the_model(site):
    with pytest.raises(ValueError, match=f"'{site}'.*this model lacks.*f_input_scale"):
        ps.Model(simulated(6000, 1)[0], "y", prior={site: dist.Beta(2.0, 2.0)})


@pytest.mark.parametrize(
    ("model", "sampler"),
    [
        ({"target": "y", "groups": "subject"}, "langevin"),
        ({"formula": "y ~ net(wave) + (1 | subject)"}, "hmc"),
    ],
)
def test_small_groups_get_exact_chains_only_beside_a_lean_network(model, sampler):
    table = simulated(6000, 1)[0][["wave", "y"]].assign(subject=np.arange(6000) // 3)
    description, rows = specified(table, **model)
    assert kernel_for(description.program(rows), len(table), Options()).name == sampler


def test_uncertain_inputs_keep_the_small_tables_family():
    table = simulated(6000, 1)[0]
    assert ps.Model(table, "y").family == "mixture"
    assert ps.Model(table, "y", measured={"wave": 0.1}).family == "adaptive"
