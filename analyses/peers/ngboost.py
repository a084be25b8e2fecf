"""NGBoost with a normal response, stopped early."""

from ngboost import NGBRegressor
from scipy.stats import norm
from sklearn.model_selection import train_test_split


class NaturalBoosting:
    def __init__(self, X, y, level, seed):
        X, X_held, y, y_held = train_test_split(X, y, test_size=0.2, random_state=seed)
        self.level = level
        self.model = NGBRegressor(
            n_estimators=2000, learning_rate=0.03, verbose=False, random_state=seed
        ).fit(X, y, X_held, y_held, early_stopping_rounds=50)

    def normals(self, X):
        # Left alone, NGBoost also uses the rounds that came after its best one.
        found = self.model.pred_dist(X, max_iter=self.model.best_val_loss_itr + 1).params
        return found["loc"][None], found["scale"][None]

    def intervals(self, X):
        (mean,), (sd,) = self.normals(X)
        return mean, *norm.interval(self.level, mean, sd)
