"""Which fits model their missing cells unasked, and what that model does with weights."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy.special import expit

import pp_stonet as ps
from pp_stonet.posterior.frequencies import written_out
from pp_stonet.runtime.rows import ABSENT, WEIGHT
from pp_stonet.terms.uncertain_inputs import TrueInputs
from tests.unfitted import specified


def confounded(rows, seed=0):
    """u causes the treatment z and the response, and lacks 30% of its cells."""
    rng = np.random.default_rng(seed)
    u, v, noise = rng.standard_normal((3, rows))
    z = 1 * (rng.random(rows) < expit(1.5 * u))
    seen = np.where(rng.random(rows) < 0.3, np.nan, u)
    return pd.DataFrame({"u": seen, "v": v, "z": z, "y": 2 * u + 0.5 * noise})


TABLE = confounded(60)


@pytest.mark.parametrize(
    ("arguments", "modelled", "cautioned"),
    [
        ({"target": "y", "treatment": "z"}, True, False),
        ({"formula": "y ~ z + u", "treatment": "z"}, True, False),
        ({"formula": "y ~ z + net(.)"}, True, False),
        ({"formula": "y ~ u + net(.)"}, True, False),
        ({"target": "y"}, False, False),
        ({"formula": "y ~ z + u"}, False, False),
        ({"target": "y", "treatment": "z", "missing": "indicator"}, False, True),
        ({"formula": "y ~ z + net(.)", "has_chains": False}, False, True),
    ],
)
def test_gaps_are_modelled_where_filling_them_would_bias_an_effect(arguments, modelled, cautioned):
    description = specified(TABLE, **arguments)[0]
    assert bool(description.uncertain) == modelled
    assert any("biases the effects" in text for text in description.data_cautions) == cautioned


def test_gaps_in_rows_that_are_dropped_need_no_model():
    whole = TABLE["u"].notna()
    assert not specified(TABLE.assign(y=TABLE["y"][whole]), "y", treatment="z")[0].uncertain
    assert not specified(TABLE, "y", treatment="z", weights=1.0 * whole)[0].uncertain
    description, rows = specified(TABLE.assign(y=TABLE["y"][5:]), "y", treatment="z")
    np.testing.assert_array_equal(rows[ABSENT][:, 0], ~whole[5:])


def test_no_effect_rests_on_a_column_that_the_model_cannot_take():
    sparse = TABLE.assign(v=TABLE["v"][:6])
    with pytest.raises(ValueError, match="'v' has only . values.*indicator"):
        specified(sparse, "y", treatment="z")
    description = specified(sparse, "y", treatment="z", missing="indicator")[0]
    assert "'v' count as the average" in description.data_cautions[0]
    many = pd.concat([TABLE] * 5, ignore_index=True)
    many["site"] = pd.Series([f"s{k % 51}" for k in range(len(many) - 1)])
    with pytest.raises(ValueError, match="'site' has 51 levels.*Pool"):
        specified(many, "y", treatment="z")
    assert "site" not in specified(many, "y", missing="model")[0].uncertain.names


def test_rows_that_lack_part_of_a_computation_are_left_out():
    for formula in ("y ~ I(u * v) + net(z)", "y ~ z + net(I(u * v))"):
        description, rows = specified(TABLE, formula=formula)
        assert len(rows["y"]) == TABLE["u"].count()
        assert "without a value of 'u'" in description.notes[0]


def test_the_model_of_many_inputs_grows_only_as_they_do():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(60, 150))).mask(rng.random((60, 150)) < 0.1)
    description, rows = specified(wide.add_prefix("x").join(TABLE), "y", treatment="z")
    shapes = {site.name: site.shape for site in description.program(rows).sites}
    assert shapes["cells"] == (151,)
    assert shapes["cells_c"][0] < 151 * 60 / 5


def test_a_weight_of_two_is_two_observations_with_cells_of_their_own():
    """Given equal cells in all copies of a row, the density is that of the repeated table."""
    weights, options = (
        np.resize([1, 2, 3], len(TABLE)),
        {"formula": "y ~ u + z", "missing": "model"},
    )
    description, rows = specified(TABLE, weights=weights, **options)
    lacking = TABLE["u"].isna().to_numpy()
    written = written_out(description.program(rows), rows)
    assert written[ABSENT].sum() == weights[lacking].sum()
    assert written[WEIGHT].sum() == weights.sum()

    function, arguments = ps.Model(TABLE, weights=weights, **options).numpyro()
    repeated = {name: x.repeat(weights, axis=0) for name, x in rows.items() if name != WEIGHT}
    point = {"coefficients_0": np.array([0.1, 0.2, -0.3]), "sigma": 0.7}
    point |= {"cells_b": np.full((2, 1), 0.1), "cells_variance": np.ones(1)}

    def density(rows):
        cells = {"cells": 0.5 * rows[ABSENT]}
        return float(jax.jit(lambda: log_density(function, (), rows, point | cells)[0])())

    assert density(arguments) == pytest.approx(density(repeated), rel=1e-5)


def test_weights_too_large_to_write_out_get_a_caution():
    description = specified(TABLE, "y", treatment="z", weights=np.full(60, 1e4))[0]
    assert "intervals are too wide" in description.data_cautions[0]


def test_a_propensity_is_trained_on_cells_as_variable_as_the_true_ones():
    """The pilot's means of the cells follow the treatment, and would all but reveal it."""
    table = confounded(4000)
    description, rows = specified(table, "y", treatment="z")
    drawn = description.specification.term(TrueInputs).imputed(rows)["X"][:, 0]
    lacking = table["u"].isna()
    np.testing.assert_array_equal(drawn[~lacking], rows["X"][~lacking, 0])
    seen, imputed = (np.corrcoef(drawn[x], table["z"][x])[0, 1] for x in (~lacking, lacking))
    assert imputed == pytest.approx(seen, abs=0.07)


@pytest.mark.slow
def test_the_model_takes_the_propensity_at_the_cells_true_values():
    model = ps.Model(confounded(200), "y", treatment="z")
    model._run_pilots(progress=False)
    description, rows = model._description, model._data.rows
    program, treatment = description.program(rows), description.treatment
    values = {site.name: np.full(site.shape, 0.1, "f") for site in program.global_sites}

    @jax.jit
    def at(z):
        run = program.run(values | {"cells": np.ones((200, 1), "f") * z}, rows)
        return run.passes["f"].inputs, run.linear["propensity_coefficients"].design[:, 0]

    (_, low), (X, high) = at(-1.0), at(1.0)
    lacking = rows[ABSENT][:, 0] > 0
    assert (high > low)[lacking].mean() > 0.9
    expected = treatment.propensity.at({"X": np.asarray(X)})[:, 0]
    assert np.corrcoef(high, expected)[0, 1] > 0.99999
