import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq

from pp_stonet.intervals.mixture import mixture_quantiles


@pytest.mark.parametrize("probability", [0.001, 0.05, 0.45, 0.995])
def test_quantiles_of_a_mixture_with_far_modes(probability):
    loc, scale = np.array([-30.0, -29, 0, 2, 50]), np.array([1, 0.01, 3, 0.5, 10])
    components = jax.vmap(jax.vmap(dist.Normal))(loc[:, None, None], scale[:, None, None])
    exact = brentq(lambda x: stats.norm.cdf(x, loc, scale).mean() - probability, -100, 200)
    found = jax.jit(mixture_quantiles)(components, jnp.array([probability]))
    assert found.item() == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("scale", [1e-5, 1e-3, 3e-3, 0.03, 1, 100])
def test_quantiles_of_components_that_are_narrow_or_wide_beside_their_differences(scale):
    loc = np.random.default_rng(0).normal(size=(1000, 300)).astype("f")
    levels = np.array([0.05, 0.5, 0.95])
    components = jax.vmap(jax.vmap(dist.Normal))(loc, np.full_like(loc, scale))
    found = np.asarray(jax.jit(mixture_quantiles)(components, jnp.asarray(levels)))
    reached = stats.norm.cdf(found[:, None], loc, scale).mean(axis=1)
    np.testing.assert_allclose(reached.T, [levels] * 300, atol=5e-4)


def test_quantiles_of_components_whose_supports_differ():
    scale, levels = np.random.default_rng(0).uniform(1, 9, (200, 3, 1)), np.array([0.05, 0.5, 0.99])
    components = jax.vmap(jax.vmap(lambda s: dist.Pareto(s, 3.0)))(scale)
    found = jax.jit(mixture_quantiles)(components, jnp.asarray(levels))
    reached = stats.pareto.cdf(found[:, None], 3, scale=scale).mean(axis=1)
    np.testing.assert_allclose(reached[..., 0].T, [levels] * 3, atol=5e-4)


def test_a_linear_posterior_is_near_the_classical_intervals(linear):
    fit, table, new = linear
    D, D_new = (
        np.column_stack([np.ones(len(t)), t[["a", "b", "c"]], t["colour"] == "red"])
        for t in (table, new)
    )
    coefficients, squares, *_ = np.linalg.lstsq(D, table["price"])
    leverage = np.einsum("ij,jk,ik->i", D_new, np.linalg.inv(D.T @ D), D_new)
    unit = stats.t.ppf(0.95, len(D) - 5) * np.sqrt(squares / (len(D) - 5))
    # The prior shrinks the irrelevant input, which narrows the mean's interval a little.
    for of, variance, low in (("observation", 1 + leverage, 0.98), ("mean", leverage, 0.88)):
        found = fit.predict(new, of=of)
        ratio = (found["upper"] - found["lower"]) / (2 * unit * np.sqrt(variance))
        assert low < ratio.mean() < 1.04
        assert np.abs(found["median"] - D_new @ coefficients).mean() < 0.7


def test_joint_draws_agree_with_the_intervals_and_have_their_own_noise(linear):
    fit, _, new = linear
    draws, found = fit.predict_draws(new), fit.predict(new)
    assert draws.dims == ("chain", "draw", "row")
    assert list(draws["row"].values) == list(new.index)
    inside = (draws.values > found["lower"].to_numpy()) & (draws.values < found["upper"].to_numpy())
    assert inside.mean() == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / inside.size))

    twins = fit.predict_draws(new.iloc[[0, 0]]).values.reshape(-1, 2)
    assert abs(np.corrcoef(twins.T)[0, 1]) < 0.25


def test_a_rows_result_does_not_depend_on_the_others(linear):
    fit, _, new = linear
    for method in ("posterior", "eve"):
        whole = fit.predict(pd.concat([new, new[::-1]]), method=method)  # more than a chunk
        np.testing.assert_allclose(
            fit.predict(new[19:20], method=method), whole[580:581], rtol=1e-6
        )
        np.testing.assert_allclose(fit.predict(new.iloc[5], method=method), whole[5:6], rtol=1e-6)
        assert fit.predict(new[:0], method=method).shape == (0, 4)
    np.testing.assert_allclose(
        fit.predict_draws(new[::-1])[..., ::-1], fit.predict_draws(new), rtol=1e-6
    )
