"""Uncertain inputs in a model with groups."""

from functools import partial

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import pp_stonet as ps
from pp_stonet.encoding.input_groups import is_constant_within
from pp_stonet.model.true_inputs import OWNER
from pp_stonet.posterior.kernels.composition import group_cells
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import CENTRE, SPREAD, pad
from tests.nuts import nuts_draws
from tests.unfitted import specified

SITE, ERROR = "cells_group0", 0.6


def schools(count, size, seed):
    """w is measured once for each school, and a fifth of the schools lack it."""
    rng, school = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    true, error, effect = rng.standard_normal((3, count))
    w = np.where(np.arange(count) % 5, true + ERROR * error, np.nan)
    y = (true + 0.5 * effect)[school] + 0.5 * rng.standard_normal(count * size)
    return pd.DataFrame({"school": school, "w": w[school], "y": y})


TABLE, MODEL = schools(30, 4, 0), {"formula": "y ~ w + (1 | school)", "missing": "model"}


def latents(table, **arguments):
    description, rows = specified(table, **arguments)
    return {x.name: (x.per_row, x.shape) for x in description.program(rows).sites}


def test_each_input_has_its_latents_at_the_coarsest_level_at_which_it_is_constant():
    rng = np.random.default_rng(1)
    table = TABLE.assign(room=TABLE.index // 2, x=pd.Series(rng.normal(size=120)).shift())
    table["v"] = rng.normal(size=60)[table["room"]]
    formula = "y ~ w + v + x + (1 | room) + (1 | school)"
    found = latents(table, formula=formula, missing="model", measured={"v": 0.1})
    assert found["cells"] == (True, (1,))
    assert [found[f"cells_group{k}"] for k in (0, 1)] == [(False, (30, 1)), (False, (60, 1))]


def test_groups_given_as_values_count_too():
    found = latents(TABLE[["w", "y"]], target="y", groups=TABLE["school"].values, missing="model")
    assert found[SITE] == (False, (30, 1))
    assert "cells" not in found


def test_a_few_agreeing_pairs_do_not_make_an_input_constant():
    sex = np.resize([0.0, 0.0, 1.0, 1.0], 200)
    assert is_constant_within(np.arange(200) // 2, sex)
    assert not is_constant_within(np.append([0, 0, 1, 1], np.arange(2, 198)), sex)
    assert not is_constant_within(np.arange(200) // 4, sex)


def test_a_new_row_takes_its_groups_value_unless_it_has_another():
    description, rows = specified(TABLE, **MODEL)
    w = TABLE["w"][4]
    new = pd.DataFrame({"school": [1, 1, 1, 0, 0, 99], "w": [w, np.nan, 2, np.nan, 2, np.nan]})
    found = description.encode(new, False, None)[0]
    assert found[OWNER.format(SITE)][:, 0].tolist() == [1, 1, -1, 0, -1, -1]
    assert (found[SPREAD][:, 0] > 0).tolist() == [False, False, False, True, False, True]
    np.testing.assert_array_equal(found["the design"][:2], rows["the design"][4:6])


def test_a_group_has_one_standard_error():
    table = TABLE.assign(se=np.where(TABLE.index == 6, 0.2, 0.3))
    with pytest.raises(ValueError, match="'se' has '0.2' in data row 7.*one standard error"):
        specified(table, **MODEL, measured={"w": "se"})


def test_only_an_input_that_differs_between_groups_gets_intercepts():
    rng, table = np.random.default_rng(2), schools(100, 5, 2)
    between, within = rng.normal(size=100)[table["school"]], rng.normal(size=(2, 500))
    table = table.assign(a=within[0], b=between + 0.5 * within[1]).drop(columns="w")
    table[["a", "b"]] = table[["a", "b"]].mask(rng.random((500, 2)) < 0.2)
    description = specified(table, formula="y ~ a + b + (1 | school)", missing="model")[0]
    own = description.uncertain.intercepts
    assert own.intercepts.onto.tolist() == [[0, 1]]
    assert own.within[0] / own.intercepts.size[0] ** 2 == pytest.approx(0.25, rel=0.35)


def test_a_groups_level_changes_as_often_as_its_effect_allows_however_many_rows_it_has():
    """The effect takes up the change, so a level's odds are its prior's times the effect's."""
    table = schools(20, 50, 3)
    table["w"] = (table["w"] > 0).astype(float).mask(table["w"].isna())
    description, rows = specified(table, **MODEL)
    program, size = description.program(rows), len(table)
    target = Target(program, pad(rows, size), np.ones(size, "f"), 1)
    start = {site.name: np.zeros(site.shape, "f") for site in program.global_sites}
    start |= {"coefficients_0": np.array([0, 0.1], "f"), "sigma": np.float32(-2)}
    start["group0_z"] = np.linspace(-1, 1, 20, dtype="f")[:, None]

    def step(z, key):
        z = z | group_cells.moved(key, target, SITE, z)
        return z, (z[SITE][::5, 0], z["group0_z"][::5, 0])

    keys = jax.random.split(jax.random.key(0), 4000)
    cells, effects = jax.jit(lambda: jax.lax.scan(step, start, keys)[1])()
    uncertain, at = description.uncertain, slice(None, None, 250)
    high = uncertain.scores[0].at(rows[CENTRE][at, 0] + rows[SPREAD][at, 0] * np.asarray(cells)) > 0
    joint = uncertain.of_groups[0].cells.joint
    sd = 1.01**0.5 / joint.whitening.leading[0, 0]
    prior = stats.norm.sf(uncertain.scores[0].knots[0], joint.means[0, 0], sd)
    for k in range(4):
        low_effect, high_effect = (effects[high[:, k] == x, k] for x in (False, True))
        assert np.ptp(high_effect) < 1e-2
        odds = prior / (1 - prior) * np.exp((low_effect[0] ** 2 - high_effect[0] ** 2) / 2)
        assert high[:, k].mean() == pytest.approx(odds / (1 + odds), abs=0.035)


def by_hand(w, y):
    """The generating model with the true values and the effects integrated out."""
    b = numpyro.sample("b", dist.Normal(0, 3).expand([3]))
    x, tau, sigma = numpyro.sample("sd", dist.HalfNormal(2.5).expand([3]))
    seen, size, w = ~np.isnan(w), y.shape[1], np.nan_to_num(w)
    numpyro.sample("w", dist.Normal(b[2], (x**2 + ERROR**2) ** 0.5).mask(seen), obs=w)
    reliability = seen * x**2 / (x**2 + ERROR**2)
    mean = numpyro.deterministic("mean", b[0] + b[1] * (b[2] + reliability * (w - b[2])))
    between = numpyro.deterministic("between", (b[1] * x) ** 2 * (1 - reliability) + tau**2)
    numpyro.sample("y", dist.Normal(mean, (between + sigma**2 / size) ** 0.5), obs=y.mean(axis=1))
    numpyro.factor("within", -y.size * y.var(axis=1).mean() / (2 * sigma**2))
    numpyro.factor("scale", -len(y) * (size - 1) * jax.numpy.log(sigma))


@pytest.mark.slow
def test_the_slope_and_the_predictions_are_those_of_the_generating_model(tmp_path):
    table = schools(100, 4, 4)
    options = {"chains": 2, "draws": 400, "progress": False}
    ps.fit(table, **MODEL, measured={"w": ERROR}, **options).save(tmp_path / "fit.nc")
    fit, y = ps.load(tmp_path / "fit.nc"), table["y"].to_numpy().reshape(100, 4)
    drawn = nuts_draws(partial(by_hand, table["w"].to_numpy()[::4], y), {}, 300, 1500)
    b, sd, mean, between = (drawn[name][0] for name in ("b", "sd", "mean", "between"))
    found = fit.coefficients()
    for name, exact in (("w", b[:, 1]), ("sigma", sd[:, 2])):
        assert abs(found.loc[name, "mean"] - exact.mean()) < 0.3 * exact.std()
        assert found.loc[name, "sd"] == pytest.approx(exact.std(), rel=0.2)

    # The first two schools, which lack w and have it; and then new schools that are like them.
    new = pd.DataFrame({"school": [0, 1, 200, 201], "w": np.tile(table["w"][[0, 4]], 2)})
    mean, between, noise = mean[:, :2], between[:, :2], sd[:, 2:] ** 2
    kept = noise / 4 / (between + noise / 4)
    means = np.hstack([kept * mean + (1 - kept) * y[:2].mean(axis=1), mean])
    total = np.hstack([kept * between, between]).mean(axis=0) + means.var(axis=0) + noise.mean()
    ends = fit.predict(new)
    np.testing.assert_allclose((ends["mean"] - means.mean(axis=0)) / total**0.5, 0, atol=0.12)
    np.testing.assert_allclose(ends["upper"] - ends["lower"], 3.29 * total**0.5, rtol=0.1)
    cells = fit.imputed().xs("w", level="input")
    assert len(cells) == table["w"].isna().sum()
    assert (cells.groupby(table["school"]).nunique() == 1).all(axis=None)
