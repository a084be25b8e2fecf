"""A positive response of shape `alpha`; the predictor is the log of its mean."""

import numpy as np
import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, per_target, rate, use


class Gamma(Family):
    support, link, predictor = "positive", "log", "log(E[{}])"
    parameters, continuous, advice = ("alpha",), True, {"shape": use("lognormal", "weibull")}

    def sample(self, setting: Setting) -> Response:
        # The log of such a response has a variance near 1 / alpha.
        alpha = per_target(setting, "alpha", dist.LogNormal(-2 * np.log(setting.spread), 2.5))
        return lambda run, predictor: dist.Gamma(alpha, alpha / rate(predictor))
