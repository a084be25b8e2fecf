"""The exact sampler against the program's own density, a closed form, and NUTS."""

import arviz_stats as azs
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from jax.flatten_util import ravel_pytree

import pp_stonet as ps
from pp_stonet.model.tracing import build_program
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.adaptation import metric
from pp_stonet.posterior.adaptation.warmup import Warmup, running_mean
from pp_stonet.posterior.kernels.base import Target
from pp_stonet.posterior.partial_centring import Pools
from tests.nuts import nuts_draws

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3)).astype("f")
ROWS = {"X": X, "y": np.round(np.exp(0.5 + np.sin(2 * X[:, 0]) + 0.2 * RNG.normal(size=30)))}


def model(X, y=None, response="normal", centre=None, prior="ard", hidden=(2, 3)):
    shape = {"hidden": hidden, "skip": True, "noise": 0.0, "centre": centre}
    net = ps.stonet("f", ["a", "b", "b"], prior=prior, **shape)
    slope = numpyro.sample("slope", dist.Normal(0, 1))
    with numpyro.plate("row", len(X)):
        mean = net(X) + slope * X[:, 1] ** 2
        fn = {
            "normal": lambda: dist.Normal(mean, jnp.exp(0.3 * slope * X[:, 0])),
            "student": lambda: dist.StudentT(3.0, mean, 0.5),
            "counts": lambda: dist.Poisson(jnp.exp(mean)),
        }
        numpyro.sample("y", fn[response](), obs=y)


def target_and_point(**fixed):
    program = build_program(model, ROWS, fixed, "y")
    rng = np.random.default_rng(1)
    point = {site.name: rng.normal(0, 0.5, site.shape) for site in program.global_sites}
    return Target(program, ROWS, jnp.asarray(rng.uniform(0.5, 2, 30)), 1), point


