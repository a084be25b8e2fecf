"""Successes among a known number of trials; the predictor is the log-odds of each."""

from pp_stonet.model import counts
from pp_stonet.model.families.base import Family, Response, Setting, use


class Binomial(Family):
    support, link, predictor = "successes", "logit", "logit(P({}))"
    advice = dict.fromkeys(("overdispersed", "zeros", "shape"), use("beta_binomial"))

    def sample(self, setting: Setting) -> Response:
        return lambda run, predictor: counts.Binomial(predictor, setting.trials)
