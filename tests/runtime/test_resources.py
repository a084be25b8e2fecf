"""A full disk, threads, forks, and the bounds on what is kept."""

import gc
import multiprocessing
import resource
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.runtime import compiled, kept_code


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


@pytest.fixture
def own_code(monkeypatch):
    """Start from no code, and leave the other tests' alone."""
    monkeypatch.setattr(kept_code, "_kept", OrderedDict())


def test_the_code_that_was_used_longest_ago_is_dropped(own_code, monkeypatch):
    monkeypatch.setattr(kept_code, "_MOST_KERNELS", kept_code._LEAST_WEIGHT)
    traced = []
    function = compiled.Compiled(lambda program: traced.append(program), 1)
    for program in "aabacaab":
        function(program)
    assert "".join(traced) == "abcb"


@pytest.mark.skipif(sys.platform != "linux" or compiled.accelerated(), reason="a CPU's, on Linux")
def test_one_function_on_many_shapes_does_not_use_up_the_mappings(own_code, monkeypatch):
    def sorts(x):
        for k in range(8):
            x = jnp.sort(jnp.sin(x * (k + 2)))
        return x

    def mappings():
        gc.collect()
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    def growth(sizes):
        kept_code._kept.clear()
        before = mappings()
        for size in sizes:
            function(np.ones(size))
        return mappings() - before

    function = compiled.Compiled(sorts, 0)
    growth([2])
    free = growth(range(3, 13))
    monkeypatch.setattr(kept_code, "_MOST_KERNELS", 2 * kept_code._LEAST_WEIGHT)
    assert growth(range(13, 23)) < 0.4 * free


@pytest.mark.slow
def test_dropping_code_in_the_midst_of_fits_changes_no_number(linear, refit_linear, monkeypatch):
    def means(inputs):
        fit = refit_linear(linear[1][[*inputs, "price"]], draws=20)
        return fit.predict(linear[2], of="mean")

    inputs = ["a", "ab"]
    kept = list(map(means, inputs))
    monkeypatch.setattr(kept_code, "_kept", OrderedDict())
    monkeypatch.setattr(kept_code, "_MOST_KERNELS", 0)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(means, inputs)), kept)
