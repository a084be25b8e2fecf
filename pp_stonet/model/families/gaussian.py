"""Normal noise of one size, the output layer of equation (2)."""

import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, noise_size


def _build(setting: Setting) -> Response:
    size = noise_size(setting)
    return lambda run, predictor: dist.Normal(predictor, size(run))


FAMILY = Family("gaussian", "real", _build)
