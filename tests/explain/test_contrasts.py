"""Curves, contrasts and slopes, against closed forms in the draws of the coefficients."""

import io

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import expit, logit

import pp_stonet as ps
from pp_stonet.cli import main
from pp_stonet.explain import averages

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


def test_pairs_groups_the_link_and_a_region(trial):
    fit, table = trial
    odds = {arm: odds_of(fit, table, arm)[0] for arm in "ab"}
    old, gap = table["old"].values, expit(odds["b"]) - expit(odds["a"])
    found = fit.contrast("arm", pairs="all", by="old")
    assert found.index.names == ["old", "first", "second"]
    assert found.loc[True].index.tolist() == [("=c", "a"), ("=c", "b"), ("a", "b")]
    assert_summarises(found.loc[[(True, "a", "b")]], gap[:, old].mean(axis=1))
    assert fit.contrast("arm", pairs="first").index.tolist() == [("=c", "a"), ("=c", "b")]
    by_row = fit.contrast("arm", pairs="all", rows=table[:2], average=False)
    assert_summarises(by_row.iloc[[2, 5]], gap[:, :2])

    between = gap[:, old].mean(axis=1) - gap[:, ~old].mean(axis=1)
    found = fit.contrast("arm", "a", "b", by="old", between=True, rope=(0.01, 0.04))
    assert_summarises(found, between)
    shares = np.histogram(between, [-1, 0.01, 0.04, 1])[0] / len(between)
    np.testing.assert_allclose(found.filter(like="prob").loc[(False, True)], shares)
    assert (shares > 0).all()
    a, b = ([expit(x[:, own]).mean(axis=1) for own in (~old, old)] for x in odds.values())
    found = fit.contrast("arm", "a", "b", "ratio", by="old", between=True)
    assert_summarises(found, b[1] / a[1] / (b[0] / a[0]))

    link = (odds["b"] - odds["a"]).mean(axis=1)
    found = fit.contrast("arm", "a", "b", "link", rope=0)
    assert_summarises(found, link)
    assert found["prob_above"].item() == (link > 0).mean()


def test_curves_average_within_groups_and_set_a_second_input(trial):
    fit, table = trial
    old, settings = table["old"].values, [("a", 0.5), ("a", 3), ("b", 0.5), ("b", 3)]
    odds = np.array([odds_of(fit, table.assign(x=x), arm)[0] for arm, x in settings])
    values = {"x": [0.5, 3], "arm": ["a", "b"]}
    found = fit.curves("x", "arm", values=values, by="old")
    assert found.index.names == ["old", "arm", "x"]
    assert found.loc[True].index.tolist() == settings
    assert_summarises(found.loc[True], expit(odds[..., old]).mean(axis=2).T)
    draws = fit.curves(["x", "arm"], values=values, of="link", draws=True)
    assert draws.dims == ("chain", "draw", "arm", "x")
    np.testing.assert_allclose(draws.values.reshape(-1, 4), odds.mean(axis=2).T, atol=1e-5)
    along = fit.curves("x", points=9).index
    assert along.is_monotonic_increasing
    assert len(along) == 9
    assert (along[0], along[-1]) == (table["x"].min(), table["x"].max())


def test_a_large_job_takes_a_subset_of_the_rows_and_comes_out_the_same(trial, monkeypatch):
    fit, table = trial
    rng = np.random.default_rng(1)
    rows = table.sample(3000, replace=True, random_state=0).assign(x=rng.lognormal(size=3000))
    odds = odds_of(fit, rows, "b")[0], odds_of(fit, rows, "a")[0]
    b, a = (expit(x).mean(axis=1) for x in odds)
    monkeypatch.setattr(averages, "_ALWAYS_WHOLE", 0)
    found = fit.curves("arm", values=["b"], rows=rows), fit.contrast("arm", "a", "b", rows=rows)
    for own, draws in zip(found, (b, b - a), strict=True):
        errors = np.abs(own.values[0] - [draws.mean(), *np.quantile(draws, [0.05, 0.95])])
        assert 1e-4 < errors.max() / draws.std() < 0.2


