"""Models (8) and (9) of the StoNet paper: five true inputs among correlated false ones."""

import numpy as np
import pandas as pd

TRUE_INPUTS = ["x1", "x2", "x3", "x4", "x5"]


def true_mean(model: int, X: np.ndarray) -> np.ndarray:
    """E[y | x] under equation (8) or (9)."""
    first = np.tanh(2 * X[:, 0] - X[:, 1])
    second = np.tanh(X[:, 2] - 2 * X[:, 3])
    third = np.tanh(2 * X[:, 4])
    if model == 8:
        return 2 * first + 2 * second - third
    return np.tanh(2 * first) + 2 * np.tanh(2 * second - third)


def simulate(
    model: int, seed: int, rows: int = 500, inputs: int = 20
) -> tuple[pd.DataFrame, np.ndarray]:
    """A table with columns x1, x2, ... and y, and each row's true mean.

    The inputs are standard normal, with correlation 0.5 between any two.
    """
    rng = np.random.default_rng([model, seed])
    X = (rng.standard_normal((rows, 1)) + rng.standard_normal((rows, inputs))) / np.sqrt(2)
    mean = true_mean(model, X)
    table = pd.DataFrame(X, columns=[f"x{i + 1}" for i in range(inputs)])
    return table.assign(y=mean + rng.standard_normal(rows)), mean
