"""Peers for classes. Each fits a scikit-learn classifier, tuned on the folds that it is given."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV


def logistic(X, y, folds):
    """Ridge logistic regression, at the penalty with the best cross-validated log loss."""
    grid = {"C": np.logspace(-3, 2, 6)}
    search = GridSearchCV(LogisticRegression(max_iter=2000), grid, scoring="neg_log_loss", cv=folds)
    return search.fit(X, y)


def lightgbm(X, y, folds):
    """LightGBM on all the rows, for as many rounds as were best on the first fold.

    A fixed number of rounds would leave it overconfident, and so too easy to beat.
    """
    from lightgbm import LGBMClassifier, early_stopping

    # Without a ridge on the leaves, a rare class's scores diverge and stop the boosting early.
    settings = {"learning_rate": 0.05, "reg_lambda": 1.0, "n_jobs": 1, "verbose": -1}
    kept, held = folds[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*eval_set.*deprecated")
        trial = LGBMClassifier(n_estimators=3000, **settings).fit(
            X[kept],
            y[kept],
            eval_set=[(X[held], y[held])],
            callbacks=[early_stopping(50, verbose=False)],
        )
    return LGBMClassifier(n_estimators=trial.best_iteration_, **settings).fit(X, y)
