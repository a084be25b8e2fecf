"""The package as a whole: imports run one way, and importing it changes nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import pp_stonet as ps

ROOT = Path(ps.__file__).parent
ORDER = [
    {"checks"},
    {"model"},
    {"train"},
    {"posterior", "trainers"},
    {"intervals"},
    {"tables", "selection", "pretrained"},
    {"results"},
    {"report"},
    {"api", "plots"},
    {"cli", "estimators"},
    {"__main__", "__init__"},
]
RANK = {name: rank for rank, names in enumerate(ORDER) for name in names}
ARRAYS_ONLY = {"model", "train", "posterior", "intervals", "selection"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    wrong = []
    for file in ROOT.rglob("*.py"):
        part = file.relative_to(ROOT).parts[0].removesuffix(".py")
        for name in imports(file):
            top, *rest = name.split(".")
            if top == "pp_stonet" and rest and rest[0] != part and RANK[rest[0]] >= RANK[part]:
                wrong.append((file.name, name))
            if part in ARRAYS_ONLY and top.startswith(("pandas", "xarray", "arviz", "matplotlib")):
                wrong.append((file.name, name))
    # Fit.report is the one import that runs upwards, and it is deferred.
    assert wrong == [("fitted.py", "pp_stonet.report.page.write_report")]


def test_no_module_shares_its_name_with_a_public_function():
    modules = {path.stem for path in ROOT.rglob("*")}
    assert not modules & {name for name in ps.__all__ if callable(getattr(ps, name))}


def test_import_is_lazy_and_leaves_settings_alone():
    script = """
import sys, warnings
filters = list(warnings.filters)
import pp_stonet
assert warnings.filters == filters
assert not {"jax", "pandas", "numpy"} & set(sys.modules)
import jax
before = dict(jax.config.values)
pp_stonet.fit
assert all(jax.config.values[name] == value for name, value in before.items())
assert not [name for name in sys.modules if name.startswith(("arviz", "matplotlib"))]
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_unknown_name():
    with pytest.raises(AttributeError, match="fitt"):
        ps.fitt  # noqa: B018