@pytest.mark.parametrize(
    "fixed",
    [{"response": "student"}, {"centre": X[:9]}, {"prior": "shares", "hidden": (4,)}],
    ids=["t", "centred", "shares"],
)
def test_the_changes_of_variables_keep_the_programs_density(fixed):
    with jax.enable_x64():
        target, point = target_and_point(**fixed)
        flat, unravel = ravel_pytree(point)
        pools = Pools(target.program, output_layer.replaced_sites(target.program))
        moments = metric.Moments(*jnp.asarray(RNG.uniform(1, 9, (2, len(pools.counts)))))
        centring = metric.centring(moments, pools)

        @jax.jit
        def at(centred):
            position, first = centring.restored(centred)
            z, called, second = output_layer.restore(target, jnp.ones((30, 1)), unravel(position))
            energies = target.energy(z, called), target.energy(z)
            return ravel_pytree(z)[0], first + second, *energies

        _, log_jacobian, energy, own = at(flat)
        steps = 1e-5 * np.eye(len(flat))
        changes = [
            [(a - b) / 2e-5 for a, b in zip(at(flat + e), at(flat - e), strict=True)] for e in steps
        ]
        jacobian, slopes, energy_slopes, _ = map(np.array, zip(*changes, strict=True))
        assert energy == pytest.approx(float(own), rel=1e-10)
        assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-5)
        gradient = jax.jit(jax.grad(lambda x: at(x)[2] - at(x)[1]))(flat)
        np.testing.assert_allclose(gradient, energy_slopes - slopes, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(centring.centred(centring.restored(flat)[0]), flat)


def test_under_normal_noise_xi_is_the_whitened_regression():
    """But for the prior's departure from a normal, the energy is then |xi|^2 / 2."""
    target, point = target_and_point()
    sites = output_layer.replaced_sites(target.program)

    @jax.jit
    def energy(x):
        z, called, _ = output_layer.restore(target, jnp.zeros((30, 1)), x)
        run = target.program.run(z, ROWS, called=called)
        prior = sum((z[s.name] ** 2).sum() / (4 if s.role == "weight" else 2) for s in sites)
        return prior - (target.weight * run.log_rows).sum()

    rise = energy(point) - energy(point | {s.name: np.zeros(s.shape) for s in sites})
    assert rise == pytest.approx(sum((point[s.name] ** 2).sum() for s in sites) / 2, abs=1e-3)


def test_a_long_and_nearly_singular_design_keeps_double_precision():
    rng = np.random.default_rng(0)
    first, second, noise = rng.standard_normal((3, 6001))
    design = np.column_stack([first, first + 1e-4 * second]).astype(np.float32)
    curvature = rng.uniform(1, 4, len(first)).astype(np.float32)
    score = (curvature * (second + 0.1 * noise)).astype(np.float32)
    X, precision = design.astype(float), np.full(2, 1e-6, np.float32)
    gram = X.T @ (curvature[:, None] * X) + np.diag(precision)

    def placed(score):
        return output_layer._placed(design, curvature, score, precision, jnp.zeros(2))

    alone, batched = jax.jit(placed)(score), jax.jit(jax.vmap(placed))(score[None])
    for mean, log_determinant in (alone, batched):
        np.testing.assert_allclose(mean.ravel(), np.linalg.solve(gram, X.T @ score), rtol=1e-4)
        np.testing.assert_allclose(log_determinant, np.linalg.slogdet(gram)[1] / 2, atol=1e-4)


def test_a_running_mean_forgets_a_start_that_is_a_million_times_too_large():
    mean, noise = 1.0, np.random.default_rng(0).chisquare(1, (150, 400))
    for i, value in enumerate(noise):
        rate = Warmup(np.array(i), np.array(150)).averaging_rate(initial_count=0)
        mean = running_mean(mean, value * 1e6 ** (i < 2), rate)
    assert np.mean(mean) == pytest.approx(1, abs=0.15)
    assert np.std(mean) < 0.3


def test_a_block_that_is_called_twice_keeps_its_own_variables():
    def symmetric(X, y=None):
        net = ps.stonet("f", 3, (2,), noise=0.0, prior="ard")
        numpyro.sample("y", dist.Normal(net(X) + net(-X), 1.0), obs=y)

    assert output_layer.replaced_sites(build_program(symmetric, ROWS, {}, "y")) == []


@pytest.mark.slow
def test_a_likelihood_with_no_curvature_is_sampled():
    def median(X, y=None):
        net = ps.stonet("f", 1, (), prior="ard")
        numpyro.sample("y", dist.Laplace(net(X), numpyro.sample("s", dist.HalfNormal(1))), obs=y)

    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 1))
    rows = {"X": x, "y": x[:, 0] + rng.laplace(0, 0.1, 500)}
    fit = ps.fit_model(
        median, rows, penalty=0.0, chains=2, draws=300, sampler="hmc", progress=False
    )
    slope = fit.predict_draws({"X": np.array([[0.0], [1.0]])}, of="mean").diff("row")
    assert float(slope.mean()) == pytest.approx(1, abs=0.015)
    assert float(slope.std()) == pytest.approx(0.1 / 500**0.5, rel=0.35)


@pytest.mark.slow
def test_a_block_in_ones_own_model_has_the_posterior_that_nuts_finds():
    fixed, options = {"response": "counts"}, {"penalty": 0.01, "chains": 2, "progress": False}
    fit = ps.fit_model(model, ROWS, fixed, sampler="hmc", draws=6000, **options)
    ours = fit.to_arviz()["unconstrained_posterior"]
    theirs = nuts_draws(model, ROWS | fixed, 500, 4000, target_accept_prob=0.95)
    for name in ("slope", "f_b3", "f_wskip", "f_input_scale", "f_scale1", "f_scale3"):
        own = ours[name]
        other = xr.DataArray(
            np.log(theirs[name]) if "scale" in name else theirs[name], dims=own.dims
        )
        for prob in (0.1, 0.5, 0.9):
            pair = (own.drop_vars(["chain", "draw"]), other)
            first, second = (x.quantile(prob, ["chain", "draw"]) for x in pair)
            error = np.hypot(*(azs.mcse(x, method="quantile", prob=prob).values for x in pair))
            assert (abs(first - second).values < 4 * error).all(), (name, prob)
            assert (error < 0.25 * other.std(["chain", "draw"]).values).all()
