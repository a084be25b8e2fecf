"""Poisson counts; the predictor is the log of their mean."""

from pp_stonet.model import counts
from pp_stonet.model.families.base import Family, Response, Setting, rate, use


class Poisson(Family):
    support, link, predictor = "count", "log", "log(E[{}])"
    advice = dict.fromkeys(("overdispersed", "shape"), use("negbinomial"))
    advice |= {"zeros": use("zero_inflated_poisson"), "underdispersed": use("ordinal", "gaussian")}

    def sample(self, setting: Setting) -> Response:
        return lambda run, predictor: counts.Poisson(rate(predictor))
