"""A program written against release 2 keeps working: its interface may grow, but never change.

`interface_2.json` is what release 2 gave. Never regenerate it. Two of its parts are checked where
their fits are already made: "results" in `test_release_1.py`, and "saved fits", which holds the
diagnostics' keys and ArviZ's names that the manual shows, in `results/test_format_2.py`.
"""

from importlib import import_module
from operator import attrgetter

import pandas as pd
import pytest

import pp_stonet as ps
from tests.results.test_format_2 import calls, opened, recorded
from tests.test_release_1 import (
    assert_has_the_flags,
    assert_has_the_members,
    assert_has_the_shape,
    assert_takes_the_same_calls,
    flags,
    members,
    parameters,
    released,
    valid_values,
)


def tables():
    """The results that came with release 2, from its saved fits."""
    wanted = {
        "no_net": ["link", "coefficients", "contrast", "slope", "priors"],
        "three_classes": ["link", "importance", "effect", "contrast", "slope"],
        "zero_inflated": ["link", "importance"],
        "survival": ["survival"],
        "uncertain": ["imputed"],
    }
    found = {
        f"{call}, {name}": calls(name, opened(name), recorded(name)["new"])[call]()
        for name, labels in wanted.items()
        for call in labels
    }
    fit, new = opened("no_net"), pd.DataFrame(recorded("no_net")["new"])
    layouts = {
        "on average": {},
        "by a column": {"by": "site"},
        "by two columns": {"by": ["site", "g"]},
        "for each row": {"rows": new, "average": False},
    }
    for layout, options in layouts.items():
        found[f"contrast, {layout}"] = fit.contrast("a", 0, 1, **options)
        found[f"contrast, draws {layout}"] = fit.contrast("a", 0, 1, **options, draws=True).dims
    for scale in ("difference", "ratio", "odds_ratio"):
        found[f"contrast, {scale}"] = opened("binomial").contrast("x", 0, 1, scale)
    return found


def test_every_name_is_still_exported():
    for module, names in released("exports", 2).items():
        assert set(names) <= set(import_module(module).__all__)


def test_functions_and_constructors_take_the_same_calls():
    for name, then in released("signatures", 2).items():
        assert_takes_the_same_calls(parameters(attrgetter(name)(ps)), then, name)


def test_classes_keep_their_members():
    for name, then in released("classes", 2).items():
        assert_has_the_members(members(attrgetter(name)(ps)), then, name)


@pytest.mark.parametrize("command", released("flags", 2))
def test_commands_keep_their_flags(command):
    assert_has_the_flags(flags(command), released("flags", 2)[command])


@pytest.mark.parametrize("argument", released("options", 2))
def test_options_keep_their_values(argument):
    assert set(released("options", 2)[argument]) <= set(valid_values(argument))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tables_keep_their_columns_and_axes():
    found = tables()
    for name, then in released("tables", 2).items():
        assert_has_the_shape(found[name], then, name)
