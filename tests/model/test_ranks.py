"""The blend of inputs with their ranks."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import rankdata

from pp_stonet.model.ranks import Blend, rank_knots

RNG = np.random.default_rng(0)
X = np.column_stack(
    [RNG.lognormal(size=500), RNG.normal(size=500), RNG.poisson(1.0, 500)],
).astype(np.float32)
COLUMNS = (0, 2)


def read(share, rows=X):
    return np.asarray(Blend(COLUMNS, rank_knots(X[:, COLUMNS]), np.array(share))(jnp.asarray(rows)))


def test_a_full_share_gives_ranks_of_the_same_mean_and_spread():
    found = read([1.0, 1.0])
    np.testing.assert_array_equal(found[:, 1], X[:, 1])
    np.testing.assert_allclose(found.mean(axis=0), X.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(found.std(axis=0), X.std(axis=0), rtol=1e-4)
    for j in COLUMNS:
        assert np.corrcoef(found[:, j], rankdata(X[:, j]))[0, 1] > 0.99


def test_each_input_has_its_own_share():
    halfway = (X + read([1.0, 0.0])) / 2
    np.testing.assert_allclose(read([0.5, 0.0]), halfway, atol=1e-5)
    np.testing.assert_array_equal(halfway[:, 1:], X[:, 1:])


def test_beyond_the_rows_only_the_values_share_moves():
    beyond = X.max(axis=0) + np.array([[0.0], [4.0]], np.float32)
    np.testing.assert_allclose(np.diff(read([0.75, 0.5], beyond), axis=0), [[1, 4, 2]], atol=1e-4)


def test_the_slope_at_either_end_is_that_on_the_side_of_the_rows():
    blend = Blend((0,), rank_knots(X[:, 2:]), np.array([0.8]))
    ends, inwards = jnp.array([[X[:, 2].min()], [X[:, 2].max()]]), jnp.array([[0.5], [-0.5]])
    _, move = jax.jvp(blend, (ends,), (inwards,))
    np.testing.assert_allclose(move, blend(ends + inwards) - blend(ends), rtol=1e-4)
