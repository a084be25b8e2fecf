"""The estimators in scikit-learn's tools. All its checks run with `./run tests -m sklearn`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pp_stonet as ps

LINEAR = {"hidden": (), "penalty": 0.0, "chains": 2}


def numbers(table):
    return table[["a", "b", "c"]].assign(red=1.0 * (table["colour"] == "red"))


def test_the_regressor_takes_frames_and_pickles(linear):
    fit, table, new = linear
    X, new = table.drop(columns="price").assign(same=1), new.drop(columns="price").assign(same=1)
    regressor = ps.StoNetRegressor(family="gaussian", draws=250, **LINEAR).fit(X, table["price"])
    regressor = pickle.loads(pickle.dumps(regressor))
    assert list(regressor.feature_names_in_) == list(X.columns)
    truth = LinearRegression().fit(numbers(table), table["price"]).predict(numbers(new))
    assert np.abs(regressor.predict(new) - truth).mean() < 0.7
    np.testing.assert_allclose(
        regressor.predict_interval(new), fit.predict(new)[["lower", "upper"]]
    )
    chosen = SelectFromModel(regressor, prefit=True, threshold=3).get_support()
    assert list(X.columns[chosen]) == ["a", "b", "colour"]


def test_the_regressor_in_a_search_and_in_mapie(linear):
    mapie = pytest.importorskip("mapie.regression")
    X, y = numbers(linear[2]).to_numpy(), linear[2]["price"].to_numpy()
    regressor = ps.StoNetRegressor(family="gaussian", draws=0, **LINEAR)
    grid = {"stonetregressor__penalty": [50.0, 0.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), regressor), grid, cv=2, refit=False)
    assert search.fit(X[:240], y[:240]).best_params_ == {"stonetregressor__penalty": 0.0}
    conformal = mapie.SplitConformalRegressor(clone(regressor), prefit=False)
    conformal.fit(X[:120], y[:120]).conformalize(X[120:220], y[120:220])
    ends = conformal.predict_interval(X[220:])[1]
    assert np.diff(ends, axis=1).mean() == pytest.approx(2 * 1.645 * 10, rel=0.25)


def test_the_classifier_gives_back_the_labels(linear):
    X = numbers(linear[2])
    y = np.array([1, 5, 10])[np.digitize(linear[2]["price"], [890, 925])]
    classifier = ps.StoNetClassifier(sampler="langevin", **LINEAR).fit(X, y)
    truth = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    probabilities, ends = classifier.predict_proba(X), classifier.predict_interval(X, 0.99)
    assert np.abs(probabilities - truth.predict_proba(X)).mean() < 0.05
    assert np.mean(classifier.predict(X) == truth.predict(X)) > 0.95
    assert np.mean((ends[..., 0] <= probabilities) & (probabilities <= ends[..., 1])) > 0.99


@pytest.mark.slow
def test_an_ordinal_classifier_keeps_the_order_of_a_categorical(linear):
    X, y = numbers(linear[2]), pd.qcut(linear[2]["price"], 3, ["low", "medium", "high"])
    classifier = ps.StoNetClassifier(family="ordinal", sampler="langevin", **LINEAR).fit(X, y)
    assert classifier.score(X, y) > 0.75


QUICK = {"hidden": (), "penalty": 0.001, "chains": 1, "draws": 0}


@pytest.mark.slow
@parametrize_with_checks(
    [ps.StoNetRegressor(family="gaussian", **QUICK), ps.StoNetClassifier(**QUICK)]
)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or the check of array dispatch is skipped
    check(estimator)
