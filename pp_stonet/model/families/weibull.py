"""Times of shape `alpha`; the predictor is the log of their scale, as in R's survreg.

A coefficient b multiplies the times by exp(b), and the hazard by exp(-alpha b).
"""

import numpy as np
import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, per_target, rate, use
from pp_stonet.runtime.rows import Values


class Weibull(Family):
    support, link, predictor = "positive", "log", "log(scale of {})"
    parameters, continuous, advice = ("alpha",), True, {"shape": use("lognormal", "gamma")}

    def sample(self, setting: Setting) -> Response:
        alpha = per_target(setting, "alpha", dist.LogNormal(-np.log(setting.spread), 1.5))
        return lambda run, predictor: dist.Weibull(rate(predictor), alpha)

    def ratios(self, slopes: np.ndarray, parameters: Values) -> Values:
        return {"hazard_ratio": np.exp(-parameters["alpha"][:, None] * slopes)}
