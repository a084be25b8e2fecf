"""Two classes; the predictor is the log-odds of the second."""

import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting


def _build(setting: Setting) -> Response:
    return lambda run, predictor: dist.Bernoulli(logits=predictor)


FAMILY = Family("bernoulli", "classes", _build)
