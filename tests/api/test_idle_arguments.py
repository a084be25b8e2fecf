"""An argument that changes nothing gets a note."""

import numpy as np
import pandas as pd
import pytest

from pp_stonet.spec.idle_arguments import on_the_fitting
from pp_stonet.train.options import Options
from tests.unfitted import specified

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "y"])
TABLE["k"] = np.resize([1, 2, 3], 30)


def idle(formula, table=TABLE, **arguments):
    notes = specified(table, formula=formula, **arguments)[0].notes
    return [note.split(" has no effect")[0] for note in notes if " has no effect" in note]


@pytest.mark.parametrize(
    ("arguments", "name", "without_effect", "with_effect"),
    [
        ({"hidden": (4,)}, "hidden=", "y ~ a", ["y ~ a", "sigma ~ net(b)"]),
        ({"activation": "relu"}, "activation=", "y ~ a", "y ~ net(a)"),
        ({"noise": 0.2}, "noise=", "y ~ a", "y ~ net(a)"),
        ({"prior": "ard"}, "prior=", "y ~ a", "y ~ net(a)"),
        ({"prior": {"weights": "ard"}}, 'The prior of "weights"', "y ~ a", "y ~ net(a)"),
        ({"drop": ["b"]}, "drop=", "y ~ a", "y ~ ."),
        ({"categorical": "k"}, "categorical= for 'k'", "y ~ a", "y ~ ."),
        ({"categorical": "k"}, "categorical= for 'k'", "y ~ net(a)", "y ~ net(.)"),
    ],
)
def test_only_where_the_formula_leaves_it_idle(arguments, name, without_effect, with_effect):
    assert idle(without_effect, **arguments) == [name]
    assert not idle(with_effect, **arguments)


def test_a_linear_net_has_no_activation_and_no_noise():
    assert idle("y ~ net(a)", hidden=(), activation="relu", noise=0.1) == ["activation=", "noise="]
    assert not idle("y ~ net(a)", hidden=())


def test_a_model_of_inputs_that_are_whole_and_exact():
    assert idle("y ~ a", missing="model", measured={"a": 0}) == [
        'missing="model"',
        "measured= for 'a'",
    ]
    gaps = TABLE.assign(a=TABLE["a"].shift())
    assert not idle("y ~ a + b", gaps, missing="model", measured={"b": 0.1})


def test_options_of_the_fit():
    assert "penalty=" in on_the_fitting(Options(penalty=0.1), has_nets=False)[0]
    assert "sampler=" in on_the_fitting(Options(draws=0, sampler="nuts"), has_nets=True)[0]
    assert not on_the_fitting(Options(penalty=0.1, sampler="nuts"), has_nets=True)
    assert not on_the_fitting(Options(), has_nets=False)
