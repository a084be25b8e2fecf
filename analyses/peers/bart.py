"""stochtree's BART, with a forest of 20 trees for the variance: two chains of 250 on one core."""

import numpy as np
from stochtree import BARTModel

from analyses.peers.mixtures import mixture_intervals


class AdditiveTrees:
    def __init__(self, X, y, level, seed):
        self.level, self.model = level, BARTModel()
        self.model.sample(
            X_train=X,
            y_train=y,
            num_gfr=10,
            num_mcmc=250,
            general_params={"num_chains": 2, "num_threads": 1, "random_seed": seed},
            variance_forest_params={"num_trees": 20},
        )

    def normals(self, X):
        found = self.model.predict(X, terms=["y_hat", "variance_forest"])
        return found["y_hat"].T, np.sqrt(found["variance_forest_predictions"].T)

    def intervals(self, X):
        return mixture_intervals(*self.normals(X), self.level)
