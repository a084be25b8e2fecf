"""Bayesian deep ensembles (`sklearn-contrib-bde`), with the settings of its README."""

from functools import partial

import jax
import numpy as np
from bde import BdeRegressor
from bde.loss import GaussianNLL
from bde.sampler import warmup

from analyses.peers.mixtures import mixture_intervals

MEMBERS = 8
# Its README gives each member a device. JAX refuses this once it has computed anything.
jax.config.update("jax_num_cpu_devices", MEMBERS)
# It has no switch for its progress bar, whose redrawing would count against its time.
warmup.tqdm = partial(warmup.tqdm, disable=True)


class DeepEnsemble:
    def __init__(self, X, y, level, seed):
        self.level = level
        self.model = BdeRegressor(
            hidden_layers=[16, 16],
            n_members=MEMBERS,
            seed=seed,
            loss=GaussianNLL(),
            epochs=200,
            validation_split=0.15,
            lr=1e-3,
            weight_decay=1e-4,
            warmup_steps=5000,
            n_samples=2000,
            n_thinning=2,
            patience=10,
        ).fit(X, y)
        # Otherwise the sampling would still be running when the fit's clock is stopped.
        jax.block_until_ready(self.model.positions_eT_)

    def normals(self, X):
        raw = np.asarray(self.model.predict(X, raw=True), float).reshape(-1, len(X), 2)
        # The second output becomes a standard deviation as in bde's own predictor.
        return raw[..., 0], np.logaddexp(0, raw[..., 1]) + 1e-6

    def intervals(self, X):
        # bde's `credible_intervals` are these same quantiles, but take half a second a row.
        return mixture_intervals(*self.normals(X), self.level)
