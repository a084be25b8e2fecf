import errno
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pytest

from pp_stonet.runtime import checkpoint
from pp_stonet.runtime.checkpoint import checkpointing, discard
from pp_stonet.runtime.loops import Loops, run_chunks

CHUNKS, SKIP = 12, 3
both_modes = pytest.mark.parametrize("batched", [False, True])


def chunk(static, rate, state, push):
    """A chaotic map, which magnifies a difference in the last bit."""
    x = (rate * state["x"] * (1 - state["x"]) + push) % 1
    return {"x": x, "steps": state["steps"] + 1}, {"x": x, "high": x[0] > 0.5, "none": None}


def two_stages(batched, seen=lambda stage, i: None, rate=3.9):
    """Two calls, as training and sampling are: the second starts where the first ends."""
    starts, results = np.linspace(0.1, 0.9, 3 * 50, dtype="f4").reshape(3, 50), []
    for stage in range(2):

        def feed(loop, i, stage=stage):
            if i:  # the first is also asked for to compile, and to name the files
                seen(stage, i)
            return np.float32(0.01 * (loop + i))

        states = [{"x": x, "steps": np.int32(0)} for x in starts]
        results.append(
            run_chunks(
                Loops(chunk, None, rate, states, feed), CHUNKS, None, skip=SKIP, batched=batched
            )
        )
        starts = results[-1][0]["x"]
    return results


def resume(folder, batched, **options):
    """Check a run in `folder` against one without, and return the chunks that it computed."""
    computed = []
    with checkpointing(folder, "a fit"):
        found = two_stages(batched, lambda *place: computed.append(place), **options)
    expected = two_stages(batched, **options)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, truth in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(ours, truth, strict=True)
    return computed


@both_modes
def test_a_finished_fit_is_not_computed_again(tmp_path, batched):
    assert len(resume(tmp_path / "new" / "folder", batched)) == 2 * 3 * (CHUNKS - 1)
    assert resume(tmp_path / "new" / "folder", batched) == []


@both_modes
@pytest.mark.parametrize("at", [SKIP - 1, SKIP, 7])
def test_ctrl_c_loses_no_finished_chunk(tmp_path, batched, at):
    before = []

    def interrupt(*place):
        if place == (1, at):
            raise KeyboardInterrupt
        before.append(place)

    with pytest.raises(KeyboardInterrupt), checkpointing(tmp_path, "a fit"):
        two_stages(batched, interrupt)
    assert len(before) + len(resume(tmp_path, batched)) == 2 * 3 * (CHUNKS - 1)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@both_modes
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_process_that_is_ended_resumes_to_the_same_bits(tmp_path, batched, name):
    command = [sys.executable, __file__, str(tmp_path), str(batched), name]
    environment = {**os.environ, "PYTHONPATH": str(Path(checkpoint.__file__).parents[2])}
    ended = subprocess.run(command, env=environment, capture_output=True, timeout=120)
    assert ended.returncode == -getattr(signal, name), ended.stderr.decode()
    computed = resume(tmp_path, batched)
    assert {stage for stage, _ in computed} == {1}
    assert len(computed) <= 3 * (CHUNKS - 1) - 6


@both_modes
@pytest.mark.parametrize("piece", ["state", "0", "4"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "lost"])
def test_a_damaged_piece_is_recomputed(tmp_path, monkeypatch, batched, piece, damage):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    resume(tmp_path, batched)
    (file,) = tmp_path.glob(f"pp-stonet-{'?' * 16}-1-*-0-{piece}.npz")
    raw = bytearray(file.read_bytes())
    with np.load(file) as arrays:
        raw[raw.index(arrays["arr_1"].tobytes()) + 8] ^= 1
    file.write_bytes(raw if damage == "flipped" else raw[: len(raw) // 2])
    if damage == "lost":
        file.unlink()
    assert len(resume(tmp_path, batched)) == (3 if batched else 1) * (CHUNKS - 1)
    assert resume(tmp_path, batched) == []


def test_a_fingerprint_that_misses_a_change_of_data_gives_no_stale_result(tmp_path):
    resume(tmp_path, False)
    assert len(resume(tmp_path, False, rate=3.8)) == 2 * 3 * (CHUNKS - 1)


def test_each_output_is_written_once(tmp_path, monkeypatch):
    written, savez = [], np.savez

    def counted(stream, *leaves, **named):
        written.append(sum(leaf.size for leaf in leaves))
        savez(stream, *leaves, **named)

    monkeypatch.setattr(np, "savez", counted)
    resume(tmp_path / "short", False)
    assert len(written) == 2 * 3 * 2
    written.clear()
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    resume(tmp_path / "long", False)
    assert sum(written) == 2 * 3 * 51 * (CHUNKS + CHUNKS - SKIP)


def test_a_full_disk_does_not_end_the_fit(tmp_path, monkeypatch):
    def full(*arguments, **named):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(UserWarning, match="No space left"):
        resume(tmp_path, True)
    assert not list(tmp_path.glob("*.partial"))


def test_another_fits_folder_and_a_users_folder_are_refused_and_kept(tmp_path):
    resume(tmp_path, True)
    files = set(tmp_path.iterdir())
    with pytest.raises(ValueError, match="other data or settings"), checkpointing(tmp_path, "b"):
        pass
    own = tmp_path / "pp-stonet-results.npz"
    own.write_text("mine")
    with pytest.raises(ValueError, match=own.name), checkpointing(tmp_path, "a fit"):
        pass
    assert set(tmp_path.iterdir()) == files | {own}
    discard(tmp_path)
    assert list(tmp_path.iterdir()) == [own]


def test_discard_removes_an_emptied_folder_and_nothing_is_saved_outside_the_block(tmp_path):
    resume(tmp_path / "fit", True)
    discard(tmp_path / "fit")
    discard(tmp_path / "fit")
    with checkpointing(None, "a fit"):
        two_stages(True)
    assert not list(tmp_path.iterdir())


@contextmanager
def without_root():
    """Root can write anywhere, so it takes the permissions of the user `nobody` for a while."""
    user = os.geteuid()
    os.seteuid(65534 if user == 0 else user)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture
def public_path():
    """A folder that every user can enter, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.mark.parametrize("name", ["file", "file/folder", "locked"])
def test_an_unwritable_folder_fails_at_once(public_path, name):
    (public_path / "file").write_text("mine")
    (public_path / "locked").mkdir(mode=0o555)
    refused = pytest.raises(ValueError, match="can write to")
    with refused, without_root(), checkpointing(public_path / name, "a fit"):
        pytest.fail("the fit began")


def run_until_signal(folder, batched, name):
    """The subprocess, which signals itself in the second stage."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if name == "SIGKILL":
        checkpoint.SECONDS_BETWEEN_SAVES = 0
    once = threading.Lock()

    def send(*place):
        if place == (1, 7):
            if once.acquire(blocking=False):
                os.kill(os.getpid(), getattr(signal, name))
            time.sleep(0.5)

    with checkpointing(Path(folder), "a fit"):
        two_stages(batched == "True", send)


if __name__ == "__main__":
    run_until_signal(*sys.argv[1:])
