"""The noise floor, and the choice between the networks for simple and for sharp truths."""

import re

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from scipy.special import expit

import pp_stonet as ps
from pp_stonet.api.noise_floor import least_error
from pp_stonet.model import evaluate
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.hurdle import Hurdle
from pp_stonet.posterior.start import chain_start
from pp_stonet.runtime.folds import independent_units
from pp_stonet.runtime.loops import stack
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request

NOISE = np.random.default_rng(0).normal(size=400)


def test_even_noise_keeps_its_size_whatever_the_outliers():
    sizes = [least_error(x, np.ones(100)) for x in np.random.default_rng(1).normal(size=(200, 100))]
    assert np.mean(sizes) == pytest.approx(1, abs=0.02)
    wild = np.where(np.arange(400) % 50, NOISE, 1e5)
    assert least_error(wild, np.ones(400)) == pytest.approx(1, abs=0.12)


def test_quiet_rows_that_come_first_set_the_size():
    assert 0.01 < least_error(NOISE * np.where(np.arange(400) < 60, 0.01, 1), np.ones(400)) < 0.015


def test_rows_of_no_weight_do_not_count():
    weights = np.arange(400) % 2.0
    assert least_error(NOISE * 100 ** (1 - weights), weights) == pytest.approx(1, abs=0.12)


def test_copies_are_held_out_together_unless_the_columns_are_just_coarse():
    x = np.array([3.0, 1, 3, 2, 1, 1])
    assert independent_units({"X": x[:, None], "y": x}, "y").tolist() == [0, 1, 0, 2, 1, 1]
    assert independent_units({"X": x[:, None] > 1, "y": x > 1}, "y").tolist() == list(range(6))


def test_copies_stay_together_however_many_they_are():
    x = np.tile(np.arange(12.0), 5)
    assert independent_units({"X": x[:, None], "y": x}, "y").tolist() == x.tolist()
    rows = {"X": x[:, None], "y": np.arange(60) % 5 > 2}
    assert independent_units(rows, "y").tolist() == list(range(60))


def table(noise, mean):
    rng = np.random.default_rng(0)
    found = pd.DataFrame(rng.uniform(-2, 2, (300, 3)), columns=["a", "b", "c"])
    return found.assign(y=rng.normal(mean(found), noise))


def test_replicates_bound_the_noise_by_themselves():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(600, 2)), columns=["a", "b"])
    rows["y"] = rng.choice([1, 2, 5], 600, p=[0.05, 0.05, 0.9])
    assert "floor" not in str(ps.Model(rows, "y"))
    assert "floor" not in str(ps.Model(rows.value_counts().reset_index(), "y", weights="count"))
    assert "floor" in str(ps.Model(rows.assign(a=rng.normal(size=600)), "y"))


def test_only_many_copies_put_a_floor_under_the_noises_coefficients():
    rows, formula = table(1.0, lambda x: x["a"]), ["y ~ net(a)", "sigma ~ b"]
    few, many = (ps.Model(pd.concat([rows, rows[:k]]), formula=formula) for k in (3, 150))
    assert ("floor" in str(few), "floor" in str(many)) == (False, True)


def sites(model):
    function, arguments = model.numpyro()
    return handlers.trace(handlers.seed(function, 0)).get_trace(**arguments)


@pytest.mark.slow
def test_a_simple_truth_gets_one_layer_and_a_floor_that_copies_do_not_lower():
    once = table(1.0, lambda x: 2 * np.tanh(x["a"]))
    model = ps.Model(pd.concat([once[:150]] * 2), "y")
    assert "sharp truth" in repr(model)
    fit = model.fit(chains=2, draws=150, progress=False)
    assert "sharp truth" not in repr(model)
    assert sites(model)["f_w2"]["value"].shape == (32, 1)
    assert 0.8 < fit.coefficients()["mean"]["sigma"] < 1.1
    band, new = fit.predict(once[150:]), once[150:]
    assert 0.8 < new["y"].between(band["lower"], band["upper"]).mean() < 0.96


POSITIVE = {
    "lognormal": ("sigma", 0.4, lambda rng, x: rng.lognormal(x, 0.4)),
    "gamma": ("alpha", 6.0, lambda rng, x: rng.gamma(6.0, np.exp(x) / 6)),
    "weibull": ("alpha", 3.0, lambda rng, x: np.exp(x) * rng.weibull(3.0, len(x))),
    "beta": ("kappa", 20.0, lambda rng, x: rng.beta(20 * expit(x), 20 * expit(-x))),
}


@pytest.mark.parametrize("family", [*POSITIVE, "hurdle_gamma", "hurdle_lognormal"])
def test_a_familys_residuals_have_the_size_that_its_parameter_gives(family):
    name, value, draw = POSITIVE[family.removeprefix("hurdle_")]
    noise, y = FAMILIES[family].noise_parameter, draw(np.random.default_rng(0), np.zeros(20_000))
    response = {
        "lognormal": dist.LogNormal(0.0, value),
        "gamma": dist.Gamma(value, value),
        "weibull": dist.Weibull(1.0, value),
        "beta": dist.Beta(value / 2, value / 2),
    }[family.removeprefix("hurdle_")]
    if family.startswith("hurdle"):
        response, y = Hurdle(response, 0.0), y * (np.arange(len(y)) % 2)
    assert noise.name == name
    size = np.sqrt(np.nanmean(noise.residual(response, y) ** 2))
    assert size == pytest.approx(value**noise.power, rel=0.04)


