"""A column that has a role is no input of a dot, however it is passed."""

import numpy as np
import pandas as pd
import pytest

from pp_stonet.api.kfold import fold_request
from pp_stonet.spec.default_family import choose_family
from pp_stonet.spec.reading import Reading
from pp_stonet.spec.request import Request
from tests.unfitted import specified

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=30), "n": RNG.integers(1, 5, 30), "y": RNG.random(30)})
FORMS = [list, np.asarray, lambda x: x.astype(float), lambda x: x.rename("other")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("role", ["weights", "groups", "offset"])
def test_values_of_a_column_are_that_column(role, form):
    assert specified(TABLE, "y", **{role: form(TABLE["n"])})[0].inputs.names == ("x",)


@pytest.mark.parametrize("form", FORMS)
def test_the_targets_values_are_no_input(form):
    table, target = TABLE.rename(columns={"y": "price"}), form(TABLE["y"].rename(None))
    assert specified(table, target)[0].inputs.names == ("x", "n")
    assert specified(table, target, drop="price")[0].inputs.names == ("x", "n")


def test_a_formula_may_still_name_the_column():
    description = specified(TABLE, formula="y ~ net(x, n)", weights=TABLE["n"].to_numpy())[0]
    assert description.inputs.names == ("x", "n")


@pytest.mark.parametrize("target", [np.log(TABLE["y"]), TABLE["y"] > 0.5])
def test_a_target_that_was_computed_from_an_input_is_an_error(target):
    with pytest.raises(ValueError, match="drop='y'.*rename the target"):
        specified(TABLE, target)
    assert specified(TABLE, target, drop="y")[0].inputs.names == ("x", "n")


def test_an_input_may_be_called_y_also_in_a_fold():
    reading = Reading(Request(data=TABLE, target=RNG.normal(size=30)))
    fold = Reading(fold_request(reading, choose_family(reading), np.arange(20)))
    assert fold.prepared(None).inputs.names == ("x", "n", "y")
