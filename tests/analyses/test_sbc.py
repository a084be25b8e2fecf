from functools import partial

import numpy as np
import pytest

import pp_stonet as ps
from analyses.studies import sbc
from pp_stonet.posterior import chains, output_layer
from pp_stonet.posterior.kernels import langevin


def least_p_value(data_sets, sampler="langevin", prior="laplace", **options):
    found = [sbc.ranks(sampler, prior, 100, seed, chains=1, **options) for seed in range(data_sets)]
    return min(sbc.uniformity([f[name] for f in found])["p_value"] for name in sbc.QUANTITIES)


@pytest.mark.slow
def test_calibration_passes_the_langevin_kernel_and_fails_one_that_runs_hot(monkeypatch):
    assert least_p_value(20) > 0.001
    real = langevin.Langevin

    def hot(potential, *arguments, **named):
        return real(lambda *z: potential(*z) / 3, *arguments, **named)

    monkeypatch.setattr(langevin, "Langevin", hot)
    # A new function is compiled afresh, and leaves no broken code in JAX's cache for others.
    monkeypatch.setattr(chains, "_chunk", partial(chains._chunk))
    assert least_p_value(20) < 0.001


@pytest.mark.slow
def test_calibration_passes_the_default_route_and_fails_it_without_its_jacobian(monkeypatch):
    default = partial(
        least_p_value, sampler="auto", prior="default", trainer=ps.trainers.HMC(steps=200)
    )
    assert default(20) > 0.001
    real = output_layer.restore
    monkeypatch.setattr(output_layer, "restore", lambda *given: (*real(*given)[:2], 0.0))
    monkeypatch.setattr(chains, "_chunk", partial(chains._chunk))
    assert default(10) < 0.001


def test_the_uniformity_test_keeps_its_level_and_sees_a_narrow_posterior():
    rng = np.random.default_rng(0)
    tests = [sbc.uniformity(rng.integers(sbc.KEPT + 1, size=100)) for _ in range(500)]
    assert np.mean([test["p_value"] < 0.1 for test in tests]) == pytest.approx(0.1, abs=0.04)
    narrow = (rng.normal(0, 0.6, (sbc.KEPT, 100)) < rng.normal(size=100)).sum(axis=0)
    assert sbc.uniformity(narrow)["spread"] > 3
