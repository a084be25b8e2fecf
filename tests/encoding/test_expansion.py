"""A formula's operators mean what they do in R, for which patsy stands."""

import numpy as np
import pandas as pd
import pytest
from patsy import ModelDesc

from pp_stonet.spec.grammar import parse
from tests.encoding.test_formulas import nets, raw_design, read, regressors

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 4)), columns=list("abcy"))


def random_terms(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(list("abcde"))
    left, right = (random_terms(rng, depth - 1) for _ in range(2))
    operator = rng.choice(["+", "+", "*", ":", "/", "**"])
    if operator == "**":
        return f"({left} + {right})**{rng.integers(1, 4)}"
    return f"({left} {operator} {right})" if rng.random() < 0.6 else f"{left} {operator} {right}"


def terms(formula):
    return {frozenset(part.text for part in product) for product in parse(formula)[1].products}


def patsys(formula):
    found = ModelDesc.from_formula(formula).rhs_termlist
    return {frozenset(factor.name() for factor in term.factors) for term in found}


def test_random_formulas_expand_as_in_patsy():
    rng = np.random.default_rng(0)
    for _ in range(300):
        formula = f"y ~ {random_terms(rng, 3)}{rng.choice(['', ' - 1', ' + 0'])}"
        assert terms(formula) == patsys(formula), formula
        last = max(patsys(formula), key=sorted)
        formula += f" - {':'.join(sorted(last))}"
        assert terms(formula) == patsys(formula), formula


def names(formula, table=TABLE):
    return " ".join(x.name for x in regressors(read(formula, table)))


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        (". + a:b", "Intercept a b c a:b"),
        (". + I(a**2)", "Intercept a b c I(a ** 2)"),
        ("(.)**2", "Intercept a b c a:b a:c b:c"),
        (".**2 - A - b:c", "Intercept b c a:b a:c"),
        ("a * .", "Intercept a b c a:b a:c"),
        ("(a + b) * (a + b)", "Intercept a b a:b"),
        ("(a + b - 1)", "a b"),
        ("0 + a - (b + a - a - b + 0)", "Intercept a"),
        (". + net(a)", "Intercept b c"),
        (" + ".join(["a"] * 3000), "Intercept a"),
    ],
    ids=lambda text: text[:20],
)
def test_dots_and_brackets(right, expected):
    assert names(f"y ~ {right}") == expected


def test_a_dot_leaves_out_the_index_that_pandas_wrote():
    table = TABLE.rename_axis("Unnamed: 0").reset_index()
    assert names("y ~ .", table) == "Intercept a b c"
    assert "rows' names" in " ".join(read("y ~ .", table).notes)
    assert nets(read("y ~ a:b + net(.)", table)) == [["c"]]


def test_logic_and_exponents():
    a, b = TABLE["a"], TABLE["b"]
    found = read("y ~ I(-1 < a & a < 1 | b > 1) + I(2.5e-1 * b + 1E2)", TABLE)
    expected = np.column_stack([(a.abs() < 1) | (b > 1), b / 4 + 100])
    np.testing.assert_allclose(raw_design(found, TABLE)[:, 1:], expected.astype(float))


def test_a_comparison_matches_one_spelling():
    table = TABLE.assign(gene=np.resize(["AA", "AA", "Aa", "aa", "none"], 90))
    found = read("y ~ I(gene == 'aa')", table)
    np.testing.assert_array_equal(raw_design(found, table)[:, 1], table["gene"] == "aa")
