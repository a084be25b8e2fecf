"""Counts of variance `mean + dispersion mean^2`; the predictor is the log of their mean."""

import numpyro
import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, per_target, rate, use

# Below this the density is lost to rounding errors.
_LEAST_DISPERSION = 1e-3


class NegativeBinomial(Family):
    support, link, predictor = "count", "log", "log(E[{}])"
    advice = dict.fromkeys(("zeros", "shape"), use("zero_inflated_negbinomial"))
    advice |= {"underdispersed": use("ordinal", "gaussian")}

    def sample(self, setting: Setting) -> Response:
        excess = per_target(setting, "noise_excess", dist.HalfNormal(1.0))
        dispersion = numpyro.deterministic("dispersion", excess**2 + _LEAST_DISPERSION)
        return lambda run, predictor: dist.NegativeBinomial2(rate(predictor), 1 / dispersion)
