"""Counts of variance `mean + dispersion mean^2`; the predictor is the log of their mean."""

import numpyro
import numpyro.distributions as dist

from pp_stonet.model.counts import NegativeBinomial
from pp_stonet.model.families.base import (
    Family,
    Parameter,
    Response,
    Setting,
    per_target,
    rate,
    use,
)


class OverdispersedCounts(Family):
    support, link, predictor = "count", "log", "log(E[{}])"
    parameters = (Parameter("dispersion", lambda response: 1 / response.concentration),)
    advice = dict.fromkeys(("zeros", "shape"), use("zero_inflated_negbinomial"))
    advice |= {"underdispersed": use("ordinal", "gaussian")}

    def sample(self, setting: Setting) -> Response:
        least = setting.noise.least_dispersion
        if "dispersion" in setting.predicted:
            dispersion = rate(setting.predicted["dispersion"]) + least
        else:
            excess = per_target(setting, "noise_excess", dist.HalfNormal(1.0))
            dispersion = numpyro.deterministic("dispersion", excess**2 + least)
        return lambda run, predictor: NegativeBinomial(rate(predictor), 1 / dispersion)
