"""Poisson counts; the predictor is the log of their mean."""

import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, rate


def _build(setting: Setting) -> Response:
    return lambda run, predictor: dist.Poisson(rate(predictor))


FAMILY = Family("poisson", "count", _build)
