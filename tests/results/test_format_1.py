"""Fits saved by release 1 give what they gave then, which `NAME_1.json` holds.

Never regenerate either file.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr

import pp_stonet as ps
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import WEIGHT

SAVED = Path(__file__).parent / "saved"
NAMES = ["groups", "value_effects", "noise_floor", "far_rows", "conformal_sets", "own_groups"]


def counts_model(X, y=None):
    net = ps.stonet("f", inputs=["a", "b"], hidden=(2,))
    slope = numpyro.sample("slope", dist.Normal(0, 1).expand([2]))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Poisson(np.e ** (net(X) + X @ slope)), obs=y)


def opened(name, path=None):
    with warnings.catch_warnings(action="ignore"):  # the chains are too short to be trusted
        model = counts_model if name == "own_groups" else None
        return ps.load(path or SAVED / f"{name}_1.nc", model)


def new_rows(name, columns):
    frame = pd.DataFrame(columns)
    if name == "own_groups":
        return {"X": frame[["a", "b"]].to_numpy(), "y": frame["y"].to_numpy()}
    return frame


def numbers(fit, new):
    """What the fit says, through every call that suits it and uses no simulation."""
    first = fit.importance().index[0]
    calls = {
        "mean": lambda: fit.predict(new, 0.8, "mean"),
        "observation": lambda: fit.predict(new, 0.8),
        "eve": lambda: fit.predict(new, 0.8, method="eve"),
        "conformal": lambda: fit.predict(new, 0.8, method="conformal"),
        "log_likelihood": lambda: fit.log_likelihood(new).mean(["chain", "draw"]),
        "importance": lambda: fit.importance().head(),
        "effect": lambda: fit.effect(first, points=4),
        "edges": lambda: fit.edges().head(),
    }
    found = {}
    for name, call in calls.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                result = call()
        except ValueError:
            continue
        result = result.select_dtypes("number") if isinstance(result, pd.DataFrame) else result
        found[name] = result.to_numpy().tolist()
    return found


def saved(name):
    return json.loads((SAVED / f"{name}_1.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_the_numbers_that_it_gave_when_saved(name):
    fit, then = opened(name), saved(name)
    now = numbers(fit, new_rows(name, then["new"]))
    if WEIGHT in model_of(fit).rows:  # release 1 wrongly left weights out of effects
        unweighted = opened(name)
        del model_of(unweighted).rows[WEIGHT]
        now["effect"] = unweighted.effect(fit.importance().index[0], points=4)
    for call, values in then["numbers"].items():
        # The importances have gained columns, after those of release 1.
        found = np.array(now[call])[:, : len(values[0])] if call == "importance" else now[call]
        np.testing.assert_allclose(found, values, rtol=1e-3, atol=1e-4, err_msg=call)
    assert fit.selected == then["selected"]
    assert {key: fit.diagnostics[key] for key in then["diagnostics"]} == then["diagnostics"]
    assert all(line in " ".join(fit.summary().split()) for line in then["notes"])


@pytest.mark.parametrize("name", ["groups", "own_groups"])
def test_it_stays_whole_when_saved_again(name, tmp_path):
    fit = opened(name)
    fit.save(tmp_path / "again.nc")
    again = opened(name, tmp_path / "again.nc")
    xr.testing.assert_identical(again.to_arviz(), fit.to_arviz())
    with xr.open_datatree(SAVED / f"{name}_1.nc", engine="h5netcdf") as first:
        for group in first.children.keys() - {"pp_stonet"}:
            then = first[group].to_dataset()
            then = then.rename(rows_doubt="rows_extrapolation") if group == "conformal" else then
            xr.testing.assert_equal(again.to_arviz()[group].to_dataset(), then)


def test_far_rows_and_unseen_levels_still_warn():
    with pytest.warns(UserWarning, match="far outside|not seen in training") as caught:
        opened("far_rows").predict(pd.DataFrame(saved("far_rows")["new"]))
    assert len(caught) == 2


def test_conformal_sets_are_the_same():
    then = saved("conformal_sets")
    sets = opened("conformal_sets").predict_set(pd.DataFrame(then["new"]), 0.8)
    assert sets.map(sorted).tolist() == then["sets"]


def test_a_fit_still_knows_its_groups():
    new = pd.concat([pd.DataFrame(saved("groups")["new"])] * 4)
    with pytest.raises(ValueError, match="'site 1'.* were in training too"):
        opened("groups").conformalize(new.assign(site="site 1"))
    with pytest.raises(ValueError, match="made with groups="):
        opened("own_groups").conformalize(new_rows("own_groups", saved("own_groups")["new"]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["groups", "far_rows"])
def test_its_report_can_be_written(name, tmp_path):
    opened(name).report(tmp_path / "page.html")
    assert "Fitted with pp-stonet 0.1.0" in (tmp_path / "page.html").read_text(encoding="utf-8")
