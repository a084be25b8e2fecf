"""Formulas as far as the model's rows: no fit is needed."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pp_stonet as ps
from pp_stonet.encoding.design import design_matrix
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.outputs import in_units
from pp_stonet.runtime.rows import CENSORING
from pp_stonet.terms.coefficients import Coefficients
from pp_stonet.terms.group_effects import GroupEffects
from pp_stonet.terms.net import Net
from tests.unfitted import specified

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.gamma(4, size=90),
        "two words": RNG.normal(size=90),
        "a": RNG.choice(list("pqr"), 90),
        "b": RNG.choice(["no", "yes"], 90),
        "k": RNG.integers(1, 4, 90),
        "g": np.arange(90) % 9,
        "event": np.arange(90) % 2,
        "y": RNG.gamma(3, size=90),
    }
)


def read(formula, table=TABLE, **arguments):
    return specified(table, formula=formula, **arguments)[0]


def regressors(found):
    return found.specification.term(Coefficients).regressors


def groupings(found):
    return found.specification.term(GroupEffects).groupings


def nets(found):
    return [list(dict.fromkeys(term.inputs)) for term in found.terms if isinstance(term, Net)]


def raw_design(found, table=TABLE):
    plain = [own._replace(centre=0.0, scale=1.0) for own in regressors(found)]
    return design_matrix(Columns(found.encoder, table), plain)


@pytest.mark.parametrize(
    "right",
    ["x + a", "a * b", "a:b", "0 + a + b", "x:a", "x * a - x", "a / x", "(a + b + x)**2"]
    + ["C(k) + np.log(x) + I(x**2)", "I(-(x**2) / 2) + I(1 * (a == 'q')):x"]
    + ["I(x > 4):k", "0 + I(x > 4)", "I(x > 4):a", "I(x > 4) * k", "x + I(x > 4):I(x - 4)"],
)
def test_the_design_spans_what_patsys_does(right):
    ours, theirs = raw_design(read(f"y ~ {right}")), smf.ols(f"y ~ {right}", TABLE).exog
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


def test_names_are_bambis():
    found = read("y ~ T(a, 'q') + x:b + `two words` + (1 + x | g) + (0 + x | a) + (1 | a:b)")
    assert [own.name for own in regressors(found)] == [
        *("Intercept", "T(a, 'q')[p]", "T(a, 'q')[r]", "two words", "x:b[no]", "x:b[yes]")
    ]
    assert [own.names for own in groupings(found)] == [["1|g", "x|g"], ["x|a"], ["1|a:b"]]
    assert [own.title for own in groupings(read("y ~ (1 | a/b)"))] == ["a", "a:b"]


def test_a_dot_takes_the_columns_that_nothing_else_names():
    formula = "Surv(y, event) ~ b + net(.) + net(log(x), C(k)) + (1 | g)"
    found, rows = specified(TABLE, formula=formula, drop="a")
    assert nets(found) == [["two words"], ["k", "log(x)"]]
    assert [own.kind for own in found.inputs.encodings] == ["number", "levels", "number"]
    assert (found.family.name, rows[CENSORING].astype(bool).sum()) == ("royston_parmar", 45)
    assert len(regressors(read("y ~ .", weights="k"))) == 8
    assert len(regressors(read("y ~ .", weights=TABLE["k"]))) == 8
    assert nets(read("y ~ a*b - b:a + net(.) - x - k - g")) == [["two words", "event"]]
    assert groupings(read("y ~ (x - 1 | g)"))[0].names == ["x|g"]


def test_levels_that_differ_only_in_case_are_refused_or_kept_by_c():
    table = TABLE.assign(s=np.resize(["AA", "AA", "Aa", "aa", "BB"], 90))
    with pytest.raises(ValueError, match="one spelling"):
        read("y ~ s", table)
    assert len(regressors(read("y ~ C(s)", table))) == 4


def test_new_rows_are_scaled_as_the_training_rows_were():
    found = read("y ~ scale(x) + a")
    np.testing.assert_allclose(raw_design(found, TABLE[:3]), raw_design(found)[:3])
    with pytest.raises(ValueError, match="'z' in data row 1.*no coefficient"):
        raw_design(found, TABLE.assign(a="z"))
    with pytest.raises(ValueError, match="'x' has no value in data row 2"):
        raw_design(found, TABLE.assign(x=TABLE["x"].mask(TABLE.index == 1)))


def test_rows_without_a_needed_cell_are_dropped_with_a_note():
    table = TABLE.assign(x=TABLE["x"].mask(TABLE.index < 3), a=TABLE["a"].mask(TABLE.index == 5))
    found, rows = specified(table, formula="y ~ x + a")
    assert len(rows["y"]) == len(table) - 4
    found, rows = specified(table, formula="y ~ x + net(a)", missing="indicator")
    np.testing.assert_allclose(in_units(rows["y"], found.target), table["y"][3:], rtol=1e-5)
    assert "Dropped 3 rows without a value of 'x'." in found.notes


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ xx", "no formula column 'xx'. Did you mean 'x'"),
        ("y ~ two words", "'words' is out of place.*backquotes"),
        ("y ~ `x", "cannot be read"),
        ("x + a", "needs a response"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x**2", r"must stand in I\(\)"),
        ("y ~ I(-x**2)", "ambiguous"),
        ("y ~ (x || g)", r"\(0 \+ x \| g\)"),
        ("y ~ (1 | g) + (x | g)", "varies by one factor twice"),
        ("y ~ x - a", "takes away a, which it does not hold"),
        ("y ~ . - xx", "no formula column 'xx'"),
        ("y ~ x - (1 | g)", "by itself"),
        ("y ~ x + y", "both in a term and the response"),
        ("y ~ a:net(x)", "by itself"),
        ("y ~ net()", "needs its columns"),
        ("y ~ net(x + k)", r"by commas.*I\(x \+ k\)"),
        ("y ~ I(2 < x <= 5)", "write 2 < x & x <= 5"),
        ("y ~ x + (x > 2)", r"must stand in I\(\)"),
        ("y ~ a:(x - 1)", "holds a number"),
        ("y ~ (x + a)**k", "whole number"),
        ("y ~ (. | g)", "cannot hold a dot"),
        ("y ~ . - x:a", "takes away x:a"),
        (f"y ~ ({' + '.join('abcdefghijklmnopqrstuvwx')})**10", "over 500 terms"),
        ("y ~ 0 + net(x)", "needs its intercept"),
        ("y ~ s(x)", r"cannot compute.*net\(x\)"),
        ("y ~ net((x + k))", "by commas"),
        (f"y ~ I({' + '.join('x' * 700)})", "over 200 operations"),
        (f"I({' + '.join('y' * 700)}) ~ x", "over 200 operations"),
        (f"y ~ {':'.join('x' * 3000)}", "over 200 operations"),
        ("y ~ os.system('ls')", "cannot compute"),
        ("y ~ log(`two words`)", "'two words' has .* in data row .*not a finite number"),
        ("y ~ T(a, 'z')", "names no level"),
        ("y ~ x + I(2 * x + 1)", "cannot identify.*follows from 'x'"),
        ("y ~ I(x > -1)", "the same in every row"),
        ("Surv(y, k) ~ x", "'k' has .* An event is 1"),
        ("Surv(y, k > 9) ~ x", "Every row is censored"),
        ("Surv(y) ~ x", r"Surv\(response, event\)"),
        ("censored(y, a) ~ x", "status must be one of"),
        ("p(g, k) ~ x", "fewer trials than successes"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_formula_names_its_fault(formula, message):
    with pytest.raises(ValueError, match=message):
        read(formula)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x", "beta", "'y' has .* above 0 and below 1"),
        ("g ~ x", "gamma", "'g' has '0' in data row 1.*hurdle"),
        ("`two words` ~ x", "hurdle_gamma", "0 or more"),
        ("y ~ x", "zero_inflated_poisson", "needs counts"),
        ("k ~ x", "binomial", "needs the trials"),
        ("Surv(k, event) ~ x", "poisson", "cannot be censored"),
    ],
)
def test_a_response_that_the_family_cannot_take_is_named(formula, family, message):
    with pytest.raises(ValueError, match=message):
        read(formula, family=family)


@pytest.mark.parametrize(
    ("make", "family"),
    [
        (lambda rng, x: rng.poisson(np.exp(x / 2)), "negbinomial"),
        (lambda rng, x: (x > 0.8) * rng.poisson(40, 500), "zero_inflated_negbinomial"),
        (lambda rng, x: (x > 0.8) * rng.gamma(2, 9, 500), "hurdle_gamma"),
        (lambda rng, x: np.clip(np.round(5 + 3 * x + rng.normal(size=500)), 0, 10), "gaussian"),
        (lambda rng, x: rng.poisson(200 * np.exp(x / 2)), "adaptive"),
    ],
    ids=["counts", "whole amounts", "amounts", "ratings", "far from 0"],
)
def test_the_default_family_follows_the_support(make, family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    table = pd.DataFrame({"x": x, "y": make(rng, x)})
    model = ps.Model(table, "y")
    assert model.family == ps.Model(table, formula="y ~ net(.)").family == family
    notes = specified(table, "y")[0].notes
    assert any(family in note for note in notes) == (family not in ("adaptive", "gaussian"))
    for by_eve in ({"has_chains": False}, {"trainer": ps.trainers.SGHMC()}):
        assert specified(table, "y", **by_eve)[0].family.name in ("adaptive", "gaussian")


@pytest.mark.parametrize(
    ("arguments", "family"),
    [
        ({"formula": "y ~ x + net(z) + (1 | g)"}, "adaptive"),
        ({"formula": "y ~ x + z + (1 | g)"}, "gaussian"),
        ({"formula": ["y ~ x + net(z)", "sigma ~ x"]}, "gaussian"),
        ({"formula": "y ~ x + net(z)", "has_chains": False}, "gaussian"),
    ],
)
def test_a_net_models_the_noise_unless_a_formula_does(arguments, family):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["x", "z", "y"])
    assert specified(table.assign(g=np.arange(60) % 6), **arguments)[0].family.name == family
