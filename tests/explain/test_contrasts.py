"""Contrasts and slopes, against closed forms in the draws of the coefficients."""

import io

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import expit, logit

import pp_stonet as ps
from pp_stonet.cli import main

QUICK = {"chains": 2, "draws": 100, "progress": False}


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.choice(["a", "b", "=c"], 300), "x": rng.lognormal(size=300)})
    table = table.assign(old=rng.random(300) < 0.4).set_axis([f"p{k}" for k in range(300)])
    odds = (table["arm"] == "b") * (0.5 + np.log(table["x"])) - table["old"]
    table["y"] = np.where(rng.random(300) < expit(odds), "yes", "no")
    return ps.fit(table, formula="y ~ arm * log(x) + old", **QUICK), table


def odds_of(fit, table, arm):
    """The log-odds (draw, row), and their slope in x."""
    posterior = fit.to_arviz()["posterior"].dataset.stack(sample=["chain", "draw"])

    def draws(name, *label):
        return posterior[name].sel({f"{name}_dim": x for x in label}).values[:, None]

    slope = draws("log(x)") + draws("arm:log(x)", arm)
    level = draws("Intercept") + draws("arm", arm) + draws("old", "True") * table["old"].values
    return level + slope * np.log(table["x"].values), slope / table["x"].values


def assert_summarises(found, draws, level=0.9):
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    expected = np.column_stack([draws.mean(axis=0), *ends])
    np.testing.assert_allclose(found[["mean", "lower", "upper"]], expected, rtol=2e-3, atol=2e-5)


def test_means_are_averaged_and_then_compared(trial):
    fit, table = trial
    a, b = (expit(odds_of(fit, table, arm)[0]).mean(axis=1) for arm in "ab")
    assert_summarises(fit.contrast("arm", "a", "b", level=0.5), b - a, 0.5)
    assert_summarises(fit.contrast("ARM", "a", "b", "ratio"), b / a)
    assert_summarises(fit.contrast("arm", "a", "b", "odds_ratio"), np.exp(logit(b) - logit(a)))
    draws = fit.contrast("arm", "a", "b", draws=True)
    assert draws.dims == ("chain", "draw")
    np.testing.assert_allclose(draws.values.ravel(), b - a, atol=1e-5)


def test_by_group_by_row_and_on_given_rows_after_loading(trial, tmp_path):
    trial[0].save(tmp_path / "fit.nc")
    fit, table = ps.load(tmp_path / "fit.nc"), trial[1]
    each = expit(odds_of(fit, table, "b")[0]) - expit(odds_of(fit, table, "a")[0])
    by_row = fit.contrast("arm", "a", "b", average=False)
    assert by_row.index.tolist() == table.index.tolist()
    assert_summarises(by_row, each)
    old = table["old"].values
    by_age = np.column_stack([each[:, ~old].mean(axis=1), each[:, old].mean(axis=1)])
    assert_summarises(fit.contrast("arm", "a", "b", by="old"), by_age)
    assert_summarises(fit.contrast("arm", "a", "b", by=table["old"][::-1]), by_age)
    some = table[["x", "old"]][:3]
    found = fit.contrast("arm", "a", "b", rows=some, weights=[1, 0, 3])
    assert_summarises(found, each[:, :3] @ [0.25, 0, 0.75])
    assert len(ps.plots.contrast(fit, "arm", "a", "b", by="old").axes[0].get_yticks()) == 2


def test_a_slope_and_the_link_go_through_the_formula(trial):
    fit, table = trial
    rows = table.assign(arm="b")
    odds, slope = odds_of(fit, table, "b")
    assert_summarises(fit.predict(rows, of="link"), odds)
    exact = expit(odds) * expit(-odds) * slope
    assert_summarises(fit.slope("x", rows=rows), exact.mean(axis=1))
    assert_summarises(fit.slope("x", rows=rows, average=False), exact)


