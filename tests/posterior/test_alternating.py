"""Chains over row latents. With the identity activation the latents integrate out exactly."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from numpyro.diagnostics import effective_sample_size
from scipy import stats

import pp_stonet as ps
from pp_stonet.model.tracing import build_program
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.latent_noise import Line
from pp_stonet.posterior.target import Target
from tests.nuts import nuts_draws
from tests.unfitted import specified

SIGMA = 0.4


def layered():
    net = ps.stonet("f", 1, hidden=(1,), activation="identity", noise="learn", prior="ard")
    numpyro.deterministic("slope", (net.weights["f_w1"] @ net.weights["f_w2"])[0, 0])
    numpyro.deterministic("loading", net.noise[0] * net.weights["f_w2"][0, 0])
    numpyro.deterministic("level", net.forward(jnp.zeros((1, 1))).output[0])
    return net


def with_latents(X, y=None):
    net = layered()
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), SIGMA), obs=y)


def integrated(X, y):
    net = layered()
    sd = jnp.hypot(net.noise[0] * net.weights["f_w2"][0, 0], SIGMA)
    numpyro.sample("y", dist.Normal(net.forward(X).output, sd), obs=y)


def assert_same_mean(first, second):
    errors = [x.var() / min(effective_sample_size(x), x.size) for x in (first, second)]
    assert abs(first.mean() - second.mean()) < 4 * np.sqrt(sum(errors))


@pytest.mark.slow
def test_weights_noise_and_latents_follow_the_exact_gaussian_posterior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1)).astype("f")
    y = (0.5 + X[:, 0] + rng.normal(0, 0.7, 60)).astype("f")
    rows = {"X": X, "y": y}
    fit = ps.fit_model(with_latents, rows, penalty=0.0, chains=2, draws=1000, progress=False)
    exact, tree = nuts_draws(integrated, rows, 500, 3000), fit.to_arviz()
    ours = {
        name: tree["posterior"][name].values for name in ("slope", "loading", "level", "f_noise")
    }
    for own in (exact, ours):
        own["size"], own["f_noise"] = abs(own["loading"]), own["f_noise"][..., 0]
    for name in ("slope", "level", "size", "f_noise"):
        assert_same_mean(ours[name], exact[name])
        assert_same_mean(*((x[name] - exact[name].mean()) ** 2 for x in (ours, exact)))

    slope, level, loading = (ours[name][..., None] for name in ("slope", "level", "loading"))
    residual, variance = y - level - slope * X[:, 0], loading**2 + SIGMA**2
    z = tree["row_latents"]["f_z1"].values[..., 0]
    standard = (z - loading * residual / variance) * np.sqrt(variance) / SIGMA
    assert np.abs(standard.mean(axis=(0, 1))).max() < 0.1
    assert (standard**2).mean() == pytest.approx(1, abs=0.02)
    densities = stats.norm.logpdf(residual, 0, np.sqrt(variance))
    np.testing.assert_allclose(tree["log_likelihood"]["y"], densities, atol=2e-3)
    ends = fit.predict(rows)["upper"].to_numpy()
    covered = stats.norm.cdf(ends - y + residual, 0, np.sqrt(variance)).mean()
    assert covered == pytest.approx(0.95, abs=0.003)


def test_xi_is_found_again_from_the_sites():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=["y", "a", "b"]).assign(
        g=[0, 1, 2, 3] * 10
    )
    description, rows = specified(table, formula="y ~ a + net(b) + (1 | g)", hidden=(3,), noise=0.0)
    program = description.program(rows)
    x = {s.name: rng.normal(0, 0.5, s.shape).astype("f") for s in program.global_sites}
    target, centre = Target(program, rows, np.ones(40, "f"), 1), np.zeros((40, 1), "f")
    found = jax.jit(
        lambda x: output_layer.xi_of(target, centre, output_layer.restore(target, centre, x)[0])
    )(x)
    assert len(found) == 4
    for name, value in found.items():
        np.testing.assert_allclose(value, x[name], atol=1e-3)


def test_noise_follows_by_a_one_to_one_map_with_the_stated_jacobian():
    def model(X, y=None):
        net = ps.stonet("f", 2, hidden=(3, 2), noise=0.6, prior="ard")
        numpyro.sample("y", dist.Normal(net(X), 0.1), obs=y)

    rng = np.random.default_rng(0)
    rows = {"X": rng.normal(size=(4, 2)).astype("f"), "y": rng.normal(size=4).astype("f")}
    program = build_program(model, rows, {}, "y")
    z = {s.name: rng.normal(0, 0.7, s.shape).astype("f") for s in program.global_sites}
    zeta = {s.name: rng.normal(size=(4, *s.shape)).astype("f") for s in program.live_sites}
    target = Target(program, rows, np.ones(4, "f"), 1, latents=jax.tree.map(np.zeros_like, zeta))
    flat, unravel = ravel_pytree(zeta)

    def line(point):
        return Line.through(point, target, np.zeros((4, 1), "f"), z)

    def forward(flat):
        noise, log_jacobian = line(unravel(flat)).noise(unravel(flat))
        return ravel_pytree(noise)[0], (log_jacobian, line(noise).zeta(noise))

    jacobian, (stated, again) = jax.jit(jax.jacfwd(forward, has_aux=True))(flat)
    assert stated.sum() < -1
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(float(stated.sum()), abs=1e-3)
    np.testing.assert_allclose(ravel_pytree(again)[0], flat, atol=1e-3)
