"""A share between 0 and 1, of precision `kappa`; the predictor is the log-odds of its mean."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import expit, polygamma

from pp_stonet.model import continuous
from pp_stonet.model.block import Pass
from pp_stonet.model.families.base import Family, Parameter, Response, Setting, precision

_LARGEST_LOGIT = 15.0  # a mean nearer to 1 rounds to it


def residual(response: dist.Beta, y: Array) -> Array:
    return (y - response.mean) / (response.mean * (1 - response.mean)) ** 0.5


KAPPA = Parameter(
    "kappa",
    lambda response: response.concentration0 + response.concentration1,
    usual=lambda spread: float(np.log(10)),
    width=2.5,
    power=-0.5,
    residual=residual,
)


class Beta(Family):
    support, link, predictor = "unit", "logit", "logit(E[{}])"
    parameters, continuous = (KAPPA,), True

    def sample(self, setting: Setting) -> Response:
        kappa = precision(setting, KAPPA)

        def respond(run: Pass | None, predictor: Array) -> dist.Distribution:
            logit = predictor.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
            return continuous.Beta(kappa * expit(logit), kappa * expit(-logit))

        return respond

    def noise_scale(self, value: Array, setting: Setting) -> Array:
        shapes = value * expit(jnp.array([setting.level, -setting.level]))
        return jnp.sqrt(polygamma(1, shapes).sum())
