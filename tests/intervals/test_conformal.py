import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pp_stonet as ps
from analyses.harness import coverage, width
from pp_stonet.intervals.conformal import likeliest, threshold


@pytest.mark.parametrize(
    ("count", "level", "rank"), [(9, 0.9, 9), (19, 0.9, 18), (20, 0.9, 19), (99, 0.5, 50)]
)
def test_the_threshold_is_the_finite_sample_order_statistic(count, level, rank):
    scores = np.random.default_rng(0).permutation(count) + 1.0
    assert threshold(scores, np.ones(count), level, "rows") == rank
    # A group of copies counts as one row.
    sizes = np.arange(count) % 4 + 1
    assert threshold(scores.repeat(sizes), 1 / sizes.repeat(sizes), level, "groups") == rank


def test_the_likeliest_classes_reach_the_level():
    probabilities = np.array([[0.05, 0.95, 0.0], [0.5, 0.08, 0.42], [0.3, 0.3, 0.4]])
    np.testing.assert_array_equal(likeliest(probabilities, 0.9), [[0, 1, 0], [1, 0, 1], [1, 1, 1]])


def test_held_out_rows_mend_a_wrong_noise_level(linear, tmp_path):
    fit, _, new = linear
    noisy = new.assign(price=new["price"] + np.random.default_rng(0).normal(0, 30, len(new)))
    held, test = noisy[:99], noisy[99:]
    fit.conformalize(held).save(tmp_path / "fit.nc")
    mended = ps.load(tmp_path / "fit.nc")
    assert coverage(mended.predict(test), test["price"]) < 0.5
    assert coverage(mended.predict(test, method="conformal"), test["price"]) > 0.82
    assert coverage(mended.predict(held, 0.8, method="conformal"), held["price"]) in (
        79 / 99,
        80 / 99,
    )


def test_what_conformal_refuses(linear):
    fit, table, new = linear
    with pytest.raises(ValueError, match="conformalize"):
        fit.predict(new, method="conformal")
    with pytest.raises(ValueError, match="are training rows"):
        fit.conformalize(pd.concat([table, new[:40]]))
    with pytest.raises(ValueError, match="level 0.95 needs at least 19, and there are 18"):
        fit.conformalize(new[:18]).predict(new, 0.95, method="conformal")
    with pytest.raises(ValueError, match="say nothing of of='mean'"):
        fit.conformalize(new).predict(new, of="mean", method="conformal")
    with pytest.raises(ValueError, match="no classes"):
        fit.predict_set(new)


@pytest.mark.parametrize("method", ["posterior", "eve"])
def test_far_rows_warn_and_a_linear_model_widens_by_itself(linear, method):
    fit, _, new = linear
    with pytest.warns(UserWarning, match="20 rows far outside.*'case 0'.*'a'"):
        found = fit.predict(new[:20].assign(a=12.0), method=method)
    leverage = 12**2 / 120
    assert width(found) == pytest.approx(2 * 1.645 * 10 * (1 + leverage) ** 0.5, rel=0.2)


@pytest.mark.parametrize("method", ["posterior", "eve"])
def test_an_unknown_input_adds_its_own_variance(linear, method):
    fit, _, new = linear
    with pytest.warns(UserWarning, match="complete in training"):
        found = fit.predict(new.assign(a=pd.NA), method=method)
    assert width(found) == pytest.approx(2 * stats.norm.ppf(0.95) * np.hypot(10, 30), rel=0.15)
    assert coverage(found, new["price"]) == pytest.approx(0.9, abs=0.06)
