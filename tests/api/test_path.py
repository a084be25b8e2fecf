import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import Lasso

import pp_stonet as ps

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6)) * [1, 10, 1, 1, 1, 1]
Y = 50 + X @ [3.0, -0.2, 0.5, 0, 0, 0] + RNG.normal(size=300)


def test_a_linear_path_is_the_lassos_in_the_users_units():
    path = ps.path(
        X[:200],
        Y[:200],
        test=(X[200:], Y[200:]),
        penalties=[0.02, 2.0, 0.3],
        hidden=(),
        family="gaussian",
        trainer=ps.trainers.Lasso(batch=200),
        progress=False,
    )
    assert list(path.gradient.index) == [2.0, 0.3, 0.02]
    sd = X[:200].std(axis=0)
    for penalty, scores in path.held_out.iterrows():
        truth = Lasso(alpha=penalty * Y[:200].std(), tol=1e-10).fit(X[:200] / sd, Y[:200])
        np.testing.assert_allclose(path.gradient.loc[penalty], truth.coef_ / sd, atol=0.01)
        np.testing.assert_allclose(path.importance.loc[penalty], abs(truth.coef_), atol=0.01)
        residual = Y - truth.predict(X / sd)
        loss = -norm.logpdf(residual[200:], 0, residual[:200].std()).mean()
        assert scores["loss"] == pytest.approx(loss, abs=0.01)
        assert scores["weights_left"] == np.count_nonzero(truth.coef_)
    assert path.best_penalty == 0.02
    named = [text.get_text() for text in path.plot().axes[0].get_legend().get_texts()]
    assert named[:3] == ["x0", "x1", "x2"]


def test_the_default_grid_runs_from_no_weights_to_a_good_classifier():
    labels = pd.cut(Y, [-np.inf, 48, 52, np.inf], labels=["low", "mid", "high"])
    path = ps.path(X, labels, hidden=(), trainer="lasso", progress=False)
    assert path.held_out["weights_left"].iloc[0] == 0
    assert path.held_out["accuracy"].iloc[0] < 0.55 < 0.7 < path.held_out["accuracy"].iloc[-1]
    last = path.gradient.iloc[-1]
    assert last["x0", "low"] < 0 < last["x0", "high"]


@pytest.mark.parametrize("penalties", [[], 0.1, [0.1, 0]])
def test_bad_penalties(penalties):
    with pytest.raises(ValueError, match="penalties"):
        ps.path(X, Y, penalties=penalties)


def test_training_rows_are_no_test(linear):
    with pytest.raises(ValueError, match="100% of the held-out rows are training rows"):
        ps.path(linear[1], "price", test=linear[1][:60])
