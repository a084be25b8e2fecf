"""A block in models of the kinds that NumPyro's users write. Each is fitted, saved and used."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import LocScaleReparam

import pp_stonet as ps

RNG = np.random.default_rng(0)
X, GROUP = RNG.normal(size=(120, 1)), np.arange(120) % 6
Y = X[:, 0] + RNG.normal(0, 0.3, 120)
QUICK = {"penalty": 0.002, "chains": 1, "draws": 50, "progress": False}


def block(name="f", **options):
    return ps.stonet(name, 1, (2,), prior="ard", skip=True, **options)


def observe(mean, y):
    sigma = sample("sigma", dist.HalfNormal(1))
    with plate("row", len(mean)):
        sample("y", dist.Normal(mean, sigma), obs=y)


def correlated_slopes(X, g, y=None, beside=0.0):
    own = sample("z", dist.Normal(0, 0.1).expand([6, 2])) @ sample("L", dist.LKJCholesky(2)).T
    observe(block()(X) + own[g, 0] + own[g, 1] * X[:, 0] + beside, y)


def scoped(X, g, y=None):
    with handlers.scope(prefix="left"):
        left = block()(X) + sample("shift", dist.Normal(0, 0.1))
    with handlers.scope(prefix="right", divider="_"):
        right = block()(X)
    observe(left + right, y)


@handlers.reparam(config={"effect": LocScaleReparam(0)})
def eight_schools():
    spread = sample("spread", dist.HalfCauchy(0.1))
    with plate("school", 6):
        return sample("effect", dist.Normal(0, spread))


def random_walk():
    def step(level, _):
        return (sample("level", dist.Normal(level, 0.1)),) * 2

    return scan(step, 0.0, None, length=6)[1]


def gaussian_process():
    length, places = sample("length", dist.LogNormal()), jnp.arange(6.0)
    kernel = jnp.exp(-jnp.abs(places[:, None] - places) / length) / 100
    return sample("season", dist.MultivariateNormal(0, kernel))


def horseshoe():
    local = sample("local", dist.HalfCauchy(jnp.ones(6)))
    return numpyro.deterministic("shrunk", 0.02 * local * sample("u", dist.Normal(jnp.zeros(6))))


def structured_effects(X, g, y=None):
    """One model has them all, since each further one takes long to compile."""
    effects = eight_schools() + random_walk() + gaussian_process() + horseshoe()
    effects += sample("balanced", dist.ZeroSumNormal(0.1, (6,)))
    correlated_slopes(X, g, y, beside=effects[g])


def mixture(X, g, y=None):
    shares, mean = sample("shares", dist.Dirichlet(jnp.ones(2))), block()(X)
    ordered = dist.TransformedDistribution(
        dist.Normal(-1, 1).expand([2]), dist.transforms.OrderedTransform()
    )
    parts = dist.Normal(mean[:, None], jnp.exp(sample("log_sizes", ordered)))
    with plate("row", len(X)):
        sample("y", dist.MixtureSameFamily(dist.Categorical(shares), parts), obs=y)


def truncated_and_masked(X, g, y=None):
    sigma, mean = sample("sigma", dist.HalfNormal(1)), block()(X)
    with plate("row", len(X)), handlers.mask(mask=g > 0):
        sample("y", dist.TruncatedNormal(mean, sigma, low=-4.0), obs=y)


MODELS = [structured_effects, mixture, truncated_and_masked]


@pytest.mark.filterwarnings("ignore:This fit cannot be trusted")
@pytest.mark.parametrize(
    "model", [scoped, *(pytest.param(x, marks=pytest.mark.slow) for x in MODELS)]
)
def test_the_slope_is_recovered(model, tmp_path):
    ps.fit_model(model, {"X": X, "g": GROUP, "y": Y}, **QUICK).save(tmp_path / "fit.nc")
    fit = ps.load(tmp_path / "fit.nc", model)
    found = fit.predict({"X": np.array([[-1.0], [1.0]]), "g": np.array([1, 1])}, of="mean")
    assert np.diff(found["mean"]).item() == pytest.approx(2, abs=0.25)
    assert "StoNet 1-2-1" in fit.summary()


def test_an_index_beside_an_lkj_prior_is_still_checked():
    with pytest.raises(ValueError, match="index that the model has no entry for"):
        ps.fit_model(correlated_slopes, {"X": X, "g": GROUP + 1, "y": Y})


def with_obs_mask(X, g, y=None):
    with plate("row", len(X)):
        sample("y", dist.Normal(X[:, 0], 1), obs=y, obs_mask=g > 0)


def with_a_site_named_draw(X, g, y=None):
    observe(block()(X) + sample("draw", dist.Normal()), y)


@pytest.mark.parametrize(
    ("model", "message"), [(with_obs_mask, r"obs_mask.*\.mask"), (with_a_site_named_draw, "'draw'")]
)
def test_what_cannot_work_is_refused_before_fitting(model, message):
    with pytest.raises(ValueError, match=message):
        ps.fit_model(model, {"X": X, "g": GROUP, "y": Y})
