import warnings

import arviz_stats
import numpy as np
import pytest
from scipy.stats import norm

from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.results.diagnostics import judge, measure, rhat

SPARSE = {"rows": 200, "weights_left": 10, "optimism": 1.1}
SPARSE |= {"inputs": 5, "constant_target": False, "noise_floor": False, "failed_chains": 0}


def verdict(apart=0.0, noise=1.0, diverging=0.0, **figures):
    """Four chains of the mean of standard normal rows, which may be made to go wrong."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    mean = 0.05 * (rng.normal(size=(4, 100, 200)) + apart * np.arange(4)[:, None, None])
    mean = mean.reshape(400, 200)
    found = Pointwise(y, norm.logpdf(y, mean, noise), mean, mean, None, norm.cdf(y, mean, noise))
    return judge(
        SPARSE | figures | measure(found, {}, {"diverging": rng.random((4, 100)) < diverging})
    )


def test_sound_chains_pass():
    found = verdict()
    assert (found["trusted"], found["cautions"]) == (True, [])


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ({"apart": 0.5}, "cautions", "not fully mixed"),
        ({"apart": 3.0}, "problems", "chains disagree"),
        ({"failed_chains": 1}, "problems", "even when run again"),
        ({"inputs": 900}, "problems", "more inputs than rows"),
        ({"inputs": 900, "noise_floor": True}, "cautions", "least noise"),
        ({"noise": 0.5}, "problems", "cover only"),
        ({"diverging": 0.3}, "problems", "diverged"),
    ],
)
def test_each_fault_is_named(fault, kind, message):
    found = verdict(**fault)
    assert message in " ".join(found[kind])
    assert found["trusted"] == (kind == "cautions")


def test_rhat_is_arvizs():
    draws = np.random.default_rng(0).standard_t(2, size=(4, 200)) + np.arange(4)[:, None]
    assert rhat(draws).item() == pytest.approx(arviz_stats.rhat(draws, method="z_scale"), rel=1e-3)


def test_a_sound_fit_says_so_and_an_unsound_one_warns_once(linear, refit_linear):
    # Under the hierarchical prior NUTS diverges now and then, and the caution names this remedy.
    assert "can be trusted" in refit_linear(linear[1], prior="laplace").summary()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = refit_linear(linear[1], draws=10)
    assert [str(w.message) for w in caught if "draws=250" in str(w.message)] == [
        "This fit cannot be trusted. " + " ".join(fit.diagnostics["problems"])
    ]
    assert len(caught) == 1
    assert "cannot be trusted" in fit.summary()
