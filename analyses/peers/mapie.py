"""MAPIE's two conformal methods, on LightGBM."""

from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor, CrossConformalRegressor
from sklearn.model_selection import KFold, train_test_split

TREES = {"n_estimators": 500, "learning_rate": 0.05, "min_child_samples": 5}


def _trees(seed, **settings):
    return LGBMRegressor(**TREES, random_state=seed, n_jobs=1, verbose=-1, **settings)


class _Conformal:
    def intervals(self, X):
        prediction, ends = self.model.predict_interval(X)
        return prediction, ends[:, 0, 0], ends[:, 1, 0]


class CrossConformal(_Conformal):
    """CV+ with five folds."""

    def __init__(self, X, y, level, seed):
        folds = KFold(5, shuffle=True, random_state=seed)
        self.model = CrossConformalRegressor(_trees(seed), level, cv=folds).fit_conformalize(X, y)


class ConformalQuantiles(_Conformal):
    """Conformalised quantile regression, with a quarter of the rows kept to calibrate."""

    def __init__(self, X, y, level, seed):
        X, X_held, y, y_held = train_test_split(X, y, test_size=0.25, random_state=seed)
        # MAPIE replaces alpha with each quantile's own, but refuses trees that have none.
        trees = _trees(seed, objective="quantile", alpha=0.5)
        model = ConformalizedQuantileRegressor(trees, level)
        self.model = model.fit(X, y).conformalize(X_held, y_held)
