"""Integrals over a row's latents, against closed forms and quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import logsumexp

from pp_stonet.model import evaluate
from pp_stonet.model.tracing import build_program

LOADINGS = np.array([1.0, -2.0, 0.5], "f")


def linear(x, sigma, y=None):
    with numpyro.plate("row", len(x)):
        z = numpyro.sample("z", dist.Normal(x[:, None], jnp.ones(3)).to_event(1))
        numpyro.sample("y", dist.Normal(z @ LOADINGS, sigma), obs=y)


def curved(x, sigma, y=None):
    with numpyro.plate("row", len(x)):
        z = numpyro.sample("z", dist.Normal(x, 1))
        numpyro.sample("y", dist.Normal(z**2, sigma), obs=y)


def at_many_keys(fn, model, x, y, **fixed):
    rows = {"x": np.array([x], "f"), "y": np.array([y], "f")}
    program, keys = build_program(model, rows, fixed, "y"), jax.random.split(jax.random.key(0), 400)
    return jax.device_get(jax.jit(jax.vmap(lambda key: fn(program, {}, rows, key)))(keys))


@pytest.mark.parametrize("sigma", [1.0, 0.005])
def test_a_linear_gaussian_model_is_integrated_exactly_however_sharp(sigma):
    found, error = at_many_keys(evaluate.with_error, linear, 0.4, 3.0, sigma=sigma)
    exact = stats.norm.logpdf(3.0, 0.4 * LOADINGS.sum(), np.hypot(np.linalg.norm(LOADINGS), sigma))
    np.testing.assert_allclose(found, exact, atol=2e-3)
    assert error.max() < 2e-3


def test_the_mean_of_a_linear_model_has_no_simulation_error():
    found = at_many_keys(evaluate.rough_mean, linear, 0.4, 3.0, sigma=1.0)
    np.testing.assert_allclose(found, 0.4 * LOADINGS.sum(), atol=1e-5)


@pytest.mark.parametrize("sigma", [0.5, 0.05])
def test_two_values_that_explain_the_response_both_count_within_the_stated_error(sigma):
    found, error = at_many_keys(evaluate.with_error, curved, 0.3, 1.5, sigma=sigma)
    z = np.linspace(-6, 6, 24_001)
    terms = stats.norm.logpdf(z, 0.3) + stats.norm.logpdf(1.5, z**2, sigma)
    gaps = found - logsumexp(terms) - np.log(z[1] - z[0])
    assert abs(gaps.mean()) < 0.02
    assert np.sqrt(np.mean(gaps**2)) == pytest.approx(np.sqrt(np.mean(error**2)), rel=0.3)
