import os
import subprocess
import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

from pp_stonet.cli import cache
from pp_stonet.model.program import NUMBERS
from pp_stonet.model.tracing import build_program
from pp_stonet.runtime.compiled import Compiled, threads_share_code


def test_a_table_with_a_row_fewer_compiles_nothing(linear, refit_linear):
    events = []
    refit_linear(linear[1])  # whose code may have been dropped since the fixture was made

    def note(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        Compiled(lambda x: x + 1, 0)(np.ones(3))
        assert any(event.endswith("backend_compile_duration") for event in events)
        events.clear()
        refit_linear(linear[1][1:])
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert not any(event.endswith("backend_compile_duration") for event in events)


def test_products_keep_full_precision():
    code = Compiled(lambda x: x @ x, 0).jitted.lower(np.ones((2, 2))).as_text()
    assert "HIGHEST" in code


def test_settings_of_one_thread_keep_the_work_on_it():
    assert threads_share_code()
    with jax.enable_x64():
        assert not threads_share_code()


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    return os.environ


def test_the_cache_is_private_and_yields_to_the_users_own(environment, tmp_path):
    cache.turn_on()
    assert environment["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "pp-stonet")
    assert (tmp_path / "pp-stonet").stat().st_mode & 0o077 == 0
    environment["JAX_COMPILATION_CACHE_DIR"] = "mine"
    cache.turn_on()
    assert environment["JAX_COMPILATION_CACHE_DIR"] == "mine"


def test_only_our_own_folder_is_bounded_and_the_users_bound_wins(environment):
    environment["JAX_COMPILATION_CACHE_DIR"] = "mine"
    cache.turn_on()
    assert "JAX_COMPILATION_CACHE_MAX_SIZE" not in environment
    del environment["JAX_COMPILATION_CACHE_DIR"]
    environment["JAX_COMPILATION_CACHE_MAX_SIZE"] = "7"
    cache.turn_on()
    assert environment["JAX_COMPILATION_CACHE_MAX_SIZE"] == "7"


def test_a_full_cache_without_access_times_makes_room_for_new_code(tmp_path):
    folder = tmp_path / "pp-stonet"
    folder.mkdir()
    (folder / "notes").write_text("mine")
    for name, size in {"a-cache": 500_000_000, "b-cache": 100}.items():
        (folder / name).touch()
        os.truncate(folder / name, size)
    code = """
from pp_stonet.cli import cache
cache.turn_on()
import jax
jax.jit(lambda x: x + 1)(1.0)
"""
    inherited = {name: x for name, x in os.environ.items() if "_CACHE" not in name}
    settings = {"XDG_CACHE_HOME": str(tmp_path), "JAX_RAISE_PERSISTENT_CACHE_ERRORS": "true"}
    subprocess.run([sys.executable, "-c", code], env=inherited | settings, check=True)
    assert list(folder.glob("jit*-cache"))
    assert not (folder / "a-cache").exists()
    assert (folder / "b-cache").exists()
    assert (folder / "notes").exists()


def test_a_cache_that_cannot_be_made_is_left_off(environment, tmp_path):
    (tmp_path / "pp-stonet").write_text("a file of the user's")
    cache.turn_on()
    assert "JAX_COMPILATION_CACHE_DIR" not in environment


def test_the_command_reads_its_arguments_before_it_imports_jax():
    code = "import sys, pp_stonet.cli as c; c.build_parser(); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_programs_that_differ_in_their_numbers_share_code_but_not_results():
    def model(x, y=None, **fixed):
        numpyro.sample("y", dist.Normal(fixed[NUMBERS][0] * x), obs=y)

    def mean(program, rows):
        traced.append(program)
        return program.run({}, rows).response.mean

    rows, traced, function = {"x": np.ones(3, "f"), "y": np.zeros(3, "f")}, [], Compiled(mean, 1)
    for slope in (2.0, 5.0):
        program = build_program(model, rows, {NUMBERS: np.array([slope], "f")}, "y")
        np.testing.assert_array_equal(function(program, rows), slope)
    assert len(traced) == 1
