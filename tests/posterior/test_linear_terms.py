"""The change of variables for coefficients and group effects, against the program's density."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree

from pp_stonet.posterior import output_layer
from pp_stonet.posterior.kernels.base import Target
from tests.unfitted import specified

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(24, 3)), columns=["x", "w", "y"])
TABLE = TABLE.assign(g=np.arange(24) % 3, h=np.arange(24) // 12, n=RNG.poisson(1, 24))


def target_and_point(formula, family):
    description, rows = specified(TABLE, formula=formula, family=family, hidden=(2,), noise=0.0)
    program = description.program(rows)
    point = {site.name: RNG.normal(0, 0.5, site.shape) for site in program.global_sites}
    return Target(program, rows, jnp.asarray(RNG.uniform(0.5, 2, 24)), 1), point


@pytest.mark.parametrize(
    ("formula", "family", "outputs"),
    [
        ("y ~ x + net(w) + (1 + x | g) + (1 | h)", "student", 1),
        pytest.param("n ~ x + net(w) + (1 | g)", "hurdle_gamma", 2, marks=pytest.mark.slow),
        pytest.param(["y ~ net(w)", "sigma ~ x + (1 | g)"], None, 2, marks=pytest.mark.slow),
    ],
)
def test_the_jacobian_is_that_of_finite_differences(formula, family, outputs):
    with jax.enable_x64():
        target, point = target_and_point(formula, family)
        flat, unravel = ravel_pytree(point)

        @jax.jit
        def at(x):
            z, called, more = output_layer.restore(target, jnp.ones((24, outputs)) / 3, unravel(x))
            return ravel_pytree(z)[0], more, target.energy(z, called), target.energy(z)

        _, log_jacobian, energy, own = at(flat)
        slopes = [(at(flat + e)[0] - at(flat - e)[0]) / 2e-5 for e in 1e-5 * np.eye(len(flat))]
        assert energy == pytest.approx(float(own), rel=1e-9)
        assert log_jacobian == pytest.approx(np.linalg.slogdet(np.array(slopes))[1], abs=1e-5)


def test_under_normal_noise_xi_is_standard_normal():
    target, point = target_and_point("y ~ x + (1 + x | g) + (1 | h)", "gaussian")
    sites = output_layer.replaced_sites(target.program)
    energy = jax.jit(lambda x: target.energy(output_layer.restore(target, jnp.ones((24, 1)), x)[0]))
    rise = energy(point) - energy(point | {site.name: np.zeros(site.shape) for site in sites})
    assert len(sites) == 3
    assert rise == pytest.approx(sum((point[s.name] ** 2).sum() for s in sites) / 2, abs=1e-3)
