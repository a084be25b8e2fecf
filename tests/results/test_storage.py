import io
import json
import subprocess
import sys

import arviz
import h5py
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr

import pp_stonet as ps
from pp_stonet.saved import LeftOut, from_json, to_json


@pytest.fixture
def saved(linear, tmp_path):
    linear[0].save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_loaded_fit_predicts_the_same_in_a_new_process(linear, saved, tmp_path):
    fit, _, new = linear
    new.to_csv(tmp_path / "new.csv", index=False)
    command = [sys.executable, "-m", "pp_stonet", "predict", saved, tmp_path / "new.csv"]
    done = subprocess.run([*command, "--level", "0.8"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(done.stdout)), fit.predict(new, 0.8), rtol=1e-12
    )


def test_a_loaded_fit_is_whole(linear, saved):
    fit, _, new = linear
    loaded = ps.load(saved)
    xr.testing.assert_identical(loaded.to_arviz(), fit.to_arviz())
    assert (loaded.summary(), loaded.diagnostics) == (fit.summary(), fit.diagnostics)
    pd.testing.assert_frame_equal(loaded.importance(), fit.importance())
    pd.testing.assert_frame_equal(loaded.predict(new, method="eve"), fit.predict(new, method="eve"))
    assert arviz.from_netcdf(saved)["posterior"]["sigma"].shape == (2, 250)


def test_a_failed_save_leaves_the_old_file(linear, saved, monkeypatch):
    def fail(path, _):
        path.write_text("half")
        raise OSError("disk full")

    before = saved.read_bytes()
    monkeypatch.setattr(type(saved), "write_bytes", fail)
    with pytest.raises(OSError, match="disk full"):
        linear[0].save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_files_that_are_not_fits(saved):
    whole = saved.read_bytes()
    with h5py.File(saved, "r+") as file:
        file["pp_stonet"].attrs["format_version"] = 99
    with pytest.raises(ValueError, match="format 99.*Upgrade"):
        ps.load(saved)
    for content in (whole[: len(whole) // 2], b"a,b\n1,2\n"):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved fit, or it is damaged"):
            ps.load(saved)


def test_fixed_arguments_survive_json():
    value = {"widths": (3, [4]), "by_code": {1: "a"}, "none": None, "size": np.int32(3)}
    assert from_json(to_json(value)) == value
    array = np.arange(6, dtype=np.float32).reshape(2, 3) / 7
    np.testing.assert_array_equal(from_json(to_json(array)), array, strict=True)
    assert isinstance(from_json(to_json(np.exp)), LeftOut)


@pytest.mark.parametrize("encoder", ["inputs", "target"])
@pytest.mark.parametrize("damaged", [None, {}, {"inputs": [{"kind": "spline"}], "layout": []}])
def test_a_damaged_encoder_is_refused(saved, encoder, damaged):
    with h5py.File(saved, "r+") as file:
        about = json.loads(file["pp_stonet"].attrs["about"])
        about["description"][encoder] = damaged
        file["pp_stonet"].attrs["about"] = json.dumps(about)
    with pytest.raises(ValueError, match="is damaged.*Restore it"):
        ps.load(saved)


def test_a_fit_is_turned_into_json_only_to_be_shown_or_saved(linear, refit_linear, monkeypatch):
    monkeypatch.setattr("pp_stonet.results.storage.to_json", None)
    fit = refit_linear(linear[1])
    assert fit.predict(linear[2]).equals(linear[0].predict(linear[2]))
    with pytest.raises(TypeError, match="NoneType"):
        fit.to_arviz()


def test_a_family_that_is_not_registered_is_named(saved):
    with h5py.File(saved, "r+") as file:
        about = file["pp_stonet"].attrs["about"]
        file["pp_stonet"].attrs["about"] = about.replace('"gaussian"', '"logistic"')
    with pytest.raises(ValueError, match="family='logistic' is unknown"):
        ps.load(saved)


def test_a_fit_keeps_its_fixed_arguments_when_the_users_change(tmp_path):
    def model(X, scale, y=None):
        net = ps.stonet("f", 2, ())
        numpyro.sample("y", dist.Normal(net(X * scale), 1), obs=y)

    X, scale = np.random.default_rng(0).normal(size=(20, 2)), np.ones(2)
    rows = {"X": X, "y": X[:, 0]}
    fit = ps.fit_model(model, rows, {"scale": scale}, penalty=0.01, chains=1, draws=0)
    scale[:] = 3
    fit.save(tmp_path / "fit.nc")
    loaded = ps.load(tmp_path / "fit.nc", model)
    assert loaded.predict(rows, method="eve").equals(fit.predict(rows, method="eve"))


def test_one_changed_number_is_refused(saved):
    with h5py.File(saved, "r+") as file:
        file["unconstrained_posterior/sigma"][1, 7] += 0.01
    with pytest.raises(ValueError, match="damaged"):
        ps.load(saved)
