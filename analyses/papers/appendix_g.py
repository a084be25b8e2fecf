"""The networks and settings of the StoNet paper's Appendix G.1, with the errata applied."""

from typing import Any

import numpy as np

import pp_stonet as ps

SETTINGS = {"half": 0.5, "single": 1.0, "double": 2.0}
HIDDEN = {8: (500,), 9: (500, 100)}
EPOCHS, BATCH = 2000, 50
# The paper gives no lambda for Table 1. These had about the least test error on pilot data.
PENALTY = {8: 0.01, 9: 0.001}


def paper_options(model: int, setting: str, epochs: int, quick: bool) -> dict[str, Any]:
    """The arguments of `ps.fit` or `ps.path` for model (8) or (9), under one sigma^2 setting."""
    factor = SETTINGS[setting]
    if model == 8:
        variances = factor * np.array([1e-5, 1e-4])
        epsilon, gamma = [factor * 1e-8], [5e-4, 5e-8]
    else:
        variances = factor * np.array([1e-11, 1e-10, 1e-9])
        epsilon = [1e-14, 0.5e-13 if setting == "half" else 1e-13]
        gamma = [5e-6, 5e-10, 5e-14]  # printed in reverse order
    trainer = ps.trainers.SGHMC(
        variances=variances.tolist(),
        epsilon=epsilon,
        gamma=gamma,
        batch=BATCH,
        epochs=epochs,
    )
    return {
        "family": "gaussian",
        "hidden": (8,) * len(HIDDEN[model]) if quick else HIDDEN[model],
        "noise": np.sqrt(variances[:-1]).tolist(),
        "trainer": trainer,
        "progress": False,
    }
