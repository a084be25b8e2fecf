"""stochtree's Bayesian causal forest, with its own propensity model: two chains of 250."""

import numpy as np
import pandas as pd
from stochtree import BCFModel


def effect_draws(table: pd.DataFrame, seed: int) -> np.ndarray:
    """Each row's effect (draw, row) of the column `treated` on `y`."""
    X = pd.get_dummies(table.drop(columns=["y", "treated"])).to_numpy(float)
    model = BCFModel()
    model.sample(
        X_train=X,
        Z_train=table["treated"].to_numpy(float),
        y_train=table["y"].to_numpy(float),
        num_gfr=10,
        num_mcmc=250,
        general_params={"num_chains": 2, "num_threads": 1, "random_seed": seed},
    )
    return model.tau_hat_train.T
