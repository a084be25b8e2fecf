"""A column that numbers a sorted table must not leak, and a real count must not be lost."""

import numpy as np
import pandas as pd
import pytest

from pp_stonet.encoding.preparation import prepare
from tests.unfitted import specified

N = 120
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, N))
COUNT = np.arange(1, N + 1)
DOTS = ["y ~ .", "y ~ net(.)"]


def sorted_table(how):
    table = pd.DataFrame({"x": X, "y": X + NOISE})
    if how == "classes":
        table["y"] = pd.cut(table["y"], [-9, -1, 1, 9], labels=["b", "c", "a"])
        return table.sort_values("y").astype({"y": str})
    if how == "in groups":
        return table.assign(g=np.arange(N) % 3).sort_values(["g", "y"])
    return table.sort_values("y", ascending=how == "up")


def inputs(table, formula, **arguments):
    return specified(table, formula=formula, **arguments)[0].changes().names


@pytest.mark.parametrize("formula", DOTS)
@pytest.mark.parametrize("name", ["Order", "No.", "obs", "Row Number", "case", "patient_id"])
def test_a_counter_that_says_so_is_left_out(name, formula):
    table = sorted_table("up").assign(**{name: COUNT})
    assert inputs(table, formula) == ["x"]
    assert inputs(table.astype(float).sample(frac=0.7, random_state=0), formula) == ["x"]


@pytest.mark.parametrize("formula", DOTS)
@pytest.mark.parametrize("how", ["up", "down", "classes", "in groups"])
def test_another_counter_of_a_sorted_table_is_an_error(how, formula):
    table = sorted_table(how).assign(plant=1000 + COUNT)
    for rows in (table, table.sample(frac=0.7, random_state=0)):
        with pytest.raises(ValueError, match="'plant' counts the rows.*drop='plant'"):
            inputs(rows, formula)
    assert "plant" not in inputs(table, formula, drop="plant")


def test_a_table_that_is_sorted_by_status_is_an_error():
    table = pd.DataFrame({"x": X, "t": np.exp(NOISE), "dead": COUNT > 70, "rat": COUNT})
    with pytest.raises(ValueError, match="'rat' counts the rows"):
        inputs(table, "Surv(t, dead) ~ .")


@pytest.mark.parametrize("formula", ["y ~ . + {}", "y ~ net(., {})"])
@pytest.mark.parametrize("name", ["Order", "plant"])
def test_naming_a_counter_keeps_it(name, formula):
    table = sorted_table("up").assign(**{name: COUNT})
    assert set(inputs(table, formula.format(name))) == {"x", name}


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("trial", COUNT / 20 + NOISE),
        ("trial_no", COUNT / 40 + NOISE > 1.5),
        ("depth", RNG.poisson(COUNT / 100)),
        ("days", np.cumsum(np.abs(NOISE))),
    ],
)
def test_a_real_input_that_counts_is_kept(name, y):
    table = pd.DataFrame({"x": X, name: COUNT, "y": y})
    assert prepare(table, "y").inputs.names == ("x", name)
    assert inputs(table, "y ~ .") == ["x", name]
