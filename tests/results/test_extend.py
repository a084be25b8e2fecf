import warnings

import numpy as np
import pytest
import xarray as xr

import pp_stonet as ps
from pp_stonet.cli import main
from pp_stonet.posterior.kernels.hmc import Hamiltonian
from tests.results.test_format_1 import opened

pytestmark = pytest.mark.filterwarnings("ignore:This fit cannot be trusted")


@pytest.mark.parametrize("sampler", ["hmc", pytest.param("nuts", marks=pytest.mark.slow)])
def test_a_loaded_fit_goes_on_as_if_it_had_never_stopped(linear, refit_linear, sampler, tmp_path):
    short, whole = (refit_linear(linear[1], draws=n, sampler=sampler) for n in (50, 100))
    short.save(tmp_path / "fit.nc")
    longer = ps.load(tmp_path / "fit.nc").extend(draws=50, progress=False)
    for group in ("unconstrained_posterior", "posterior", "log_likelihood", "prior"):
        xr.testing.assert_allclose(
            longer.to_arviz()[group].dataset, whole.to_arviz()[group].dataset
        )
    assert longer.summary() == whole.summary()
    assert short.diagnostics["draws"] == 50


def test_the_advised_draws_make_the_chains_converge(linear, refit_linear):
    short = refit_linear(linear[1], draws=50)
    advice = short.diagnostics["cautions"][0]
    assert not short.diagnostics["converged"]
    assert "have converged" not in short.summary()
    longer = short.extend(int(advice.split("draws=")[1].split(")")[0]), progress=False)
    assert longer.diagnostics["converged"]
    assert "have converged" in longer.summary()


def test_chains_stop_once_they_have_converged(linear, refit_linear, monkeypatch):
    monkeypatch.setattr(Hamiltonian, "rounds", lambda *_: (150,) * 10)
    fit = refit_linear(linear[1], draws="auto")
    draws, first = fit.diagnostics["draws"], refit_linear(linear[1], draws=150)
    assert fit.diagnostics["converged"]
    assert 150 < draws < 1500  # one round, and the budget
    before = first.extend(draws - 300, progress=False) if draws > 300 else first
    assert not before.diagnostics["converged"]


@pytest.mark.parametrize(("spare", "goes_on"), [(1, False), (3, True)])
def test_spare_rounds_go_to_chains_on_course(linear, refit_linear, monkeypatch, spare, goes_on):
    """80 draws in all could not be worth 400, and 1,880 could."""
    monkeypatch.setattr(Hamiltonian, "rounds", lambda *_: (10, 10))
    monkeypatch.setattr(Hamiltonian, "spare_rounds", lambda *_: (20, 450, 450)[:spare])
    figures = refit_linear(linear[1], draws="auto").diagnostics
    assert (figures["draws"] > 20, figures["converged"]) == (goes_on, goes_on)


def test_the_command_extends_a_file_in_place(linear, refit_linear, tmp_path, capsys):
    file = tmp_path / "fit.nc"
    refit_linear(linear[1], draws=50).conformalize(linear[2]).save(file)
    assert main(["extend", str(file), "--draws", "50", "--quiet"]) == 0
    assert "2 chains of 100 draws" in capsys.readouterr().out
    assert len(ps.load(file).predict(linear[2][:3], method="conformal")) == 3


@pytest.mark.slow
def test_chains_on_groups_go_on_with_the_same_weights(linear, refit_linear):
    table = linear[1].assign(price=linear[1]["price"] + 20 * np.sin(np.arange(120) // 10))
    short, whole = (refit_linear(table, draws=n, groups=np.arange(120) // 10) for n in (50, 100))
    assert short.diagnostics["effective_rows"] < 60
    found = short.extend(50, progress=False).to_arviz()["posterior"].dataset
    xr.testing.assert_allclose(found, whole.to_arviz()["posterior"].dataset)


@pytest.mark.slow
def test_a_fit_of_format_1_warms_up_again_and_keeps_its_draws():
    old = opened("far_rows")
    with warnings.catch_warnings(action="ignore"):
        longer = old.extend(30, progress=False)
    before, after = (x.to_arviz()["unconstrained_posterior"].to_dataset() for x in (old, longer))
    xr.testing.assert_equal(after.isel(draw=slice(-30)), before)
    assert after["sigma"][:, -30:].std() > 0
    assert longer.diagnostics["converged"] is False


def test_what_cannot_be_extended_says_why(linear, refit_linear):
    with pytest.raises(ValueError, match="draws was 0"):
        refit_linear(linear[1], draws=0).extend()
    with pytest.raises(ValueError, match="draws must be"):
        linear[0].extend(0)
    with pytest.raises(ValueError, match="has groups"):
        opened("groups").extend()
