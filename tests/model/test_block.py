from functools import partial

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import Predictive
from scipy.special import expit

import pp_stonet as ps
from pp_stonet.model.priors.hierarchical import sharpen, unsharpen
from pp_stonet.model.tracing import build_program
from pp_stonet.posterior.start import chain_start
from pp_stonet.train.base import random_start
from tests.nuts import nuts_draws

X = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
PSI = {
    "tanh": np.tanh,
    "sigmoid": expit,
    "relu": lambda v: np.maximum(v, 0),
    "silu": lambda v: v * expit(v),
    "mixed": lambda v: np.where(np.arange(v.shape[1]) % 2, v * expit(v), np.tanh(v)),
}


def model(X, y=None, hidden=(4, 2), **options):
    net = ps.stonet("f", options.pop("inputs", 3), hidden, **options)
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(numpyro.deterministic("mean", net(X)), 0.3), obs=y)


def traced(**options):
    trace = handlers.trace(handlers.seed(model, 1)).get_trace(X, **options)
    return {name: np.asarray(site["value"], float) for name, site in trace.items()}


@pytest.mark.parametrize("activation", PSI)
def test_the_block_is_equation_2(activation):
    v = traced(activation=activation, noise=(0.3, 0.1))
    psi = PSI[activation]
    k = v["f_sparsity"]
    u1, u2, u3 = ((1 - k) * v[f"f_w{i}"] + k * v[f"f_w{i}"] ** 3 / 6 for i in (1, 2, 3))
    w1 = v["f_scale1"] * v["f_input_scale"][:, None] * u1
    w2 = v["f_scale2"] * v["f_unit_scale1"][:, None] * u2
    w3 = v["f_scale3"] * v["f_unit_scale2"][:, None] * u3
    y1 = v["f_b1"] + X @ w1 + 0.3 * v["f_z1"]
    y2 = v["f_b2"] + psi(y1) @ w2 + 0.1 * v["f_z2"]
    np.testing.assert_allclose(v["mean"], (v["f_b3"] + psi(y2) @ w3)[:, 0], rtol=1e-3, atol=1e-4)


def test_the_ard_prior_sharpens_the_first_layer_alone():
    v = traced(prior="ard", skip=True, noise=0)
    k, by_input = v["f_sparsity"], v["f_input_scale"][:, None]
    w1 = v["f_scale1"] * by_input * ((1 - k) * v["f_w1"] + k * v["f_w1"] ** 3 / 6)
    hidden = np.tanh(v["f_b2"] + np.tanh(v["f_b1"] + X @ w1) @ v["f_w2"] * v["f_scale2"])
    skipped = X @ (v["f_scaleskip"] * by_input * v["f_wskip"])
    mean = v["f_b3"] + hidden @ v["f_w3"] * v["f_scale3"] + skipped
    np.testing.assert_allclose(v["mean"], mean[:, 0], rtol=1e-3, atol=1e-4)


def test_a_skip_path_adds_a_linear_term_and_the_plain_prior_has_no_input_scales():
    v = traced(hidden=(4,), skip=True, prior="laplace", noise=0)
    hidden = np.tanh(v["f_b1"] + X @ v["f_w1"] * v["f_scale1"])
    mean = v["f_b2"] + hidden @ v["f_w2"] * v["f_scale2"] + X @ v["f_wskip"] * v["f_scaleskip"]
    np.testing.assert_allclose(v["mean"], mean[:, 0], rtol=1e-4, atol=1e-5)
    assert not {"f_input_scale", "f_z1"} & v.keys()


def test_columns_with_one_name_share_a_scale():
    v = traced(hidden=(), inputs=["a", "b", "a"])
    weight = v["f_scale1"] * v["f_input_scale"][[0, 1, 0]] * v["f_w1"][:, 0]
    np.testing.assert_allclose(v["mean"], v["f_b1"] + X @ weight, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_numpyro_runs_it_unaided():
    y = 2 * np.tanh(X[:, 0])
    prior = Predictive(model, num_samples=5)(jax.random.key(0), X)
    assert prior["f_z1"].shape == (5, 30, 4)
    assert "f_z2" in numpyro.render_model(model, (X, y)).source

    drawn = nuts_draws(model, {"X": X, "y": y, "hidden": (2,)}, 150, 100, max_tree_depth=6)
    assert np.abs(drawn["mean"][0].mean(axis=0) - y).mean() < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "gelu"}, "activation='gelu' is unknown.*tanh"),
        ({"hidden": (4, 0)}, "width in hidden must be at least 1"),
        ({"noise": (0.1,)}, "1 values for 2 hidden layers"),
        ({"noise": -1}, "noise must be finite and 0 or more"),
        ({"prior": "normal"}, "hierarchical, laplace"),
        ({"inputs": 5}, r"shape \(rows, 5\)"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        traced(**options)


@pytest.mark.parametrize("hidden", [(), (4,), (4, 2)])
def test_under_the_ard_prior_chains_start_from_the_trainers_network(hidden):
    fixed, rng = {"hidden": hidden, "prior": "ard", "skip": True}, np.random.default_rng(0)
    rows = {"X": X, "y": X[:, 0]}
    program = build_program(partial(model, **fixed), rows, {}, "y")
    estimate = random_start(program, rng)
    start = chain_start(program, estimate, rows, rng)
    trained, begun = (program.run(x, rows).passes["f"].output for x in (estimate, start))
    np.testing.assert_allclose(begun, trained, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("sparsity", [0.1, 0.7])
def test_sharpening_can_be_undone(sparsity):
    weights = np.array([-40, -0.3, 0, 1e-4, 2])
    np.testing.assert_allclose(sharpen(unsharpen(weights, sparsity), sparsity), weights)
