"""Fits saved by release 2 give what they gave then, can be saved again, and can be extended.

Beside each `NAME_2.nc`, `NAME_2.json` holds new rows and what release 2 said of them after loading
the file. Three fits have a second record, `NAME_more_2.json`. Never regenerate any of these files.
"""

import json
import warnings
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pp_stonet as ps
from pp_stonet.formats.sampler_state import can_go_on
from pp_stonet.posterior.output_layer import replaced_sites
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import take
from tests.test_release_1 import released

# The chains are too short to be trusted, and some new rows are unlike the training rows.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAVED = Path(__file__).parent / "saved"
TOLERANCE = {"rtol": 1e-3, "atol": 1e-4}
FURTHER = {
    "formula": lambda fit: fit.coefficients()[["mean", "lower", "upper"]],
    "treatment": lambda fit: fit.contrast("arm").select_dtypes("number"),
    "uncertain": lambda fit: fit.imputed()[["mean", "lower", "upper"]],
}
# For each fit, the arguments of the calls that depend on its columns.
ARGUMENTS = {
    # The default network and the adaptive family, with a factor and missing cells.
    "small_table": {"effect": ["b"], "contrast": ["colour", "blue", "red"], "slope": ["b"]},
    # The dense prior, the mixture family, all three kinds of embedding, and mini-batch chains.
    "large_table": {"effect": ["a"], "contrast": ["setting", 2, 5], "slope": ["a"]},
    # Surv(t, d) ~ drug + net(.)
    "survival": {"effect": ["a"], "contrast": ["drug"], "slope": ["a"], "survival": [[50, 150]]},
    # y ~ a + net(b), with four ordered classes.
    "ordinal": {"effect": ["b"], "contrast": ["a", 0, 1], "slope": ["b"]},
    # The hurdle gamma family by default, with groups= and no formula.
    "hurdle_groups": {"effect": ["b"], "contrast": ["a", 0, 1, "ratio"], "slope": ["b"]},
    # y ~ a + net(b) + (1 | site), zero-inflated by default, so that every term feeds psi too.
    "zero_inflated": {"effect": ["b"], "contrast": ["a", 0, 1], "slope": ["a"]},
    # The negative binomial family by default, with exposure=.
    "exposure": {"effect": ["a"], "contrast": ["a", 0, 1, "ratio"], "slope": ["a"]},
    # y ~ 0 + log(x) + a * T(g, 'b') + scale(b) + offset(known), with groups=.
    "no_net": {"contrast": ["g", "b", "c"], "slope": ["x"]},
    # p(s, n) ~ x + (1 | a:b)
    "binomial": {"contrast": ["x", 0, 1, "odds_ratio"], "slope": ["x"]},
    # y ~ a + net(b)
    "three_classes": {"effect": ["b"], "contrast": ["a", 0, 1], "slope": ["b"]},
    # Post-StoNets, on the logits of three classes and on predicted numbers.
    "post_classes": {"effect": ["x0"]},
    "post_numbers": {"effect": ["x0"]},
    # y ~ arm * a + net(b), where arm is the treatment, a is measured and b has missing cells.
    "treated_uncertain": {"effect": ["b"], "contrast": ["arm"], "slope": ["a"]},
    # y ~ a + net(b) + (1 + a | site)
    "formula": {"effect": ["b"], "contrast": ["a", 0, 1], "slope": ["a", "site"]},
    # treatment="arm", with the adaptive family and no formula.
    "treatment": {"effect": ["a"], "contrast": ["arm", "no", "yes", "difference", "site"]},
    # y ~ a + arm + net(b), where a is measured and b has missing cells.
    "uncertain": {"effect": ["b"], "contrast": ["arm"], "slope": ["b"]},
}
NAMES = list(ARGUMENTS)
QUICK = {"no_net", "three_classes"}
# Chains take long to compile. These have every kind of kernel state, and the default models.
EXTENDED = ["no_net", "small_table", "large_table", "survival", "ordinal", "hurdle_groups"]
EXTENDED += ["uncertain"]
WITH_LATENTS = ["uncertain", "treated_uncertain"]


def marked(names):
    return [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in names]


@cache
def opened(name):
    with warnings.catch_warnings(action="ignore"):
        return ps.load(SAVED / f"{name}_2.nc")


def record_of(name):
    return SAVED / (f"{name}_more_2.json" if name in FURTHER else f"{name}_2.json")


def recorded(name):
    return json.loads(record_of(name).read_text())


def calls(name, fit, columns):
    """Every call that may suit the fit, by its label in the record. `columns` are the new rows."""
    if "base" in columns:
        new, given = np.array(columns["features"]), {"base": np.array(columns["base"])}
        response = np.array(columns["y"])
    else:
        new, given, response = pd.DataFrame(columns), {}, None
    predict = partial(fit.predict, new, 0.8, **given)
    methods = {
        "effect": partial(fit.effect, points=4),
        # They were of the mean for every response. For `Surv` the default is the restricted mean.
        "contrast": partial(fit.contrast, of="mean"),
        "slope": partial(fit.slope, of="mean"),
        "survival": partial(fit.survival, new),
    }
    return {
        "observation": predict,
        "mean": partial(predict, "mean"),
        "link": partial(predict, "link"),
        "eve": partial(predict, method="eve"),
        "log_likelihood": lambda: fit.log_likelihood(new, response, **given).mean("draw"),
        "coefficients": fit.coefficients,
        "importance": fit.importance,
        "imputed": fit.imputed,
        "priors": lambda: fit.priors,
    } | {call: partial(methods[call], *values) for call, values in ARGUMENTS[name].items()}


