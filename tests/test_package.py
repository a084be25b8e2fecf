"""The package as a whole: imports run one way, and importing it changes nothing."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pp_stonet as ps

ROOT = Path(ps.__file__).parent
ORDER = [
    {"checks", "registry", "saved", "__version__"},
    {"runtime"},
    {"model"},
    {"train"},
    {"posterior", "trainers"},
    {"intervals"},
    {"io"},
    {"encoding"},
    {"terms"},
    {"spec"},
    {"explain", "formats"},
    {"results"},
    {"report"},
    {"api", "plots"},
    {"selection", "post"},
    {"cli", "estimators", "pretrained"},
    {"__main__", "__init__"},
]
RANK = {name: rank for rank, names in enumerate(ORDER) for name in names}
ARRAYS_ONLY = {"runtime", "model", "train", "posterior", "intervals"}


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
    # Both are deferred until they are needed.
    assert sorted(wrong) == [
        ("diagnostics.py", "arviz_stats.base.array_stats"),
        ("fit.py", "pp_stonet.report.page.write_report"),
    ]


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in ROOT.rglob("*.py")
    }
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports(file)}
        for module, file in files.items()
    }
    del graph["pp_stonet"]  # which is lazy
    graph["pp_stonet.results.fit"].remove("pp_stonet.report.page")
    assert set(graphlib.TopologicalSorter(graph).static_order()) > files.keys()


def test_only_loading_knows_of_old_formats():
    users = {
        file.relative_to(ROOT).as_posix()
        for file in ROOT.rglob("*.py")
        if file.parent.name != "formats"
        and any(name.startswith("pp_stonet.formats") for name in imports(file))
    }
    assert users == {"results/storage.py"}


def test_nobody_asks_which_kind_a_fit_is_or_reaches_into_one():
    asking = re.compile(r"isinstance\(.*Description|description\.kind|fit_?\._[a-z]")
    lines = [
        (file.relative_to(ROOT).as_posix(), line.strip())
        for file in sorted(ROOT.rglob("*.py"))
        for line in file.read_text(encoding="utf-8").splitlines()
        if asking.search(line)
    ]
    assert lines == [
        ("post/description.py", "if not isinstance(description, PostDescription):"),
        ("results/fit.py", "return fit._fitted"),
        ("results/storage.py", "kind = fitted.description.kind"),
    ]


def test_no_top_level_module_shares_its_name_with_a_public_function():
    modules = {path.stem for path in ROOT.iterdir()}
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


@pytest.mark.slow
def test_a_checkout_that_is_not_installed_fits_reports_and_knows_its_version(tmp_path):
    script = """
import importlib.metadata as metadata
installed = metadata.Distribution.from_name.__func__

def from_name(cls, name):
    if name.replace("_", "-") == "pp-stonet":
        raise metadata.PackageNotFoundError(name)
    return installed(cls, name)

metadata.Distribution.from_name = classmethod(from_name)
import numpy as np, pp_stonet as ps
from pp_stonet.cli import main
X = np.random.default_rng(0).normal(size=(30, 2))
fit = ps.fit(X[:, :1], X.sum(axis=1), hidden=(), penalty=0.01, chains=1, draws=0)
fit.save("fit.nc")
fit.report("fit.html")
main(["--version"])
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.strip() == ps.__version__, done.stderr