def test_the_command(trial, tmp_path, capsys):
    trial[0].save(file := str(tmp_path / "fit.nc"))
    assert main(["contrast", file, "x", "1", "2.5", "--by", "arm", "--scale", "ratio"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="arm")
    assert found.index.tolist() == ["'=c", "a", "b"]
    np.testing.assert_allclose(found, trial[0].contrast("x", 1, 2.5, "ratio", "arm"))
    assert main(["contrast", file, "arm", "a", "z"]) == 2
    assert "no level 'z'" in capsys.readouterr().err


def test_a_shrunk_input_says_so_and_agrees_with_its_gradient(linear):
    fit = linear[0]
    importance = fit.importance()[["gradient", "gradient_lower", "gradient_upper"]]
    with pytest.warns(UserWarning, match="shrinks the effect of 'colour'.*treatment='colour'"):
        np.testing.assert_allclose(fit.contrast("colour"), importance.loc[["colour"]], rtol=1e-3)
    with pytest.warns(UserWarning, match="shrinks"):
        np.testing.assert_allclose(fit.slope("b"), importance.loc[["b"]], rtol=2e-3)
    link = fit.predict(linear[2][:5], of="link")
    np.testing.assert_allclose(link, fit.predict(linear[2][:5], of="mean"), rtol=1e-6)
    with pytest.raises(ValueError, match="odds ratio compares probabilities"):
        fit.contrast("colour", scale="odds_ratio")


def test_steps_roots_and_dates_in_a_formula():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(60, 70, 80), "dose": rng.integers(5, size=80)})
    table["town"] = rng.choice(["a", "b", "c"], 80)
    table["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(99, size=80), "D")
    formula = "y ~ I(age >= 65) + sqrt(dose) + I(town == 'b') + net(day)"
    table["y"] = rng.normal(size=80)
    fit = ps.fit(table, formula=formula, hidden=(), penalty=0.01, **QUICK)
    own = fit.coefficients()["mean"]["I(town == 'b')"]
    assert fit.contrast("town", "c", "b")["mean"].item() == pytest.approx(own, abs=1e-5)
    with pytest.warns(UserWarning, match="shrinks"):
        slope = fit.slope("day")["mean"].item()
    assert slope == pytest.approx(fit.importance()["gradient"].item(), rel=0.01)
    with pytest.raises(ValueError, match="age >= 65 is a step"):
        fit.slope("age")
    with pytest.raises(ValueError, match="no finite slope at some values of 'dose'"):
        ps.fit(table, formula=formula, treatment="dose")


def test_a_model_of_ones_own():
    def model(X, t, y=None):
        net, effect = ps.stonet("f", ["u"], ()), numpyro.sample("effect", dist.Normal(0, 2))
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(net(X) + effect * t, 1), obs=y)

    rng = np.random.default_rng(0)
    X, t = rng.normal(size=(60, 1)), rng.integers(2, size=60)
    rows = {"X": X, "t": t, "y": X[:, 0] + t + rng.normal(size=60)}
    fit = ps.fit_model(model, rows, penalty=0.01, **QUICK)
    assert_summarises(fit.contrast("t"), fit.to_arviz()["posterior"]["effect"].values.ravel())
    with pytest.warns(UserWarning, match="shrinks the effect of 'u'"):
        slope = fit.slope("u", rows={"X": X[:2], "t": t[:2]})
    assert slope["mean"].item() == pytest.approx(fit.importance()["gradient"].item(), rel=1e-3)
    with pytest.raises(ValueError, match="can be 0 or negative"):
        fit.contrast("t", scale="ratio")


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("contrast", ["dose"], "'dose' is not an input.*'arm'"),
        ("contrast", ["arm"], "Name the two"),
        ("contrast", ["arm", "a"], "Give two values"),
        ("contrast", ["x", 1, "much"], "'much' is no value of 'x'"),
        ("contrast", ["x", 0, 1], r"log\(x\) is not a finite number"),
        ("contrast", ["old", None, None, "hazard"], "scale='hazard'"),
        ("contrast", ["old", None, None, "ratio", "ward"], "pass the table as rows="),
        ("contrast", ["old", None, None, "ratio", [1, 2]], "2 values for 300 rows"),
        ("slope", ["arm"], "no slope"),
    ],
)
def test_bad_arguments(trial, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(trial[0], method)(*arguments)