def test_the_figure_shows_the_curves_and_the_observed_shares(trial):
    fit, table = trial
    (axes,) = ps.plots.curves(fit, "x", by="old").axes
    young, _, _, shares = axes.lines
    np.testing.assert_allclose(young.get_ydata(), fit.curves("x", by="old").loc[False, "mean"])
    own = table[table["old"]]
    bins = np.ceil(own["x"].rank(pct=True) * len(shares.get_ydata()))
    np.testing.assert_allclose(shares.get_ydata(), (own["y"] == "yes").groupby(bins).mean())
    assert axes.get_ylabel() == "P(y = yes)"
    labels = ps.plots.contrast(fit, "arm", pairs="all").axes[0].get_yticklabels()
    assert labels[-1].get_text() == "b vs a"


def test_the_command(trial, tmp_path, capsys):
    trial[0].save(file := str(tmp_path / "fit.nc"))
    assert main(["contrast", file, "x", "1", "2.5", "--by", "arm", "--scale", "ratio"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="arm")
    assert found.index.tolist() == ["'=c", "a", "b"]
    np.testing.assert_allclose(found, trial[0].contrast("x", 1, 2.5, "ratio", "arm"))
    assert main(["contrast", file, "arm", "a", "z"]) == 2
    assert "no level 'z'" in capsys.readouterr().err

    def output(*arguments, labels):
        assert main([arguments[0], file, *arguments[1:], "--plot", str(tmp_path / "a.png")]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=list(range(labels)))

    flags = "--values 0.5 3 --other-values b --of link"
    found = output("curves", "x", "arm", *flags.split(), labels=2)
    expected = trial[0].curves("x", "arm", values={"x": [0.5, 3], "arm": "b"}, of="link")
    pd.testing.assert_frame_equal(found, expected)
    flags = "--pairs all --by old --between --scale link --rope -0.1 0.1"
    options = {"by": "old", "between": True, "scale": "link", "rope": (-0.1, 0.1)}
    found = output("contrast", "arm", *flags.split(), labels=4)
    np.testing.assert_allclose(found, trial[0].contrast("arm", pairs="all", **options))
    assert (tmp_path / "a.png").stat().st_size > 1000
    assert main(["curves", file, "old", "--draws"]) == 0
    assert capsys.readouterr().out.startswith("chain,draw,old,mean\n0,0,False,")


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
    days = fit.curves("day", points=3).index
    assert (days[0], days[-1]) == (table["day"].min(), table["day"].max())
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
    assert fit.curves("t")["mean"].diff()[1] == pytest.approx(fit.contrast("t")["mean"].item())
    with pytest.raises(TypeError, match="group_effects= is for"):
        fit.curves("t", group_effects="zero")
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


@pytest.mark.parametrize(
    ("method", "input", "options", "message"),
    [
        ("curves", "dose", {}, "'dose' is not an input.*'arm'"),
        ("curves", "arm", {"by": "arm"}, "which the curves set"),
        ("curves", "arm", {"values": ["z"]}, "no level 'z'"),
        ("curves", "x", {"values": {"old": [True]}}, "values names 'old'"),
        ("curves", "x", {"values": []}, "must list some values"),
        ("curves", "x", {"values": ["much"]}, "not all are values of 'x'"),
        ("curves", "x", {"of": "sigma"}, "of='sigma' is unknown"),
        ("curves", "x", {"of": "survival", "time": 1}, "needs one continuous response"),
        ("curves", "x", {"time": 1}, "time= goes with"),
        ("curves", "x", {"group_effects": "mean"}, "Use one of: average, zero"),
        ("contrast", "x", {"pairs": "all"}, "300 values"),
        ("contrast", "arm", {"pairs": "next"}, "Use one of: all, first"),
        ("contrast", "old", {"between": True}, "groups of by="),
        ("contrast", "old", {"rope": (1, 0)}, "lower end first"),
        ("contrast", "old", {"rope": 0, "scale": "ratio"}, "use rope=1"),
        ("contrast", "old", {"of": "link", "scale": "ratio"}, "can be 0 or negative"),
    ],
)
def test_bad_options(trial, method, input, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(trial[0], method)(input, **options)
