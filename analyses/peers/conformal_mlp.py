"""Split conformal intervals around a 128-128 network that is stopped early."""

import math

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor


class ConformalNetwork:
    def __init__(self, X, y, level, seed):
        X, X_held, y, y_held = train_test_split(X, y, test_size=0.25, random_state=seed)
        self.model = MLPRegressor(
            hidden_layer_sizes=(128, 128),
            early_stopping=True,
            # With one step an epoch, a small table would be stopped before it had learnt.
            batch_size=int(np.clip(len(y) // 20, 16, 200)),
            n_iter_no_change=30,
            max_iter=1000,
            random_state=seed,
        ).fit(X, y)
        errors = np.append(np.sort(np.abs(y_held - self.model.predict(X_held))), np.inf)
        self.radius = errors[math.ceil(level * len(errors)) - 1]

    def intervals(self, X):
        mean = self.model.predict(X)
        return mean, mean - self.radius, mean + self.radius
