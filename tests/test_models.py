"""Each example in models/ recovers the truth that it simulates."""

import numpy as np
import pytest

import pp_stonet as ps
from analyses.harness import coverage
from models import (
    classifier,
    counts,
    partially_linear,
    random_intercepts,
    regression,
    survival,
    varying_noise,
)
from pp_stonet.results.fit import model_of

# The Lasso network skips the latents' HMC, which is most of the compilation.
QUICK = {"penalty": 0.005, "chains": 2, "draws": 150, "trainer": "lasso"}


def fitted(example, **options):
    rows, truth = example.simulate(np.random.default_rng(0))
    fit = example.fit(rows, progress=False, **{**QUICK, **options})
    return fit, truth, *example.simulate(np.random.default_rng(1), 250)


def draws(fit, name):
    values = model_of(fit).tree["posterior"][name].values
    return values.reshape(-1, *values.shape[2:])


def agrees(fit, name, truth):
    return abs(draws(fit, name).mean() - truth) < 3 * draws(fit, name).std()


@pytest.mark.slow
def test_regression():
    fit, _, new, mean = fitted(regression, penalty=0.015)
    assert fit.selected == ["x0", "x1", "x2", "x3", "x4"]
    assert agrees(fit, "sigma", 1.0)
    assert coverage(fit.predict(new, of="mean"), mean) > 0.8


def test_classifier_and_its_sets():
    fit, _, new, probabilities = fitted(classifier)
    assert fit.selected == ["x0", "x1"]
    assert np.abs(fit.predict(new).filter(like="mean").to_numpy() - probabilities).mean() < 0.05
    held = classifier.simulate(np.random.default_rng(2), 1000)[0]
    for sets, most in ((fit.predict_set(new), 1), (fit.conformalize(held).predict_set(new), 0.94)):
        mass = [row[list(labels)].sum() for row, labels in zip(probabilities, sets, strict=True)]
        assert 0.87 < np.mean(mass) < most
        assert sets.map(len).mean() < 2.3


@pytest.mark.slow
def test_each_block_finds_its_own_inputs():
    fit, _, new, sigma = fitted(varying_noise)
    chosen = fit.importance().query("selected").index
    assert sorted(chosen) == [("mean", "x0"), ("mean", "x1"), ("noise", "x2")]
    assert np.abs(np.log(fit.predict(new, of="sigma")["median"] / sigma)).mean() < 0.12
    with pytest.raises(ValueError, match="of='noise' is unknown.*sigma"):
        fit.predict(new, of="noise")


@pytest.mark.slow
def test_counts():
    fit, _, new, rate = fitted(counts)
    assert agrees(fit, "dispersion", 0.25)
    assert np.abs(np.log(fit.predict(new, of="rate")["median"] / rate)).mean() < 0.1


def test_random_intercepts_and_a_new_group(tmp_path):
    fit, effect, *_ = fitted(random_intercepts)
    assert agrees(fit, "spread", effect.std())
    assert np.corrcoef(draws(fit, "effect").mean(axis=0), effect)[0, 1] > 0.95
    # Centred, the block leaves the level to the intercept.
    level = draws(fit, "intercept") + draws(fit, "effect").mean(axis=1)
    assert level.std() < 0.05
    assert level.mean() == pytest.approx(1 + effect.mean(), abs=0.15)

    fit.save(tmp_path / "fit.nc")
    fit = ps.load(tmp_path / "fit.nc", model=random_intercepts.model)
    assert fit.to_arviz()["prior"]["effect"].dims == ("chain", "draw", "clinic")
    assert fit.priors.loc["intercept", "prior"] == "Normal(loc=0, scale=2)"
    new = {"X": np.zeros((3, 4)), "clinic": [0, 25, 25]}
    with pytest.raises(ValueError, match="new groups.*fixed="):
        fit.predict(new)
    means = fit.predict_draws(new, of="mean", fixed={"clinics": 26}).values.reshape(-1, 3)
    np.testing.assert_array_equal(means[:, 1], means[:, 2])
    fresh = (means[:, 1] - means[:, 0] + draws(fit, "effect")[:, 0]) / draws(fit, "spread")
    assert abs(fresh.mean()) < 3 / len(fresh) ** 0.5
    assert fresh.std() == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_a_treatment_effect_is_not_confounded():
    fit, effect, new, _ = fitted(partially_linear)
    assert agrees(fit, "effect", effect)
    assert draws(fit, "effect").std() < 0.08
    assert np.polyfit(new["t"], new["y"], 1)[0] > effect + 0.4


@pytest.mark.slow
def test_censored_times():
    fit, _, new, median = fitted(survival)
    assert agrees(fit, "shape", 2.0)
    assert np.abs(np.log(fit.predict({"X": new["X"]})["median"] / median)).mean() < 0.08
    # A censored row's likelihood is its chance of surviving.
    found = fit.log_likelihood(new).mean(["chain", "draw"]).values[new["censored"]]
    truth = -(np.log(2) * (new["time"] / median) ** 2)[new["censored"]]
    assert np.abs(found - truth).mean() < 0.06
