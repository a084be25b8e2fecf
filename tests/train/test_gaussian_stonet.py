"""With the identity activation a StoNet is jointly Gaussian, so every answer is known exactly."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pp_stonet as ps
from pp_stonet.model.tracing import build_program
from pp_stonet.train.impute import impute
from pp_stonet.train.loop import joint_gradient
from pp_stonet.train.sghmc import Steps, backward_sample

NOISE, SIGMA, COPIES = (0.5, 0.8), 0.6, 6000
RNG = np.random.default_rng(0)
SHAPES = {"f_w1": (2, 3), "f_b1": 3, "f_w2": (3, 2), "f_b2": 2, "f_w3": (2, 1), "f_b3": 1}
VALUES = {name: RNG.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}
X, Y = np.array([0.7, -1.2], np.float32), 2.5
ROWS = {"X": np.tile(X, (COPIES, 1)), "y": np.full(COPIES, Y, np.float32)}


def model(X, y=None):
    net = ps.stonet("f", 2, (3, 2), activation="identity", noise=NOISE)
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), SIGMA), obs=y)


def mean_and_loading(v):
    """y = mean + loading . (z1, z2) + noise."""
    mean = ((X @ v["f_w1"] + v["f_b1"]) @ v["f_w2"] + v["f_b2"]) @ v["f_w3"] + v["f_b3"]
    parts = [NOISE[0] * v["f_w2"] @ v["f_w3"], NOISE[1] * v["f_w3"]]
    return mean[0], jnp.concatenate(parts)[:, 0]


def marginal(v):
    mean, loading = mean_and_loading(v)
    return dist.Normal(mean, jnp.sqrt(loading @ loading + SIGMA**2)).log_prob(Y)


def assert_conditional_law(z, slack=0.0):
    mean, loading = map(np.asarray, mean_and_loading(VALUES))
    total = loading @ loading + SIGMA**2
    covariance = np.eye(5) - np.outer(loading, loading) / total
    assert np.abs(covariance - np.eye(5)).max() > 0.25  # so that the prior would fail
    error = 4.5 / np.sqrt(COPIES) + slack
    np.testing.assert_allclose(z.mean(axis=0), loading * (Y - mean) / total, atol=error)
    np.testing.assert_allclose(np.cov(z.T), covariance, atol=error * np.sqrt(2))


@pytest.fixture(scope="module")
def program():
    return build_program(model, ROWS, {}, "y")


@pytest.fixture(scope="module")
def latents(program):
    return impute(program, program.row_sites, 60, VALUES, ROWS, jax.random.key(0))


def test_hmc_draws_the_latents_conditional_law(latents):
    assert_conditional_law(np.hstack([latents["f_z1"], latents["f_z2"]]))


def test_the_loops_gradient_is_that_of_the_marginal_likelihood(program, latents):
    def gradient(latents, rows):
        return joint_gradient(program, VALUES, latents, rows, jnp.inf)[0]

    in_batches = jax.tree.map(lambda x: x.reshape(60, 100, *x.shape[1:]), (latents, ROWS))
    found = jax.jit(jax.vmap(gradient))(*in_batches)
    for name, exact in jax.jit(jax.grad(marginal))(VALUES).items():
        batches = np.asarray(found[name])
        se = batches.std(axis=0) / np.sqrt(len(batches))
        assert np.all(np.abs(batches.mean(axis=0) + exact) < 4.5 * se), name


def sweep(program, variance, epsilon, friction, sweeps):
    steps = Steps(*map(jnp.array, (variance, epsilon, [friction] * 2, 0.0, 0.0)))

    def loss(output):
        return ((Y - output) ** 2).sum() / 2

    @jax.jit
    def pulls():
        layers = program.run(VALUES, ROWS).passes["f"].layers
        return backward_sample(layers, lambda v: v, loss, steps, sweeps, jax.random.key(1))[1]

    return [np.asarray(pull, float) for pull in pulls()]


@pytest.mark.parametrize(("friction", "epsilon"), [(1.0, 0.003), (0.2, 0.0006)])
def test_algorithm_2_draws_the_same_law_given_enough_sweeps(program, friction, epsilon):
    variance = [NOISE[0] ** 2, NOISE[1] ** 2, SIGMA**2]
    pulls = sweep(program, variance, [epsilon] * 2, friction, 1500)
    # A layer's pull is z / sigma. The slack is for the error of a finite step.
    assert_conditional_law(np.hstack([pulls[0] * NOISE[0], pulls[1] * NOISE[1]]), slack=0.02)


def test_one_sweep_is_back_propagation_at_variances_below_single_precision(program):
    pulls = sweep(program, [1e-11, 1e-10, 1e-9], [1e-14, 1e-13], 1.0, 1)
    above = (Y - float(mean_and_loading(VALUES)[0])) * VALUES["f_w3"][:, 0]
    # Appendix G's gamma times these gains are the effective rates 5e-4 and 5e-3.
    for pull, gain, exact in ((pulls[1], 1e6, above), (pulls[0], 1e3, VALUES["f_w2"] @ above)):
        se = pull.std(axis=0) / gain / np.sqrt(COPIES)
        assert np.all(np.abs(pull.mean(axis=0) / gain - exact) < 4.5 * se + 0.01 * np.abs(exact))
