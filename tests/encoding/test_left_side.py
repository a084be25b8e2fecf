"""Censoring, trials and transformed responses, as rows and log densities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pp_stonet as ps
from pp_stonet.encoding.outputs import in_units, log_density_in_units
from pp_stonet.model.censored import EXACT, INTERVAL, LEFT, RIGHT, UNBOUNDED
from pp_stonet.runtime.rows import CENSORING, TRIALS, UPPER
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request

NAN, INF = np.nan, np.inf
ENDS = "censored(lo, hi, status) ~ x"
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame({"x": RNG.normal(size=40), "y": RNG.uniform(0.1, 0.9, 40)})
PLAIN["n"] = RNG.integers(5, 50, 40)


def specified(table, formula, **options):
    description, data = specify(Request(data=table, formula=formula, **options))
    return description, data.rows


def with_first_row(lo, hi, status):
    table = PLAIN.assign(lo=PLAIN["y"], hi=PLAIN["y"], status="none")
    table.loc[0, ["lo", "hi", "status"]] = lo, hi, status
    return table


@pytest.mark.parametrize(
    ("family", "written", "side", "value", "upper"),
    [
        ("gaussian", (NAN, 0.3, "left"), LEFT, 0.3, 0.3),
        ("gaussian", (-INF, 0.3, "left"), LEFT, 0.3, 0.3),
        ("gaussian", (0.3, NAN, "left"), LEFT, 0.3, 0.3),
        ("gaussian", (0.3, 0.3, "left"), LEFT, 0.3, 0.3),
        ("gaussian", (0.3, INF, "right"), RIGHT, 0.3, 0.3),
        ("gaussian", (NAN, 0.3, "interval"), LEFT, 0.3, 0.3),
        ("gaussian", (0.3, NAN, "interval"), RIGHT, 0.3, 0.3),
        ("gaussian", (0.3, 0.3, "interval"), EXACT, 0.3, 0.3),
        ("gaussian", (0, 0.3, "interval"), INTERVAL, 0, 0.3),
        ("weibull", (0, 0.3, "interval"), LEFT, 0.3, 0.3),
        ("lognormal", (0, 0.3, "left"), LEFT, 0.3, 0.3),
        ("gamma", (0.3, INF, "interval"), RIGHT, 0.3, 0.3),
        ("beta", (0.3, 1, "interval"), RIGHT, 0.3, 0.3),
    ],
)
def test_an_open_end_may_be_missing_infinite_or_the_supports_edge(
    family, written, side, value, upper
):
    table = with_first_row(*written)
    description, rows = specified(table, ENDS, family=family)
    for found in (rows, description.encode(table, True, None)[0]):
        assert found[CENSORING].tolist() == [side] + [EXACT] * 39
        ends = [in_units(found[name][0], description.target) for name in ("y", UPPER)]
        np.testing.assert_allclose(ends, [value, upper], atol=1e-6)


def test_ends_may_be_computed_or_come_from_a_file(tmp_path):
    table = with_first_row(0, 0.3, "interval")
    table.loc[1, ["hi", "status"]] = INF, "interval"
    table.to_csv(tmp_path / "ends.csv", index=False)
    description, rows = specified(tmp_path / "ends.csv", "censored(log(lo), log(hi), status) ~ x")
    assert rows[CENSORING][:3].tolist() == [LEFT, RIGHT, EXACT]
    found = np.exp(in_units(rows["y"][:2], description.target))
    np.testing.assert_allclose(found, [0.3, table["y"][1]], rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "written", "message"),
    [
        ("gaussian", (0, 0.3, "left"), "'hi'.*row 1.*not clear"),
        ("gaussian", (NAN, 0.3, "right"), "'hi'.*row 1.*belongs in 'lo'"),
        ("gaussian", (NAN, 0.3, "lift"), "'status'.*row 1.*must be one of"),
        ("gaussian", (0.4, 0.3, "interval"), "'hi'.*row 1.*below its start"),
        ("gaussian", (INF, NAN, "right"), "'lo'.*row 1.*infinite"),
        ("weibull", (0, NAN, "left"), "row 1.*above 0"),
        ("weibull", (0, 0, "none"), "row 1.*above 0"),
        ("beta", (0.3, 2, "interval"), "'hi'.*row 1.*below 1"),
    ],
)
def test_ends_that_are_unclear_or_impossible_are_refused(family, written, message):
    with pytest.raises(ValueError, match=message):
        specified(with_first_row(*written), ENDS, family=family)


def test_a_row_that_says_nothing_is_left_out_of_a_fit_and_may_be_scored():
    table = PLAIN.assign(event=np.arange(40) % 2, k=PLAIN["n"] // 3)
    table.loc[0, ["y", "n", "k"]] = 0
    for formula, entry, value in (("Surv(y, event)", CENSORING, UNBOUNDED), ("p(k, n)", TRIALS, 0)):
        description, rows = specified(table, f"{formula} ~ x")
        np.testing.assert_equal(rows, specified(table[1:], f"{formula} ~ x")[1])
        assert "Dropped 1 row" in description.notes[0]
        assert description.encode(table, True, None)[0][entry][0] == value
    with pytest.raises(ValueError, match="fewer trials than successes"):
        specified(table.assign(k=1), "p(k, n) ~ x")


def test_a_few_rows_will_do_if_they_hold_enough_observations():
    table = pd.DataFrame({"arm": ["a", "b"], "k": [3, 2_000_000], "n": [9, 9_000_000]})
    assert specified(table, "p(k, n) ~ arm")[1][TRIALS].tolist() == [9, 9_000_000]
    assert len(specified(PLAIN[:4], "n ~ x", family="poisson")[1]["y"]) == 4
    assert len(specified(PLAIN[:4], "y ~ x", weights="n")[1]["y"]) == 4
    for few, formula in (
        (table.assign(k=1, n=4), "p(k, n) ~ arm"),
        (table, "p(k, n) ~ net(arm)"),
        (PLAIN[:4], "y ~ x"),
    ):
        with pytest.raises(ValueError, match="Too few rows"):
            specified(few, formula)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_under_heavy_censoring_the_scale_is_the_responses_and_not_the_limits(side, family):
    z = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    seen = np.minimum(z, -2) if side == "right" else np.maximum(z, 2)
    y = 7 + 2 * seen if family == "gaussian" else np.exp(7 + 2 * seen)
    table = pd.DataFrame({"y": y, "status": np.where(seen == z, "none", side)})
    target = specified(table, "censored(y, status) ~ 1", family=family)[0].target
    centre = target.centre if family == "gaussian" else np.log(target.scale)
    np.testing.assert_allclose([centre, target.output_scale], [7, 2], atol=0.15)


@pytest.mark.parametrize(
    ("left", "slope"),
    [
        ("log(y)", lambda t: 1 / t["y"]),
        ("np.sqrt(y)", lambda t: 0.5 / t["y"] ** 0.5),
        ("I(1 / y)", lambda t: t["y"] ** -2),
        ("log(y / (1 - y))", lambda t: 1 / (t["y"] * (1 - t["y"]))),
        ("I(100 * y / n)", lambda t: 100 / t["n"]),
        ("scale(y)", lambda t: 1 / t["y"].std(ddof=0)),
        ("Surv(log1p(y), n > 20)", lambda t: 1 / (1 + t["y"])),
    ],
)
def test_a_transformed_responses_density_is_that_of_its_column(left, slope):
    description, rows = specified(PLAIN, f"{left} ~ x", family="gaussian")
    exact = PLAIN["n"] > 20 if "Surv" in left else np.ones(40)
    found = log_density_in_units(np.zeros(40), description.target, rows)
    np.testing.assert_allclose(
        found, exact * np.log(slope(PLAIN) / description.target.scale), atol=1e-5
    )


@pytest.mark.parametrize("left", ["abs(x)", "I(x**2)", "sqrt(m)"])
def test_a_transformation_that_implies_no_density_says_so(left):
    description, rows = specified(
        PLAIN.assign(m=PLAIN["n"] - PLAIN["n"].min()), f"{left} ~ y", family="gaussian"
    )
    assert "the same left side" in description.notes[-1]
    found = log_density_in_units(np.zeros(40), description.target, rows)
    np.testing.assert_allclose(found, -np.log(description.target.scale))


COUNTS = PLAIN.assign(k=RNG.poisson(10 * PLAIN["n"]), log_n=np.log(PLAIN["n"]))


@pytest.mark.parametrize(
    "offset",
    ["I(log(n))", "(np.log(n))", "log(n) - log(1000)", "log(n) + log(y)", "2 * log(n) / 2 - 3"],
)
def test_every_way_to_write_a_logarithm_gives_counts_a_log_link(offset):
    assert ps.Model(COUNTS, formula=f"k ~ x + offset({offset})").family == "negbinomial"


@pytest.mark.parametrize("scale", [1, 0.01])
@pytest.mark.parametrize(
    "options",
    [
        {"formula": "k ~ x + offset(log_n)"},
        {"formula": "k ~ x + offset(log10(n))"},
        {"formula": "k ~ x + offset(log(n)) + offset(y)"},
        {"formula": "k ~ x", "offset": "log_n"},
        {"target": "k", "offset": "log_n"},
    ],
)
def test_any_other_offset_of_counts_needs_a_family(options, scale):
    with pytest.raises(ValueError, match="family='negbinomial' if.*family='gaussian' if"):
        ps.Model(COUNTS.assign(k=np.floor(scale * COUNTS["k"])), **options)


def test_an_offset_too_large_for_a_logarithm_is_in_the_responses_units():
    table = COUNTS.assign(before=100 + COUNTS["n"])
    assert ps.Model(table, formula="k ~ x + offset(before)").family == "gaussian"
