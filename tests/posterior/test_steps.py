"""Each pure step samples one known Gaussian at fixed parameters, and leaves them alone."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.diagnostics import effective_sample_size

from pp_stonet.posterior.kernels import cells, row_hmc, sghmc, trajectory
from pp_stonet.train.eigenbasis import MatrixLayout, inverse

MEAN = np.array([1.0, -0.5], "f")
COVARIANCE = np.array([[1.0, 0.3], [0.3, 0.25]], "f")
PRECISION = np.linalg.inv(COVARIANCE)
NUM_ROWS = 4  # for the steps that move rows, each of which has this target
NUM_DRAWS = 20_000


def potential(x):
    return jnp.einsum("...i,ij,...j->...", x - MEAN, PRECISION, x - MEAN) / 2


class Case(NamedTuple):
    step: Callable  # (rng_key, state, parameters) -> (state, info)
    state: Any
    parameters: Any


def trajectory_case():
    """The steps are long enough that the accept step, and the reversal after it, matter."""
    parameters = trajectory.Parameters(
        step_size=np.float32(0.9),
        num_steps=2,
        mass=np.diag(PRECISION).copy(),
        persistence=np.array([0.9, 0.5], "f"),
    )
    step = partial(trajectory.step, potential_fn=potential)
    return Case(step, trajectory.init(np.zeros(2, "f")), parameters)


def row_hmc_case():
    parameters = row_hmc.Parameters(
        step_size=np.linspace(0.5, 0.9, NUM_ROWS, dtype="f"),
        num_steps=2,
        mass={"x": np.tile(np.diag(PRECISION), (NUM_ROWS, 1))},
    )
    step = partial(
        row_hmc.step,
        log_density_fn=lambda latents, row: -potential(latents["x"])[0],
        rows={"y": np.zeros(NUM_ROWS)},
    )
    return Case(step, row_hmc.init({"x": np.zeros((NUM_ROWS, 2), "f")}), parameters)


def cells_case():
    """The prior is Normal(0, 2^2), and the likelihood is the target over the prior."""

    def step(rng_key, state, _):
        return cells.step(
            rng_key,
            state,
            prior_sample_fn=lambda key: 2 * jax.random.normal(key, (NUM_ROWS, 2)),
            log_likelihood_fn=lambda x: (x**2).sum(axis=1) / 8 - potential(x),
        )

    return Case(step, cells.init(np.zeros((NUM_ROWS, 2), "f")), None)


def sghmc_case():
    """The gradient's error supplies about half of the noise that the chain needs."""
    layout = MatrixLayout({"x": MEAN})
    curvatures, vectors = np.linalg.eigh(PRECISION)
    basis = [(vectors[None], None)]
    parameters = sghmc.Parameters(
        step_size=0.5,
        friction=0.2,
        inverse_basis=inverse(basis),
        mass=curvatures,
        gradient_variance=curvatures.copy(),
    )

    def step(rng_key, state, parameters):
        error_key, noise_key = jax.random.split(rng_key)
        error = np.sqrt(curvatures) * jax.random.normal(error_key, (2,))
        gradient = layout.rotated(basis, jax.grad(potential)(state.position)) + error
        (random_bits,) = sghmc.split(noise_key, 1, state)
        return sghmc.step(random_bits, state, parameters, gradient=gradient, layout=layout)

    return Case(step, sghmc.init(np.zeros(2, "f")), parameters)


CASES = [trajectory_case, row_hmc_case, cells_case, sghmc_case]


@pytest.mark.parametrize("make_case", CASES)
def test_at_fixed_parameters_it_samples_a_known_gaussian(make_case):
    step, start, parameters = make_case()

    def draw(state, rng_key):
        state, _ = step(rng_key, state, parameters)
        return state, jax.tree.leaves(state)[0].reshape(-1, 2)

    _, draws = jax.lax.scan(draw, start, jax.random.split(jax.random.key(0), NUM_DRAWS))
    deviations = np.asarray(draws, float)[100:].swapaxes(0, 1) - MEAN  # (chain, draw, entry)
    products = deviations[..., :, None] * deviations[..., None, :]
    for values, exact in ((deviations, 0), (products, COVARIANCE)):
        standard_error = values.std(axis=(0, 1)) / np.sqrt(effective_sample_size(values))
        assert np.all(standard_error < 0.03)
        assert np.all(np.abs(values.mean(axis=(0, 1)) - exact) < 4 * standard_error)


@pytest.mark.parametrize("make_case", CASES)
def test_it_leaves_its_parameters_alone_and_remembers_nothing(make_case):
    step, start, parameters = make_case()
    before = jax.tree.map(np.copy, (start, parameters))

    @jax.jit
    def twice(rng_key):
        return step(rng_key, start, parameters), step(rng_key, start, parameters)

    first, second = twice(jax.random.key(1))
    jax.tree.map(np.testing.assert_array_equal, (start, parameters), before)
    jax.tree.map(np.testing.assert_array_equal, first, second)
    state, info = first
    assert jax.tree.structure(state) == jax.tree.structure(start)
    assert not {*state._fields, *info._fields} & {*getattr(parameters, "_fields", ())}
