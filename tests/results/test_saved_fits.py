"""Fits saved in format 1, which every later release must open. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.formats.format_2 import flexible_terms, specification_of
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.validation import signature

SAVED = Path(__file__).parent / "saved"


def test_a_table_fit_of_format_1_gives_the_numbers_that_it_gave_when_saved():
    fit, rows = ps.load(SAVED / "table_1.nc"), pd.read_csv(SAVED / "table_1.csv")
    columns = ["mean", "median", "lower", "upper"]
    np.testing.assert_allclose(fit.predict(rows), rows[columns], rtol=1e-3)
    found = fit.predict(rows, method="conformal")["upper"]
    np.testing.assert_allclose(found, rows["conformal_upper"], rtol=1e-3)
    assert fit.selected == ["size", "kind"]
    assert {"posterior", "prior", "log_likelihood", "conformal"} <= set(fit.to_arviz().children)
    assert "price, on 60 rows" in fit.summary()


def test_a_post_stonet_of_format_1_gives_the_numbers_that_it_gave_when_saved():
    fit, rows = ps.load(SAVED / "post_1.nc"), pd.read_csv(SAVED / "post_1.csv")
    features, logits = (rows.filter(like=name).to_numpy() for name in ("feature", "logit"))
    found = fit.predict(features, base=logits).filter(like="mean")
    np.testing.assert_allclose(found, rows.filter(like="mean"), atol=1e-4)


def own_model(X, y=None):
    net = ps.stonet("f", inputs=2, hidden=(2,))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), sigma), obs=y)


def reordered_model(X, y=None):
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    net = ps.stonet("f", inputs=2, hidden=(2,))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Normal(net(X), sigma), obs=y)


@pytest.mark.parametrize("model", [own_model, reordered_model])
def test_a_fit_of_ones_own_model_of_format_1_opens_in_any_order_of_its_sites(model):
    fit, rows = ps.load(SAVED / "own_1.nc", model=model), pd.read_csv(SAVED / "own_1.csv")
    found = fit.predict({"X": rows[["a", "b"]].to_numpy()}, method="eve")
    np.testing.assert_allclose(found["mean"], rows["mean"], atol=1e-4)


def built_in_densities(family):
    """The built-in model's densities at a fixed point, with every part that a table can turn on."""
    X = np.column_stack([np.cos(np.arange(6)), np.arange(6) % 3, np.arange(6) % 2]).astype("f")
    classes = {"bernoulli": 2, "categorical": 3, "ordinal": 3}.get(family, 0)
    real = FAMILIES[family].support in ("real", "positive")
    rows = {"X": X, "y": 0.5 + X[:, 1] if real else np.arange(6) % (classes or 4)}
    fixed = {
        "inputs": ("a", "b", "a"),
        "hidden": (2, 2),
        "outputs": 3 if family == "categorical" else 1,
        "activation": "mixed",
        "noise": 0.001,
        "prior": "hierarchical",
        "skip": True,
        "family": family,
        "temperature": 1.0,
        "value_effects": ((1, np.arange(3, dtype="f")),),
        "varying_tail": True,
        "classes": classes,
        "gaps": (2,),
        "level": 0.2,
        "spread": 0.7,
        "least_noise": (0.3,),
    }
    return signature(specification_of(fixed, flexible_terms(fixed)).program(rows), rows)


@pytest.mark.parametrize("family", json.loads((SAVED / "densities_1.json").read_text()))
def test_the_built_in_model_is_the_one_whose_draws_format_1_holds(family):
    saved = json.loads((SAVED / "densities_1.json").read_text())[family]
    np.testing.assert_allclose(built_in_densities(family), saved, rtol=1e-3, atol=1e-3)
