"""A program written against release 1 keeps working: its interface may grow, but never change.

`interface_1.json` is what the functions below gave at release 1. Never regenerate it.
`test_release_2.py` uses the same functions.
"""

import dataclasses
import inspect
import json
import warnings
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.cli import build_parser

HERE = Path(__file__).parent
QUICK = {"hidden": (), "family": "gaussian", "penalty": 0.0, "chains": 2, "progress": False}


def released(part, release=1):
    return json.loads((HERE / f"interface_{release}.json").read_text())[part]


def plain(value):
    return json.loads(json.dumps(value, default=repr))


def parameters(function):
    """Each parameter's name, kind and default, in order."""
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def members(value):
    """An object's public attributes, with the parameters of those that are methods."""
    kind = value if isinstance(value, type) else type(value)
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names = {*fields, *dir(value)} - set(dir(str) if issubclass(kind, str) else ())
    found = {name: getattr(kind, name, None) for name in sorted(names) if name[0] != "_"}
    own = {name: x for name, x in found.items() if "sklearn" not in getattr(x, "__module__", "")}
    return {name: parameters(x) if inspect.isfunction(x) else None for name, x in own.items()}


def assert_takes_the_same_calls(now, then, name):
    # Since release 2, chains run until they converge, unless a call gives a number of draws.
    if ["draws", "KEYWORD_ONLY", "250"] in then:
        now = [[*p[:2], "250"] if p[::2] == ["draws", "'auto'"] else p for p in now]
    # Missing cells are modelled where effects are wanted, unless a call asks for the indicator.
    now = [[*p[:2], "'indicator'"] if p[::2] == ["missing", "'auto'"] else p for p in now]
    positional = [p for p in then if p[1] == "POSITIONAL_OR_KEYWORD"]
    assert now[: len(positional)] == positional, name
    assert [p for p in then if p not in now] == [], name
    assert [p for p in now if p not in then and p[2] == "required" and "VAR" not in p[1]] == []


def flags(command):
    parser = build_parser()
    commands = parser._subparsers._group_actions[0].choices
    return {
        " ".join(a.option_strings) or f"position {k}": plain(
            [type(a).__name__, a.nargs, a.default, a.required, getattr(a.type, "__name__", None)]
        )
        for k, a in enumerate(
            sorted(commands.get(command, parser)._actions, key=lambda a: bool(a.option_strings))
        )
    }


def results():
    """One of everything that the public functions return."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=60), "b": rng.normal(size=60)})
    table["y"] = table["a"] + rng.normal(size=60)
    features, labels = table[["a", "b"]].to_numpy(), np.digitize(table["y"], [-0.5, 0.5])
    logits = np.eye(3)[labels] + rng.normal(size=(60, 3))
    small = {"hidden": (), "penalty": 0.01, "progress": False}
    with warnings.catch_warnings(action="ignore"):
        fit = ps.fit(table, "y", **QUICK | {"penalty": "auto", "draws": 50})
        post = ps.post_stonet(features[:40], labels[:40], logits[:40], draws=10, chains=2, **small)
        sparse = ps.fit(table, ["y", "b"], **QUICK, draws=0)
        folds = ps.kfold(table, "y", 2, **QUICK, draws=0)
        path = ps.path(table, "y", penalties=[0.1], hidden=(), family="gaussian", progress=False)
        selection = ps.select(table, "y", **small)
        comparison = ps.before_after(post, features[40:], labels[40:], logits[40:])
        network = ps.pretrained.from_function(lambda x: x)
        return {
            "Fit": fit,
            "Fit.predict": fit.predict(table),
            "Fit.predict, classes": post.predict(features, base=logits),
            "Fit.predict, targets": sparse.predict(table, method="eve"),
            "Fit.predict_draws": fit.predict_draws(table).dims,
            "Fit.predict_draws, classes": post.predict_draws(features, "mean", base=logits).dims,
            "Fit.log_likelihood": fit.log_likelihood(table).dims,
            "Fit.importance": fit.importance(),
            "Fit.importance, no draws": sparse.importance(),
            "Fit.effect": fit.effect("a"),
            "Fit.interactions": fit.interactions(),
            "Fit.edges": fit.edges(),
            "Fit.priors": fit.priors,
            "Fit.diagnostics": fit.diagnostics,
            "Fit.diagnostics, classes": post.diagnostics,
            "Fit.diagnostics, no draws": sparse.diagnostics,
            "Fit.diagnostics, rhat": fit.diagnostics["rhat"],
            "Fit.to_arviz": {
                f"{group}/{name}{x.dims}": None
                for group, node in fit.to_arviz().children.items()
                for name, x in node.data_vars.items()
                if group != "pp_stonet"
            },
            "Fit.formula": fit.formula(),
            "Fit.formula.agreement": fit.formula().agreement._fields,
            "kfold": folds,
            "kfold.scores": folds.scores.to_dict(),
            "kfold.folds": folds.folds,
            "kfold.predictions": folds.predictions,
            "path": path,
            "path.held_out": path.held_out,
            "path.gradient": path.gradient,
            "select": selection,
            "select.table": selection.table,
            "before_after": comparison,
            "before_after.scores": comparison.scores,
            "Network.extract": network.extract(features)._fields,
            "Network.wrap": network.wrap(post),
        }


def shape_of(result):
    """A frame's index names and columns, the keys of a dict, a tuple itself, or else members."""
    if isinstance(result, pd.DataFrame):
        return {"columns": plain([result.index.names[:], *result.columns])}
    if isinstance(result, dict | tuple):
        return {"keys" if isinstance(result, dict) else "columns": list(result)}
    return {"members": members(result)}


