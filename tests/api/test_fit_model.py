import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import pp_stonet as ps
from pp_stonet.model.tracing import build_program
from pp_stonet.posterior.start import chain_start
from pp_stonet.train.base import random_start

EFFECT = np.array([-0.6, 0.0, 0.2, 0.4])


def clinics_model(X, clinic, clinics, y=None):
    net = ps.stonet("f", ["dose", "age"], hidden=(3,))
    effect = numpyro.sample("effect", dist.Normal(0, 0.5).expand([clinics]))
    numpyro.deterministic("contrast", effect[3] - effect[0])
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Poisson(jnp.exp(net(X) + effect[clinic])), obs=y)


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    rows = {"X": rng.normal(size=(400, 2)), "clinic": rng.integers(4, size=400)}
    rate = np.exp(1.5 + np.tanh(2 * rows["X"][:, 0]) + EFFECT[rows["clinic"]])
    fit = ps.fit_model(
        clinics_model,
        {**rows, "y": rng.poisson(rate)},
        {"clinics": 4},
        coords={"site": list("ABCD")},
        dims={"effect": ["site"]},
        penalty=0.01,
        chains=2,
        sampler="langevin",
        progress=False,
    )
    return fit, rows, rate


def test_a_users_model_recovers_its_truth(counts):
    fit, rows, rate = counts
    assert fit.selected == ["dose"]
    posterior = fit.to_arviz()["posterior"]
    assert list(posterior["effect"]["site"].values) == list("ABCD")
    assert abs(posterior["contrast"].mean() - 1.0) < 3 * posterior["contrast"].std() < 0.3
    found = fit.predict(rows)
    assert np.abs(np.log(found["mean"] / rate)).mean() < 0.1
    assert np.abs(found["upper"] - stats.poisson.ppf(0.95, rate)).mean() < 1
    assert (found["upper"] % 1 == 0).all()


def test_what_it_cannot_answer_is_an_error(counts):
    fit, rows, _ = counts
    for unknown in (99, -1):
        with pytest.raises(ValueError, match="'clinic'.*index that the model has no entry for"):
            fit.predict({"X": rows["X"][:1], "clinic": [unknown]})
    with pytest.raises(ValueError, match=r"lack \['clinic'\]"):
        fit.predict({"X": rows["X"]})
    with pytest.raises(ValueError, match="new observation needs normal or log-normal noise"):
        fit.predict(rows, method="eve")
    with pytest.raises(ValueError, match='trainer="iro" needs a model'):
        ps.fit_model(clinics_model, {**rows, "y": rows["clinic"]}, {"clinics": 4}, trainer="iro")


def test_loading_needs_the_same_model(counts, tmp_path):
    fit, rows, _ = counts
    fit.save(tmp_path / "fit.nc")
    assert ps.load(tmp_path / "fit.nc", model=clinics_model).predict(rows).equals(fit.predict(rows))
    with pytest.raises(ValueError, match="Pass the function back"):
        ps.load(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match=r"not the model that was fitted.*'effect'"):
        ps.load(tmp_path / "fit.nc", model=clinics_model, fixed={"clinics": 5})


GAIN = 1.0
ONE = {"trainer": "lasso", "penalty": 0.0, "chains": 1, "draws": 0, "progress": False}


def reads_a_global(X, y=None):
    net = ps.stonet("f", 1, (), prior="laplace")
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(GAIN * X[:, 0] + net(X), 1), obs=y)


def test_a_changed_global_is_seen_when_fitting_and_when_loading(monkeypatch, tmp_path):
    X = np.linspace(-1, 1, 40)[:, None]
    rows = {"X": X, "y": 3 * X[:, 0]}
    fit = ps.fit_model(reads_a_global, rows, **ONE)
    fit.save(tmp_path / "fit.nc")
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    refit = ps.fit_model(reads_a_global, rows, **ONE)
    assert [f.edges()["weight"][0] for f in (fit, refit)] == pytest.approx([2, 1], abs=0.02)
    with pytest.raises(ValueError, match="not the model that was fitted"):
        ps.load(tmp_path / "fit.nc", model=reads_a_global)


def weighted(X, w, y=None):
    net = ps.stonet("f", 1, ())
    with numpyro.plate("row", len(X)), numpyro.handlers.scale(scale=w):
        numpyro.sample("y", dist.Normal(net(X), 1), obs=y)


def test_a_layerwise_trainer_does_not_drop_row_weights():
    rows = {"X": np.ones((20, 1)), "w": np.linspace(1, 2, 20), "y": np.zeros(20)}
    with pytest.raises(ValueError, match="no weights or offset"):
        ps.fit_model(weighted, rows, trainer="sghmc")


def random_intercepts(X, clinic, y=None):
    net = ps.stonet("f", 1, ())
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    effect = numpyro.sample("effect", dist.Normal(0, spread).expand([25]))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Poisson(jnp.exp(net(X) + effect[clinic])), obs=y)


@pytest.mark.slow
def test_chains_recover_a_spread_that_the_trainer_takes_for_zero():
    rng = np.random.default_rng(0)
    rows = {"X": rng.normal(size=(1000, 1)), "clinic": rng.integers(25, size=1000)}
    rows["y"] = rng.poisson(
        np.exp(0.5 + 0.5 * rows["X"][:, 0] + rng.normal(0, 0.15, 25)[rows["clinic"]])
    )
    options = {**ONE, "chains": 2, "draws": 250, "sampler": "langevin"}
    tree = ps.fit_model(random_intercepts, rows, **options).to_arviz()
    assert np.exp(tree["sparse_estimates"]["spread"]).max() < 0.01
    lower, upper = tree["posterior"]["spread"].quantile([0.025, 0.975]).values
    assert 0.02 < lower < 0.15 < upper < 0.3


def two_scales(X, group, y=None):
    net = ps.stonet("f", 1, hidden=(2,))
    spread, sigma = (numpyro.sample(name, dist.HalfNormal(1.0)) for name in ("spread", "sigma"))
    effect = numpyro.sample("effect", dist.Normal(jnp.zeros(3), spread))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X) + effect[group], sigma), obs=y)


def test_chains_keep_the_trained_noise_but_not_a_collapsed_spread():
    rows = {"X": np.ones((6, 1), "f"), "group": np.arange(6) % 3, "y": np.zeros(6, "f")}
    program, rng = build_program(two_scales, rows, {}, "y"), np.random.default_rng(0)
    estimate = random_start(program, rng) | {"spread": np.array(-9.0), "sigma": np.array(-5.0)}
    start = chain_start(program, estimate, rows, rng)
    assert (start["spread"], start["sigma"]) == (0, -5)
