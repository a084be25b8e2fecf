"""The compiled code that one process leaves for the next."""

import os
import subprocess
import sys
import zlib
from collections import OrderedDict
from functools import partial

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.experimental.compilation_cache import compilation_cache

from pp_stonet.model import evaluate
from pp_stonet.model.tracing import build_program
from pp_stonet.posterior import start
from pp_stonet.runtime import kept_code, stored_code
from pp_stonet.runtime.code_keys import key_of
from pp_stonet.runtime.compiled import Compiled, with_numbers_apart
from pp_stonet.runtime.loops import stack
from pp_stonet.runtime.rows import take
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request

SCRIPT = """
import jax, numpy as np, pandas as pd, pp_stonet as ps
built = []
jax.monitoring.register_event_duration_secs_listener(lambda *_, fun_name="": built.append(fun_name))
settings, rng = dict(jax.config.values), np.random.default_rng(0)
table = pd.DataFrame(rng.normal(size=(40, 2)), columns=["secret_dose", "secret_response"])
fit = ps.fit(table, formula="secret_response ~ secret_dose", draws=20, chains=2, progress=False)
assert settings == dict(jax.config.values)
print("_one_loop" in built, fit.predict(table[:3]).to_numpy().tolist())
"""


@pytest.mark.slow
def test_a_second_run_traces_no_loop_and_gives_the_same_numbers(tmp_path):
    settings = {name: x for name, x in os.environ.items() if "_CACHE" not in name}
    settings["XDG_CACHE_HOME"] = str(tmp_path)
    first, second = (
        subprocess.check_output([sys.executable, "-c", SCRIPT], env=settings, text=True).split()
        for _ in range(2)
    )
    assert (first[0], second[0]) == ("True", "False")
    assert first[1:] == second[1:]
    folder = tmp_path / "pp-stonet"
    assert folder.stat().st_mode & 0o077 == 0
    assert not any(b"secret" in zlib.decompress(file.read_bytes()) for file in folder.iterdir())


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """The store is here, and holds nothing yet."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(kept_code, "_kept", OrderedDict())
    usual = jax.config.jax_compilation_cache_dir
    use_jax_cache(None)
    yield tmp_path / "pp-stonet"
    use_jax_cache(usual)


def use_jax_cache(folder):
    jax.config.update("jax_compilation_cache_dir", folder)
    compilation_cache.reset_cache()


def numbered(count):
    """One of our functions, as a new process would call it."""
    kept_code._kept.clear()
    return Compiled(evaluate.numbered, 0)({"x": np.arange(count, dtype="f")})["x"].tolist()


def test_a_damaged_file_is_compiled_again(folder):
    assert numbered(3) == [0, 1, 2]
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:100] + bytes(8) + whole[108:])
    assert stored_code.load(file) is None
    assert numbered(3) == [0, 1, 2]
    assert stored_code.load(file)
    assert numbered(3) == [0, 1, 2]


def test_the_oldest_files_make_room_and_others_stay(folder):
    folder.mkdir()
    for age, name in enumerate(["new.code", "old.code", ".cut.code.1.tmp", "notes"], 1):
        (folder / name).touch()
        os.truncate(folder / name, 60_000_000)
        os.utime(folder / name, (10 - age, 10 - age))
    numbered(3)
    assert sorted(x.name for x in folder.iterdir() if len(x.name) < 60) == ["new.code", "notes"]


def test_a_store_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file of the user's")
    assert numbered(2) == [0, 1]
    assert folder.read_text() == "a file of the user's"


def test_the_store_can_be_turned_off(folder):
    jax.config.update("jax_enable_compilation_cache", False)
    try:
        numbered(2)
    finally:
        jax.config.update("jax_enable_compilation_cache", True)
    assert not folder.exists()


def test_nothing_is_stored_that_jax_may_have_read_from_its_own_cache(folder):
    use_jax_cache(str(folder))
    assert numbered(2) == [0, 1]
    assert not list(folder.parent.rglob("*.code"))


def test_a_users_model_is_not_stored_as_it_may_hold_their_data(folder):
    def model(x, y=None):
        numpyro.sample("y", dist.Normal(numpyro.sample("b", dist.Normal()) * x + 4.25), obs=y)

    rows = {"x": np.ones(3, "f"), "y": np.zeros(3, "f")}
    program = build_program(model, rows, {}, "y")
    found = evaluate.evaluate(evaluate.mean, program, {"b": np.ones(1, "f")}, rows)
    np.testing.assert_array_equal(found, 5.25)
    assert not folder.exists()


def test_keys_tell_apart_all_that_decides_the_code():
    x = np.ones(2, "f")
    calls = [
        ([evaluate.mean], [x]),
        ([evaluate.mean_given], [x]),
        ([evaluate.SiteValue("a")], [x]),
        ([evaluate.SiteValue("b")], [x]),
        ([evaluate.SiteValue("b").given], [x]),
        ([evaluate.mean], [x[:1]]),
        ([evaluate.mean], [x.astype("i")]),
        ([evaluate.mean], [{"x": x}]),
    ]
    keys = [key_of(*call) for call in calls]
    with jax.enable_x64():
        keys.append(key_of(*calls[0]))
    assert all(key.portable for key in keys)
    assert len({repr(key.parts) for key in keys}) == len(keys)
    assert not any(key_of([own], [x]).portable for own in (len, partial(stack), lambda: 0))


def _table(seed, count):
    """Tables whose values all differ, and whose layout does not."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 3)), columns=["x", "z", "y"])
    turn = np.arange(count)
    return table.assign(
        setting=rng.normal(size=40)[turn % 40],
        y=table["y"] + 3 * np.sin(9 * (turn % 40)),
        gappy=np.where(turn % 7, rng.normal(size=count), np.nan),
        time=rng.exponential(size=count),
        event=turn % 3 > 0,
        arm=turn % 2,
        g=turn % 20,
    )


STATED = {
    "Intercept": dist.Normal(3, 2),
    "x": dist.StudentT(4, 1, 2),
    "1|g_sigma": dist.Gamma(200, 100),
    "x|g_sigma": dist.LogNormal(0, 1),
    "sigma": dist.Exponential(3),
}


@pytest.mark.parametrize(
    ("formula", "count", "prior"),
    [
        ("y ~ bs(x, df=4) + net(z, by=C(arm)) + (1 + x | g)", 400, None),
        ("Surv(time, event) ~ x + net(increasing(z))", 400, None),
        ("y ~ x + gappy + net(z)", 400, None),
        ("y ~ net(x, z, setting)", 6000, None),
        ("y ~ 0 + x + (0 + z | g)", 400, None),
        ("y ~ x + z + (1 + x | g)", 400, STATED),
    ],
)
def test_a_models_code_is_the_same_for_other_values(formula, count, prior):
    def code(seed):
        description, data = specify(Request(data=_table(seed, count), formula=formula, prior=prior))
        program, rows = description.program(data.rows), take(data.rows, slice(2))
        draws = {x.name: np.zeros((1, *x.shape), "f") for x in program.global_sites}
        given = evaluate.log_likelihood, program, draws, rows, np.zeros(2, np.uint32)
        at_row, bare, *traced = with_numbers_apart(2, given)
        assert key_of([at_row, bare], traced).portable
        likelihood = evaluate.on_grid.jitted(at_row, bare).lower(*traced).as_text()
        free = {x.name: draws[x.name][0] for x in program.global_sites if not x.held}
        bare, *traced = with_numbers_apart(1, (program, free, rows))
        return likelihood + start._log_priors.jitted(bare).lower(*traced).as_text()

    assert (code(0) == code(1)) is True  # without a diff of the long texts
