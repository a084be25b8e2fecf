import subprocess
import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from pp_stonet.model.program import NUMBERS
from pp_stonet.model.tracing import build_program
from pp_stonet.runtime.compiled import Compiled, threads_share_code


def test_a_table_with_a_row_fewer_and_other_names_compiles_nothing(linear, refit_linear):
    events = []
    refit_linear(linear[1])  # whose code may have been dropped since the fixture was made

    def note(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        Compiled(lambda x: x + 1, 0)(np.ones(3))
        assert any(event.endswith("backend_compile_duration") for event in events)
        events.clear()
        renamed = refit_linear(linear[1][1:].rename(columns={"a": "z"}))
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert not any(event.endswith("backend_compile_duration") for event in events)
    assert renamed.selected[0] == "z"


def test_products_keep_full_precision():
    code = Compiled(lambda x: x @ x, 0).jitted().lower(np.ones((2, 2))).as_text()
    assert "HIGHEST" in code


def test_settings_of_one_thread_keep_the_work_on_it():
    assert threads_share_code()
    with jax.enable_x64():
        assert not threads_share_code()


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