def as_table(result):
    """A result as JSON can hold it: its labels, and the cells that are not numbers, are text."""
    table = result.to_pandas() if isinstance(result, xr.DataArray) else result
    others = table.select_dtypes(exclude="number").columns
    table = table.assign(**{column: table[column].map(str) for column in others})
    return table.set_axis([as_text(label) for label in table.index]).rename(columns=str)


def as_text(label):
    if isinstance(label, tuple):
        return ", ".join(map(as_text, label))
    return f"{label:.4g}" if isinstance(label, float) else str(label)


def assert_agrees(result, record, call):
    """A result may gain columns, but it keeps the recorded ones, and its rows."""
    now, then = as_table(result), pd.DataFrame(**record).fillna(np.nan)
    # The order of the sites is not part of the interface.
    now, then = (now.sort_index(), then.sort_index()) if call == "priors" else (now, then)
    pd.testing.assert_frame_equal(
        now[then.columns], then, check_dtype=False, check_names=False, obj=call, **TOLERANCE
    )


def arviz_names(fit):
    """By group, each variable with its axes."""
    return {
        group: [f"{key}({', '.join(x.dims)})" for key, x in node.data_vars.items()]
        for group, node in fit.to_arviz().children.items()
    }


def assert_has_the_documented_names(fit, name):
    now, then = arviz_names(fit), released("saved fits", 2)[name]
    assert set(then["diagnostics"]) - fit.diagnostics.keys() == set()
    for group, variables in then["arviz"].items():
        assert set(variables) - set(now[group]) == set(), group


@pytest.mark.parametrize("name", marked(NAMES))
def test_it_gives_the_numbers_that_it_gave_and_stays_whole_when_saved_again(name, tmp_path):
    fit, then = opened(name), recorded(name)
    now = calls(name, fit, then["new"])
    for call, record in then["results"].items():
        assert_agrees(now[call](), record, call)
    assert fit.selected == then["selected"]
    assert_has_the_documented_names(fit, name)

    fit.save(tmp_path / "again.nc")
    again = ps.load(tmp_path / "again.nc")
    xr.testing.assert_identical(again.to_arviz(), fit.to_arviz())
    before, after = (calls(name, x, then["new"])["observation"]() for x in (fit, again))
    pd.testing.assert_frame_equal(after, before)


@pytest.mark.parametrize("name", marked(x for x in NAMES if x not in EXTENDED + WITH_LATENTS))
def test_todays_model_has_the_density_that_its_chains_recorded(name):
    fitted = model_of(opened(name))

    @jax.jit
    def density(values):
        run = fitted.program.run(values, fitted.rows)
        return run.log_rows.sum() + sum(run.log_prior.values())

    recorded_lp = fitted.tree["sample_stats"]["lp"].values[-1, -1]
    assert float(density(take(fitted.draws, -1))) == pytest.approx(recorded_lp, abs=0.01)


@pytest.mark.parametrize("name", marked(EXTENDED))
def test_its_chains_go_on_from_where_they_stopped(name):
    fit, then = opened(name), recorded(name)
    longer, count = fit.extend(draws=10, progress=False), fit.diagnostics["draws"]
    before, after = fit.to_arviz(), longer.to_arviz()
    for group in ("unconstrained_posterior", "sample_stats", "posterior"):
        draws = after[group].to_dataset()
        assert draws.sizes["draw"] == count + 10
        assert [key for key, x in draws.items() if not np.isfinite(x).all()] == []
        old = before[group].to_dataset()
        if group == "posterior":  # format 2 held derivatives, and extending takes differences
            old = old.drop_dims("input", errors="ignore")
        if group == "posterior" and "row_latents" in before.children:
            # These integrate the latents out by simulation, which extending does afresh.
            old = old.drop_vars(["prediction", "probe_row", "total_log_likelihood"])
        xr.testing.assert_allclose(draws[list(old)].isel(draw=slice(count)), old, **TOLERANCE)
    # A loaded fit's names come from its file, but an extended fit's come from today's code.
    assert_has_the_documented_names(longer, name)
    if "next_lp" in then:
        # Rounding errors grow along a chain, so only its first new draw is compared.
        first = after["sample_stats"]["lp"].isel(draw=count)
        np.testing.assert_allclose(first, np.array(then["next_lp"])[:, 0], rtol=0, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("first_name", FURTHER)
def test_it_gives_the_numbers_of_its_first_record(first_name):
    fit, then = opened(first_name), json.loads((SAVED / f"{first_name}_2.json").read_text())
    found = {"predict": fit.predict(pd.DataFrame(then["new"])), "further": FURTHER[first_name](fit)}
    for call, table in found.items():
        np.testing.assert_allclose(table.to_numpy(float), then[call], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "columns"), [(512, 32), (512, 33), (512, 112), (512, 113), (513, 33)]
)
def test_a_state_is_kept_only_if_chains_move_the_same_variables(rows, columns):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns + 1))).add_prefix("x")
    model = ps.Model(table, "x0", family="gaussian", prior="laplace")
    today = model._description.program(model._data.rows)
    same = replaced_sites(today) == replaced_sites(replace(today, few_rows=False))
    assert can_go_on("hmc", {site.name: site.shape for site in today.global_sites}, rows) == same
