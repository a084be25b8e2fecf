import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC

import pp_stonet as ps
from pp_stonet.posterior.adaptation.training import Training
from pp_stonet.posterior.kernels.composition.sghmc import Langevin

# The wide network's kernel trains first, and then corrects for the batches' errors. Without that,
# they add about a tenth to a variance.
TRAINED = Training(units={"x": 1.0}, is_trained={"x": True})
KERNELS = pytest.mark.parametrize(("training", "most"), [(TRAINED, 1.05), (None, 1.14)])


def draws_of(potential, start, warmup, draws, **settings):
    kernel = Langevin(lambda z, *more: potential(z["x"], *more), **settings)
    mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(0), init_params={"x": jnp.asarray(start, "float32")})
    return np.asarray(mcmc.get_samples()["x"])


def test_it_samples_an_ill_scaled_correlated_gaussian():
    rng = np.random.default_rng(0)
    size = 30
    scale = np.geomspace(1e-3, 1, size)
    correlation = 0.7 ** np.abs(np.subtract.outer(range(size), range(size)))
    precision = jnp.asarray(np.linalg.inv(correlation * np.outer(scale, scale)))
    mean = rng.normal(size=size) * scale

    z = draws_of(lambda z, _: (z - mean) @ precision @ (z - mean) / 2, np.zeros(size), 500, 6000)
    z = (z - mean) / scale
    for moment, exact in ((z, 0), (z**2, 1), (z[:, 1:] * z[:, :-1], 0.7)):
        # No better than independent draws. For antithetic ones the estimate can be negative.
        se = moment.std(axis=0) * np.sqrt(
            np.maximum(1 / effective_sample_size(moment[None]), 1 / len(z))
        )
        assert np.all(np.abs(moment.mean(axis=0) - exact) < 4.5 * se)
    assert abs((z**2).mean() - 1) < 0.06


def variance_ratios(X, training, draws=900, batch=64):
    """Each coefficient's mean squared error in a regression, over its exact posterior variance."""
    rng, X, (count, size) = np.random.default_rng(0), X.astype("f"), X.shape
    y = (X @ rng.normal(size=size) + rng.normal(size=count)).astype("f")
    covariance = np.linalg.inv(X.T @ X + np.eye(size))
    mean = covariance @ X.T @ y

    def potential(z, key, prior=1):
        rows = jax.random.randint(key, (batch,), 0, count) if batch < count else ...
        residual = jnp.asarray(X)[rows] @ z - jnp.asarray(y)[rows]
        return (count * jnp.mean(residual**2) + prior * z @ z) / 2

    settings = {"num_steps": 100, "num_batches": count / batch * (batch < count)}
    z = draws_of(potential, mean * (not training), 100, draws, training=training, **settings)
    return ((z - mean) ** 2).mean(axis=0) / np.diag(covariance)


@KERNELS
@pytest.mark.parametrize("count", [64, 256, 12_800])
def test_a_regressions_variances_are_right_at_any_share_of_the_rows(count, training, most):
    X = np.random.default_rng(1).normal(size=(count, 30))
    by_data, by_prior = np.split(variance_ratios(np.hstack([X, 0 * X]), training), 2)
    assert 0.95 < by_data.mean() < most
    assert 0.95 < by_prior.mean() < 1.07


@KERNELS
@pytest.mark.parametrize(("common", "rare"), [(1, 0), (2, 0), (5, 20)])
def test_uneven_errors_of_batches_leave_the_variances_right(common, rare, training, most):
    X = np.hstack([np.random.default_rng(1).normal(size=(2000, common)), 3 * np.eye(2000, rare)])
    ratios = variance_ratios(np.hstack([X, np.zeros((2000, 20))]), training, draws=3000)
    assert 0.92 < ratios[:common].mean() < most + 0.06  # twice the error of one variance
    assert ratios.min() > 0.85


def test_very_uneven_weights_give_the_intervals_of_weighted_least_squares():
    rng = np.random.default_rng(2)
    X, weights = rng.normal(size=(2000, 3)), np.ceil(np.exp(2 * rng.normal(size=2000)))
    y = X @ [1, -1, 2] + rng.normal(size=2000)
    options = {"hidden": (), "family": "gaussian", "trainer": "lasso", "penalty": 0.001}
    options["draws"] = 1000  # the statistic's own Monte Carlo error is near 0.1 at 250
    fit = ps.fit(X, y, weights=weights, sampler="langevin", chains=2, progress=False, **options)
    D = np.column_stack([X, np.ones(2000)])
    inverse = np.linalg.inv((D.T * weights) @ D)
    fitted = D @ inverse @ (D.T * weights) @ y
    variance = np.average((y - fitted) ** 2, weights=weights) * ((D @ inverse) * D).sum(axis=1)
    draws = fit.predict_draws(X[:50], of="mean").values
    assert 0.85 < np.mean((draws - fitted[:50]) ** 2 / variance[:50]) < 1.6


@pytest.mark.slow
def test_in_mini_batches_it_agrees_with_nuts_on_a_small_network():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(640, 2))
    y = np.tanh(2 * X[:, 0]) + rng.normal(0, 0.5, 640)
    options = {"hidden": (2,), "family": "gaussian", "trainer": "lasso", "penalty": 0.005}
    exact, ours = (
        ps.fit(X, y, sampler=sampler, chains=2, draws=draws, progress=False, **options)
        .predict_draws(X[:30], of="mean")
        .stack(sample=["chain", "draw"])
        for sampler, draws in (("nuts", 250), ("langevin", 600))
    )
    spread = exact.std("sample")
    assert float(abs((ours.mean("sample") - exact.mean("sample")) / spread).mean()) < 0.25
    assert 0.87 < float((ours.std("sample") / spread).mean()) < 1.15


def test_a_cliff_is_not_fallen_off():
    def potential(z, _):
        return 0.5 * (z**2).sum() + jax.numpy.exp(300 * jax.numpy.minimum(z[0] - 2.5, 0.1))

    draws = draws_of(potential, np.zeros(50), 200, 2000)
    assert draws[:, 0].max() < 3.2
    assert 0.75 < draws[:, 0].var() < 1.15
    assert 0.9 < draws[:, 1:].var() < 1.1


def test_on_batches_it_recovers_from_a_stiffness_that_warm_up_never_met():
    kernel = Langevin(lambda z, _: 1e4 * (z["x"] ** 2).sum() / 2, num_steps=25, num_batches=2.0)
    first = kernel.init(jax.random.key(0), 10, {"x": jnp.zeros(20)}, (), {})

    def draw(state, _):
        return kernel.sample(state, (), {}), state.z["x"]

    warmed_up = first._replace(warmup=first.warmup._replace(i=first.warmup.i + 10))
    draws = jax.lax.scan(draw, warmed_up, length=1000)[1]
    assert 0.9 < 1e4 * draws[100:].var() < 1.14


def test_batched_chains_find_a_new_basis_only_when_one_is_due():
    kernel = Langevin(lambda z, _: (z["x"] ** 2).sum() / 2)
    keys = jax.random.split(jax.random.key(0), 3)
    states = jax.vmap(lambda key: kernel.init(key, 10, {"x": jnp.zeros(4)}, (), {}))(keys)
    steps = jax.make_jaxpr(jax.vmap(lambda state: kernel.sample(state, (), {})))(states).eqns
    assert [step.primitive.name for step in steps if "eigh" in str(step)] == ["cond"]
