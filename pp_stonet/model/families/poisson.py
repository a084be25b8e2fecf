"""Poisson counts; the predictor is the log of their mean."""

import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, rate


class Poisson(Family):
    support, link, predictor = "count", "log", "log(E[{}])"

    def sample(self, setting: Setting) -> Response:
        return lambda run, predictor: dist.Poisson(rate(predictor))
