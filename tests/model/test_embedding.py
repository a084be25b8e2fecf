import jax
import numpy as np
import pytest
from scipy import stats

from pp_stonet.model import embedding
from pp_stonet.model.block import layout_of
from pp_stonet.model.embedding import FEATURES, SPARE, WAVES, Embedded, features, knots_of
from pp_stonet.posterior.scale_moves import move_scales
from pp_stonet.terms.context import Network
from tests.unfitted import one_net

RNG = np.random.default_rng(0)
LEVELS = RNG.integers(3, size=400)
X = np.column_stack([RNG.lognormal(size=400), RNG.integers(5, size=400), np.eye(3)[LEVELS]])
X = X.astype("f")
EMBEDDED = Embedded((knots_of(0, X[:, 0]),), ((1, (0.0, 1.0, 2.0, 3.0)),), ((2, 3, 4),))


def test_the_sine_and_its_slope_are_numpys():
    turns = np.linspace(-7, 7, 1001, dtype="f")
    value, slope = jax.jvp(embedding.sine, (turns,), (np.ones_like(turns),))
    np.testing.assert_allclose(value, np.sin(2 * np.pi * turns), atol=3e-5)
    np.testing.assert_allclose(slope, 2 * np.pi * np.cos(2 * np.pi * turns), atol=2e-4)


def test_the_features_follow_their_definitions():
    own = {
        "frequency": RNG.normal(size=(1, WAVES)),
        "amplitude": RNG.normal(size=(1, WAVES, FEATURES)),
        "by_value": RNG.normal(size=(4 + SPARE, FEATURES)),
        "by_level": RNG.normal(size=(3, FEATURES)),
    }
    waves, by_value, by_level = np.hsplit(
        jax.jit(lambda x: features(EMBEDDED, EMBEDDED.tables, X, x))(own), 3
    )
    rank = np.interp(X[:, 0], *EMBEDDED.periodic[0][1:])
    assert np.abs(rank - stats.rankdata(X[:, 0]) / 400).max() < 1 / 16
    turns = np.outer(rank, own["frequency"]) + np.arange(WAVES) / 4
    np.testing.assert_allclose(waves, np.sin(2 * np.pi * turns) @ own["amplitude"][0], atol=1e-3)
    seen = X[:, 1] < 4
    np.testing.assert_allclose(by_value[seen], own["by_value"][X[seen, 1].astype(int)], rtol=1e-5)
    assert not np.isin(by_value[~seen], own["by_value"][:4].astype("f")).any()
    np.testing.assert_allclose(by_level, own["by_level"][LEVELS], rtol=1e-5)


def dense_model():
    rows = {"X": X[:20], "y": RNG.normal(size=20).astype("f")}
    network = Network((4, 3), "mixed", "dense", skip=True, noise=0.0, embedded=EMBEDDED)
    program = one_net("mixture", "abccc", network).program(rows)
    return program, rows, {s.name: RNG.normal(0, 0.5, s.shape).astype("f") for s in program.sites}


def test_explanations_see_the_mean_of_the_mixture():
    program, rows, z = dense_model()

    @jax.jit
    def both():
        run = program.run(z, rows)
        return run.output_at(program.blocks[0], rows["X"])[:, 0], run.response.mean

    np.testing.assert_allclose(*both(), atol=1e-5)


@pytest.mark.slow
def test_a_move_on_the_scales_keeps_the_likelihood_and_the_prior():
    program, rows, z = dense_model()
    sites = program.global_sites

    @jax.jit
    @jax.vmap
    def before_and_after(key):
        first, second = jax.random.split(key)
        z = program.unconstrained({}, rows, sites, key=first, draw=sites)
        keys = jax.random.split(second, 20)
        moved = jax.lax.scan(lambda z, k: (move_scales(program, rows, z, k), None), z, keys)[0]
        return [(x, program.run(x, rows).response.mean) for x in (z, moved)]

    (z, mean), (moved, same) = before_and_after(jax.random.split(jax.random.key(0), 1500))
    assert np.median(np.abs(mean - same)) < 1e-5
    assert np.std(moved["f_scale2"] - z["f_scale2"]) > 0.2
    for name, scale in (("f_input_scale", 1), ("f_by_value_scale", 0.1)):
        assert (
            stats.kstest(np.exp(moved[name][:, 0]), stats.halfcauchy(0, scale).cdf).pvalue > 0.001
        )


def test_inputs_that_an_estimate_left_out_start_as_one_however_many():
    for count in (5, 200):
        block = layout_of("f", count, (4,), 1, "tanh", 0.0, "dense", False)
        values = {"f_w1": np.eye(count, 4), "f_w2": np.ones((4, 1))}
        scales = np.exp(block.prior.fresh(block, values, RNG)["f_input_scale"])
        np.testing.assert_allclose([scales[:4].min(), np.linalg.norm(scales[4:])], [1, 0.1])
