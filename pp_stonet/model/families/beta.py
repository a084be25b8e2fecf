"""A share between 0 and 1, of precision `kappa`; the predictor is the log-odds of its mean."""

import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import expit

from pp_stonet.model.block import Pass
from pp_stonet.model.families.base import Family, Response, Setting, per_target

_LARGEST_LOGIT = 15.0  # a mean nearer to 1 rounds to it


class Beta(Family):
    support, link, predictor = "unit", "logit", "logit(E[{}])"
    parameters, continuous = ("kappa",), True

    def sample(self, setting: Setting) -> Response:
        kappa = per_target(setting, "kappa", dist.LogNormal(np.log(10), 2.5))

        def respond(run: Pass | None, predictor: Array) -> dist.Distribution:
            logit = predictor.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
            return dist.Beta(kappa * expit(logit), kappa * expit(-logit))

        return respond
