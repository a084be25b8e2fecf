"""Fits that many tests share. Compiling takes most of the suite's time, so each is made once."""

import gc
import os
import tempfile
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

# Workers and subprocesses reuse each other's compiled code.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", tempfile.mkdtemp(prefix="pp-stonet-tests-"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
# The fits are small, so quicker compilation pays for slower code. XLA aborts on an unknown flag.
# The workers fill the cores, so nothing is gained by splitting a compilation among threads.
_FLAGS = "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
if version("jaxlib").startswith("0.10."):
    _FLAGS += " --xla_cpu_use_fusion_emitters=false"
    _FLAGS += " --xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
os.environ.setdefault("XLA_FLAGS", _FLAGS)
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # pytest's stacks are deep
os.environ.setdefault("JAX_INCLUDE_FULL_TRACEBACKS_IN_LOCATIONS", "false")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share a GPU
os.environ.setdefault("MPLBACKEND", "agg")

import pp_stonet as ps  # noqa: E402


def pytest_collection_finish():
    """Tracing makes millions of objects, and Python would walk through them again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def linear_table(rows, seed):
    """price = 1000 + 30 a - 0.02 b + 15 [colour is red] + Normal(0, 10); c is irrelevant."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.normal(0, 1, rows),
            "b": rng.normal(5000, 1000, rows),
            "c": rng.normal(0, 1, rows),
            "colour": rng.choice(["red", "blue"], rows),
        },
        index=[f"case {i}" for i in range(rows)],
    )
    mean = 1000 + 30 * table["a"] - 0.02 * table["b"] + 15 * (table["colour"] == "red")
    return table.assign(price=mean + rng.normal(0, 10, rows))


LINEAR = {"hidden": (), "family": "gaussian", "penalty": 0.0, "chains": 2, "progress": False}
LINEAR["draws"] = 250


@pytest.fixture(scope="session")
def linear():
    """A linear fit with no penalty, its table, and new rows."""
    table = linear_table(120, 0)
    return ps.fit(table, "price", **LINEAR), table, linear_table(300, 1)


@pytest.fixture(scope="session")
def refit_linear():
    return lambda table, **options: ps.fit(table, "price", **{**LINEAR, **options})
