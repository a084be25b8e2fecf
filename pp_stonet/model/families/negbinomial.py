"""Counts of variance `mean + dispersion mean^2`; the predictor is the log of their mean."""

import numpyro
import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, each, rate

# Below this the density drowns in rounding errors.
_LEAST_DISPERSION = 1e-3


def _build(setting: Setting) -> Response:
    excess = each(setting, "noise_excess", dist.HalfNormal(1.0))
    dispersion = numpyro.deterministic("dispersion", excess**2 + _LEAST_DISPERSION)
    return lambda run, predictor: dist.NegativeBinomial2(rate(predictor), 1 / dispersion)


FAMILY = Family("negbinomial", "count", _build)
