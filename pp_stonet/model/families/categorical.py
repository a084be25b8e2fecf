"""Any number of classes, with one logit for each."""

import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting


def _build(setting: Setting) -> Response:
    return lambda run, predictor: dist.Categorical(logits=predictor)


FAMILY = Family("categorical", "classes", _build)
