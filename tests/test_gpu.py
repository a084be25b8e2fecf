"""A GPU gives the CPU's results, within Monte Carlo error. Run with `pytest -m gpu`."""

import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import pp_stonet as ps
from analyses.simulated import TRUE_INPUTS, simulate

pytestmark = pytest.mark.gpu
TABLE = simulate(8, 0, rows=800)[0]


@pytest.fixture(autouse=True)
def gpu():
    if jax.default_backend() != "gpu":
        smi = shutil.which("nvidia-smi")
        if smi and subprocess.run([smi, "--list-gpus"], capture_output=True).returncode == 0:
            pytest.fail("This machine has a card, and JAX does not find it. Install .[cuda].")
        pytest.skip("no GPU")


def fit_on_cpu(folder, **options):
    """The same fit from a process that sees no GPU, and its predictions there."""
    TABLE.to_csv(folder / "table.csv", index=False)
    script = f"""
import pandas as pd, pp_stonet as ps
table = pd.read_csv("table.csv")
fit = ps.fit(table[:500], "y", progress=False, **{options!r})
fit.save("fit.nc")
method = "posterior" if "posterior" in fit.to_arviz() else "eve"
fit.predict(table[500:], method=method).to_csv("p.csv")
"""
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    environment["PYTHONPATH"] = os.pathsep.join([os.path.dirname(ps.__path__[0]), *sys.path])
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)
    return ps.load(folder / "fit.nc"), np.loadtxt(folder / "p.csv", delimiter=",", skiprows=1)[
        :, 1:
    ]


def test_the_default_fit(tmp_path):
    cpu, predicted = fit_on_cpu(tmp_path)
    # The same draws give the same numbers, unless matrix products lose precision.
    np.testing.assert_allclose(cpu.predict(TABLE[500:]), predicted, atol=2e-3)

    gpu = ps.fit(TABLE[:500], "y", progress=False)
    assert set(gpu.importance().index[:5]) == set(TRUE_INPUTS)
    ours, theirs = (fit.predict_draws(TABLE[500:], of="mean") for fit in (gpu, cpu))
    spread = theirs.std(["chain", "draw"])
    se = np.sqrt(sum(1 / fit.diagnostics["ess_predictions"] for fit in (gpu, cpu)))
    assert float(abs((ours - theirs).mean(["chain", "draw"]) / spread).mean()) < 3 * se
    assert float((ours.std(["chain", "draw"]) / spread).mean()) == pytest.approx(1, abs=3 * se)


def test_many_chains_on_a_large_table():
    table, truth = simulate(9, 0, rows=8500, inputs=10)
    fit = ps.fit(table[:8000], "y", chains=16, progress=False)
    assert (fit.diagnostics["trusted"], fit.diagnostics["superchains"]) == (True, 4)
    assert fit.selected == TRUE_INPUTS
    means = fit.predict(table[8000:], of="mean")
    assert np.mean((means["lower"] < truth[8000:]) & (truth[8000:] < means["upper"])) > 0.85


@pytest.mark.parametrize(("trainer", "penalty"), [("sghmc", 0.01), ("iro", 0.2), ("lasso", 0.01)])
def test_the_papers_trainers(tmp_path, trainer, penalty):
    options = {"trainer": trainer, "penalty": penalty, "draws": 0, "family": "gaussian"}
    predicted = fit_on_cpu(tmp_path, **options)[1]
    found = ps.fit(TABLE[:500], "y", progress=False, **options).predict(TABLE[500:], method="eve")
    assert np.abs(found.to_numpy() - predicted).mean() < 0.2  # the noise has sd 1
