import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import pp_stonet as ps
from pp_stonet.api.kfold import fold_request
from pp_stonet.spec.default_family import choose_family
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.reading import Reading
from pp_stonet.spec.request import Request

LINEAR = {"hidden": (), "family": "gaussian", "penalty": 0.0, "chains": 2, "progress": False}


def test_kfold_is_least_squares_on_the_same_folds(linear):
    table = linear[2][:180]
    found = ps.kfold(table, "price", k=3, draws=250, **LINEAR)
    assert found.predictions.index.equals(table.index)
    X = table[["a", "b", "c"]].assign(red=table["colour"] == "red")
    folds = PredefinedSplit(found.predictions["fold"])
    truth = cross_val_predict(LinearRegression(), X, table["price"], cv=folds)
    assert np.abs(found.predictions["mean"] - truth).mean() < 0.7
    assert found.scores["rmse"] == pytest.approx((table["price"] - truth).std(ddof=0), rel=0.02)
    assert found.scores["log_loss"] == pytest.approx(
        np.log(10 * np.sqrt(2 * np.pi * np.e)), abs=0.15
    )
    assert found.se["coverage"] == pytest.approx(np.sqrt(0.09 / 180), rel=0.3)
    assert abs(found.scores["coverage"] - 0.9) < 3 * found.se["coverage"]


def test_a_fold_gets_the_whole_default_model():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=200), "y": rng.poisson(20, 200) * (rng.random(200) < 0.6)}
    reading = Reading(Request(data=table, formula="y ~ x"))
    fold = specify(fold_request(reading, choose_family(reading), np.arange(100)))[0]
    assert "psi_x" in fold.priors


def test_kfold_keeps_groups_whole(linear):
    groups = np.arange(180) % 30
    found = ps.kfold(linear[2][:180], "price", k=3, groups=groups, draws=0, **LINEAR)
    assert found.predictions["fold"].groupby(groups).nunique().max() == 1
    with pytest.raises(ValueError, match="k=40 is more than the 30 groups"):
        ps.kfold(linear[2][:180], "price", k=40, groups=groups)
