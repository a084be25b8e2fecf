"""A positive response whose logarithm is normal; the predictor is its log median."""

import jax.numpy as jnp
import numpyro.distributions as dist

from pp_stonet.model.families.base import SIGMA, Family, Response, Setting, noise_size, use

_SIGMA = SIGMA._replace(moves_mean=True, residual=lambda response, y: jnp.log(y) - response.loc)


class LogNormal(Family):
    support, link, predictor = "positive", "log", "log({})"
    parameters, continuous = (_SIGMA,), True
    advice = {"shape": use("gamma", "weibull")}

    def sample(self, setting: Setting) -> Response:
        size = noise_size(setting)
        return lambda run, predictor: dist.LogNormal(predictor, setting.spread * size(run))
