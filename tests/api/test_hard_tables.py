"""Tables that break other libraries, each with its right answer."""

import os
import re
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression

import pp_stonet as ps
from pp_stonet.posterior import chains


def least_squares(table, new):
    def design(rows):
        return rows[["a", "b", "c"]].assign(red=rows["colour"] == "red")

    return LinearRegression().fit(design(table), table["price"]).predict(design(new))


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 1e9), (1e-6, 0)])
def test_units_do_not_matter(linear, refit_linear, scale, shift):
    fit, table, new = linear

    def moved(rows):
        return rows.assign(a=1.7e9 + 100 * rows["a"], price=rows["price"] * scale + shift)

    found = (refit_linear(moved(table)).predict(moved(new)) - shift) / scale
    np.testing.assert_allclose(found, fit.predict(new), atol=1.0)


@pytest.mark.parametrize("value", [0.0, -7e12])
def test_a_constant_target_is_repeated_with_a_warning(linear, refit_linear, value):
    with pytest.warns(UserWarning, match="target is constant"):
        fit = refit_linear(linear[1].assign(price=value))
    np.testing.assert_allclose(fit.predict(linear[2]), value, rtol=1e-9, atol=1e-15)


def test_constant_and_duplicated_columns(linear, refit_linear):
    _, table, new = linear
    fit = refit_linear(table.assign(c=table["a"], same=3))
    truth = least_squares(table.assign(c=0), new.assign(c=0))
    assert np.abs(fit.predict(new.assign(c=new["a"]))["mean"] - truth).mean() < 0.7
    # The data cannot tell the two apart, but are sure of the pair.
    drawn = fit.to_arviz()["posterior"]["importance"].sel(input=["a", "c"]).max("input")
    assert (drawn > fit.diagnostics["relevance_threshold"]).all()
    assert fit.importance()["prob_relevant"][["a", "c"]].min() > 0.5
    assert re.search(r"Undecided.* (a \(.* c \(|c \(.* a \()", " ".join(fit.summary().split()))


def test_one_wild_input_does_not_flatten_its_column(linear, refit_linear):
    _, table, new = linear
    fit = refit_linear(table.assign(c=table["c"].mask(table.index == "case 3", 1e12)))
    assert np.abs(fit.predict(new)["mean"] - least_squares(table, new)).mean() < 2


def test_twelve_rows_one_input_and_three_chains():
    x = np.linspace(-1, 1, 12)
    y = 3 * x + np.random.default_rng(0).normal(0, 0.3, 12)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = ps.fit(
            x, list(y), hidden=(), family="gaussian", prior="laplace", chains=3, progress=False
        )
        found = fit.predict(x, 0.99, of="mean")
    assert not [str(warning.message) for warning in caught]
    assert fit.predict_draws(x[:1]).shape == (3, fit.diagnostics["draws"], 1)
    assert ((found["lower"] < 3 * x) & (3 * x < found["upper"])).all()
    assert np.abs(found["mean"] - np.polyval(np.polyfit(x, y, 1), x)).max() < 0.2


def test_separable_classes_and_a_class_with_one_row(linear):
    table = linear[2][["a", "b", "c"]].assign(red=1.0 * (linear[2]["colour"] == "red"))
    labels = np.where(table["a"] > 0, 10, 1)
    labels[0] = 5
    options = {"hidden": (), "penalty": 0.0, "chains": 2, "sampler": "langevin"}
    found = ps.fit(table, labels[:, None], family="categorical", progress=False, **options).predict(
        table
    )
    assert np.mean(found["label"] == labels) > 0.97
    assert found["mean[10]"][table["a"] > 1].min() > 0.9
    assert 0 < found["mean[5]"].mean() < 0.02


@pytest.mark.slow
def test_memory_is_bounded_by_chunks(linear):
    fit, _, new = linear
    many = pd.concat([new] * 200)
    tracemalloc.start()
    found = fit.predict(many, of="mean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(many) * 4 / 5  # a fifth of one value for each draw and row
    np.testing.assert_array_equal(found[-300:], found[:300])


def test_an_interrupted_fit_resumes_to_the_same_result(linear, refit_linear, tmp_path, monkeypatch):
    fit, table, _ = linear
    folder = tmp_path / "progress"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(chains, "_failed", interrupt)
        with pytest.raises(KeyboardInterrupt):
            refit_linear(table, checkpoint=folder)
    assert any(folder.iterdir())
    with pytest.raises(ValueError, match="progress"):
        refit_linear(table[1:], checkpoint=folder)
    xr.testing.assert_identical(refit_linear(table, checkpoint=folder).to_arviz(), fit.to_arviz())
    assert not folder.exists()


@pytest.mark.slow
def test_64_bit_mode(linear, tmp_path):
    _, table, new = linear
    table.to_csv(tmp_path / "table.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    script = """
import pp_stonet as ps
ps.fit("table.csv", "price", hidden=(2,), activation="identity", family="gaussian", penalty=0.0,
       chains=2, sampler="langevin", progress=False).predict("new.csv").to_csv("found.csv")
"""
    environment = {**os.environ, "JAX_ENABLE_X64": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    found = pd.read_csv(tmp_path / "found.csv")["mean"]
    assert np.abs(found - least_squares(table, new)).mean() < 1
