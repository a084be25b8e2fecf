"""A share between 0 and 1, of precision `kappa`; the predictor is the log-odds of its mean."""

import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import expit

from pp_stonet.model import continuous
from pp_stonet.model.block import Pass
from pp_stonet.model.families.base import Family, Parameter, Response, Setting, precision

_LARGEST_LOGIT = 15.0  # a mean nearer to 1 rounds to it
_USUAL_LOG_KAPPA = float(np.log(10))
_KAPPA = Parameter(
    "kappa",
    lambda response: response.concentration0 + response.concentration1,
    usual=lambda spread: _USUAL_LOG_KAPPA,
    power=-0.5,
    residual=lambda response, y: (y - response.mean) / (response.mean * (1 - response.mean)) ** 0.5,
)


class Beta(Family):
    support, link, predictor = "unit", "logit", "logit(E[{}])"
    parameters, continuous = (_KAPPA,), True

    def sample(self, setting: Setting) -> Response:
        kappa = precision(setting, _KAPPA, dist.LogNormal(_USUAL_LOG_KAPPA, 2.5))

        def respond(run: Pass | None, predictor: Array) -> dist.Distribution:
            logit = predictor.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
            return continuous.Beta(kappa * expit(logit), kappa * expit(-logit))

        return respond
