import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pp_stonet.runtime.devices import mesh_for

SCRIPT = Path(__file__).with_name("on_devices.py")


def fits(folder, *launches, **settings):
    """Run one process for each list of arguments, all at once."""
    files = [folder / f"{k}.npz" for k in range(len(launches))]
    processes = [
        subprocess.Popen([sys.executable, SCRIPT, file, *map(str, own)], env=os.environ | settings)
        for file, own in zip(files, launches, strict=True)
    ]
    try:
        assert [process.wait(600) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [np.load(file) for file in files]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return fits(tmp_path_factory.mktemp("alone"), [1])[0]


def assert_agrees(found, alone):
    # Two loops on four devices: each batch's rows are divided, and their gradients summed.
    assert found["summed_over_devices"].all()
    assert not alone["summed_over_devices"].any()
    np.testing.assert_allclose(found["estimate"], alone["estimate"], atol=1e-3)
    # Rounding errors grow along a chain, so draws agree in law: 4 errors at 8 effective draws.
    difference = found["mean"].mean((0, 1)) - alone["mean"].mean((0, 1))
    assert np.all(np.abs(difference) < 2 * alone["mean"].std((0, 1)))


@pytest.mark.slow
def test_several_devices_agree_with_one(tmp_path, alone):
    (found,) = fits(tmp_path, [4], PP_STONET_DEVICES="all")
    assert_agrees(found, alone)
    for sampler in ("nuts", "hmc"):
        ours, theirs = (fit[sampler].reshape(-1, 20) for fit in (found, alone))
        assert np.all(np.abs(ours.mean(0) - theirs.mean(0)) < 0.5 * theirs.std(0))
        np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.3)


@pytest.mark.slow
def test_two_processes_agree_with_one_device(tmp_path, alone):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    first, second = fits(tmp_path, [2, port, 0], [2, port, 1])
    assert_agrees(first, alone)
    np.testing.assert_array_equal(first["mean"], second["mean"])
    assert all("differ in their tables" in str(own["refusal"]) for own in (first, second))


def test_a_mistyped_setting_is_refused(monkeypatch):
    monkeypatch.setenv("PP_STONET_DEVICES", "both")
    with pytest.raises(ValueError, match="PP_STONET_DEVICES.*all"):
        mesh_for(4)
