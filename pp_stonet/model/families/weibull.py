"""Times of shape `alpha`; the predictor is the log of their scale, as in R's survreg.

A coefficient b multiplies the times by exp(b), and the hazard by exp(-alpha b).
"""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.families.base import Family, Parameter, Response, Setting, precision, rate, use
from pp_stonet.runtime.rows import Values


def residual(response: dist.Weibull, y: Array) -> Array:
    """log y is Gumbel, with standard deviation pi / (sqrt(6) alpha)."""
    centre = jnp.log(response.scale) - np.euler_gamma / response.concentration
    return (jnp.log(y) - centre) * 6**0.5 / np.pi


ALPHA = Parameter(
    "alpha",
    lambda response: response.concentration,
    usual=lambda spread: -jnp.log(spread),
    width=1.5,
    moves_mean=True,
    power=-1.0,
    residual=residual,
)


class Weibull(Family):
    support, link, predictor = "positive", "log", "log(scale of {})"
    parameters, continuous = (ALPHA,), True
    advice = {"shape": use("royston_parmar", "lognormal", "gamma")}

    def sample(self, setting: Setting) -> Response:
        alpha = precision(setting, ALPHA)
        return lambda run, predictor: dist.Weibull(rate(predictor), alpha)

    def ratios(self, slopes: np.ndarray, parameters: Values) -> Values:
        if "alpha" not in parameters:  # it has a formula, so the hazards are not proportional
            return {}
        return {"hazard_ratio": np.exp(-parameters["alpha"][:, None] * slopes)}