def assert_has_the_members(now, then, owner):
    assert then.keys() <= now.keys(), owner
    for name, signature in then.items():
        if signature is not None:
            assert_takes_the_same_calls(now[name], signature, f"{owner}.{name}")


def assert_has_the_shape(result, then, name):
    now = shape_of(result)
    assert now.keys() == then.keys(), name
    if "members" in then:
        assert_has_the_members(now["members"], then["members"], name)
    elif "keys" in then:
        assert set(then["keys"]) <= set(now["keys"]), name
    else:
        assert now["columns"][: len(then["columns"])] == then["columns"], name


def assert_has_the_flags(now, then):
    """A flag that took one value may be repeated, and one that needed some may take none."""
    for name, (action, count, *_) in then.items():
        if count == "+" and now.get(name, [None, None])[1] == "*":
            now = now | {name: [now[name][0], count, *now[name][2:]]}
        if action == "_StoreAction" and now.get(name, [None])[0] == "_AppendAction":
            now = now | {name: [action, *now[name][1:]]}
    assert {name: now.get(name) for name in then} == then
    assert [name for name in now.keys() - then.keys() if now[name][3]] == []  # none is required


def valid_values(argument):
    """The values of one of `ps.fit`'s options, as its error lists them."""
    table = pd.DataFrame({"x": np.cos(np.arange(20)), "y": np.sin(np.arange(20))})
    with pytest.raises(ValueError, match="Use one of") as error:
        ps.fit(table, "y", **{argument: "no such"})
    return str(error.value).removesuffix(".").split(": ")[-1].split(", ")


def test_every_name_is_still_exported():
    for module, names in released("exports").items():
        assert set(names) <= set(import_module(module).__all__)


def test_functions_and_constructors_take_the_same_calls():
    for name, then in released("signatures").items():
        assert_takes_the_same_calls(parameters(attrgetter(name)(ps)), then, name)


def test_classes_keep_their_members():
    for name, then in released("classes").items():
        assert_has_the_members(members(attrgetter(name)(ps)), then, name)


@pytest.mark.parametrize("command", released("flags"))
def test_commands_keep_their_flags(command):
    now, then = flags(command), released("flags")[command]
    if "--formula" in now:  # which may stand in for --target
        now["--target"][3] = True
    assert_has_the_flags(now, then)


@pytest.mark.slow
def test_results_keep_their_columns_keys_and_members():
    found = results()
    for release in (1, 2):  # in one test, so that the fits are made once
        for name, then in released("results", release).items():
            assert_has_the_shape(found[name], then, f"{name}, as of release {release}")


@pytest.mark.parametrize("argument", released("options"))
def test_options_keep_their_values(argument):
    assert set(released("options")[argument]) <= set(valid_values(argument))
