"""A positive response of shape `alpha`; the predictor is the log of its mean."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import polygamma

from pp_stonet.model import continuous
from pp_stonet.model.families.base import Family, Parameter, Response, Setting, precision, rate, use

# The log of such a response has a variance near 1 / alpha.
_ALPHA = Parameter(
    "alpha",
    lambda response: response.concentration,
    usual=lambda spread: -2 * jnp.log(spread),
    width=2.5,
    power=-0.5,
    residual=lambda response, y: y / response.mean - 1,
)


class Gamma(Family):
    support, link, predictor = "positive", "log", "log(E[{}])"
    parameters, continuous = (_ALPHA,), True
    advice = {"shape": use("lognormal", "weibull")}

    def sample(self, setting: Setting) -> Response:
        alpha = precision(setting, _ALPHA)
        return lambda run, predictor: continuous.Gamma(alpha, alpha / rate(predictor))

    def noise_scale(self, value: Array, setting: Setting) -> Array:
        return jnp.sqrt(polygamma(1, value))