@pytest.mark.slow
def test_copies_do_not_let_a_net_with_group_effects_interpolate_a_positive_response():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(560, 6))).add_prefix("x").assign(g=list("uvwxy") * 112)
    rows["y"] = POSITIVE["gamma"][2](rng, np.tanh(rows["x0"]) + 2.0 * (rows["g"] == "u"))
    twice, new = pd.concat([rows[:60]] * 2), rows[60:]
    options = {"family": "gamma", "chains": 2, "draws": 150, "progress": False}
    fit = ps.fit(twice, formula="y ~ net(.) + (1 | g)", **options)
    assert 4 < fit.coefficients()["mean"]["alpha"] < 24
    band = fit.predict(new)
    assert 0.75 < new["y"].between(band["lower"], band["upper"]).mean() < 0.96


def floor_of(model):
    model.numpyro()
    return float(re.search(r"keeps \w+ \w+ ([\d.]*\d)", " ".join(str(model).split()))[1])


@pytest.mark.slow
def test_the_distance_between_a_mixtures_modes_is_no_part_of_its_floor():
    two_modes = table(0.15, lambda x: x["a"] + np.resize([-1, 1], len(x)))
    assert 0.03 < floor_of(ps.Model(two_modes, "y", family="mixture")) < 0.15


@pytest.mark.slow
def test_the_effects_of_groups_of_one_row_are_no_part_of_the_floor():
    group = np.arange(300) % 290
    effects = np.random.default_rng(1).normal(0, 3, 290)[group]
    rows = table(0.5, lambda x: np.tanh(x["a"]) + effects).assign(g=[f"g{k}" for k in group])
    assert 0.1 < floor_of(ps.Model(rows, formula="y ~ net(a, b) + (1 | g)")) < 0.5


@pytest.mark.parametrize("family", ["lognormal", "gamma", "weibull"])
def test_the_floor_is_not_added_to_an_estimate_that_holds_all_the_noise(family):
    rows = table(1.0, lambda x: x["a"]).eval("y = exp(y)")
    description = ps.Model(rows, "y", family=family)._description.with_noise_floor((0.2,))
    noise = description.family.noise_parameter
    sizes = np.array([0.5, 0.25, 0.01], np.float32)
    found = description.less_floor({noise.name: np.log(sizes) / noise.power})[noise.name]
    with_floor = noise.floored(np.exp(found), 0.2) ** noise.power
    np.testing.assert_allclose(with_floor, [0.5, 0.25, 0.2], rtol=0.01)


@pytest.mark.slow
def test_a_sharp_truth_gets_two_layers():
    sharp = table(0.02, lambda x: np.sin(2 * x["a"] * x["b"]) + np.cos(3 * x["c"] * x["a"]))
    found = sites(ps.Model(sharp, "y"))
    assert found["f_w2"]["value"].shape == (32, 48)
    assert found["f_input_ranks"]["value"].shape == (3,)


def test_a_chain_starts_at_the_trainers_net_also_on_skewed_inputs():
    rows = table(0.1, lambda x: x["a"]).eval("a = exp(2 * a)")
    description, data = specify(Request(data=rows, target="y", family="gaussian"))
    program, rng = description.sized(widen=True).program(data.rows), np.random.default_rng(0)
    assert "f_input_ranks" in [site.name for site in program.sites]
    estimate = {x.name: rng.normal(0, 0.5, x.shape) for x in program.global_sites if not x.held}
    start = chain_start(program, estimate, data.rows, rng)
    trained, started = (
        evaluate.evaluate(evaluate.mean, program, stack([x]), data.rows) for x in (estimate, start)
    )
    assert np.std(started - trained) < 0.05 * np.std(trained)


@pytest.mark.parametrize(
    ("arguments", "piloted", "floored"),
    [
        ({"formula": "y ~ a + net(b)"}, True, True),
        ({"formula": "y ~ net(a) + (1 | g)"}, True, True),
        ({"formula": ["y ~ net(a)", "sigma ~ net(b)"]}, True, True),
        ({"target": "y", "treatment": "g"}, True, True),
        ({"formula": ["y ~ net(a)", "sigma ~ b"]}, True, False),
        ({"target": "y", "prior": {"sigma": dist.Exponential(1.0)}}, True, False),
        ({"target": "y", "prior": {"f_scale2": dist.Exponential(1.0)}}, False, False),
        ({"target": "y", "hidden": (4,)}, False, False),
        ({"formula": "y ~ a"}, False, False),
    ],
)
def test_the_pilot_chooses_only_what_is_left_to_it(arguments, piloted, floored):
    given = table(1.0, lambda x: x["a"]).assign(g=list("uvwxyz") * 50)
    text = " ".join(str(ps.Model(given, **arguments)).split())
    assert ("sharp truth" in text, "floor" in text) == (piloted, floored)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_with_ranks_the_slope_at_a_dose_of_0_is_that_of_the_first_rise():
    rows = table(0.1, lambda x: np.log1p(x["a"].clip(0)))[:100].eval("a = a * (a > 0)")
    model = ps.Model(rows, "y", family="gaussian")
    model._description = model._description.sized(widen=True).with_noise_floor((0.1,))
    fit = model.fit(penalty=0.01, chains=1, draws=20, progress=False)
    none = rows[rows["a"] == 0]
    before, after = (fit.predict(none.assign(a=x), of="mean")["mean"].mean() for x in (0, 0.01))
    slope = fit.slope("a", rows=none)["mean"].item()
    assert slope == pytest.approx((after - before) / 0.01, rel=0.02)
