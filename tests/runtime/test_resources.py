"""A full disk, threads, forks, and the bounds on what is kept."""

import multiprocessing
import os
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.cli.cache import trim
from pp_stonet.runtime import compiled


def test_a_save_that_fails_can_be_made_elsewhere(linear, tmp_path):
    fit, _, new = linear
    fit.to_arviz()
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, usual[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            fit.save(tmp_path / "fit.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not list(tmp_path.iterdir())
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(ps.load(tmp_path / "fit.nc").predict(new), fit.predict(new))


def test_one_long_cell_does_not_widen_the_others(linear, refit_linear, tmp_path):
    table = linear[1].replace({"red": "r" * 5000})
    refit_linear(table, draws=0).save(tmp_path / "fit.nc")
    kept = ps.load(tmp_path / "fit.nc").to_arviz()["constant_data"]["text_inputs"]
    assert kept.values[:, 0].tolist() == table["colour"].str[:200].tolist()
    assert kept.nbytes <= 4 * 200 * len(table)


@pytest.mark.slow
def test_fits_in_threads_are_those_made_in_turn(linear, refit_linear):
    def means(inputs):
        fit = refit_linear(linear[1][[*inputs, "price"]], draws=20)
        return fit.predict(linear[2], of="mean")

    inputs = ["a", "ab", "abc"]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(means, inputs))
    np.testing.assert_array_equal(together, list(map(means, inputs)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused_and_does_not_hang(linear):
    context = multiprocessing.get_context("fork")
    said = context.SimpleQueue()

    def child():
        try:
            linear[0].predict(linear[2])
        except RuntimeError as error:
            said.put(str(error))

    process = context.Process(target=child, daemon=True)
    process.start()
    process.join(30)
    process.kill()
    assert not said.empty()
    assert "spawn" in said.get()


def test_the_cache_on_disk_loses_its_oldest_code(tmp_path):
    for age, name in enumerate(["b-cache", "c-cache", "a-cache", "notes"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    trim(tmp_path, 250)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["b-cache", "c-cache", "notes"]


def test_code_in_memory_is_dropped_after_many_programs(monkeypatch):
    for name, value in {"_programs": set(), "_jitted": set(), "_MOST_PROGRAMS": 2}.items():
        monkeypatch.setattr(compiled, name, value)
    traced = []
    function = compiled.Compiled(lambda program: traced.append(program), 1)
    for program in "aabacab":
        compiled.make_room_for(program)
        function(program)
    assert "".join(traced) == "abcab"
