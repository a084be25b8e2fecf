"""Normal noise of one size, the output layer of equation (2)."""

import numpyro.distributions as dist

from pp_stonet.model.families.base import SIGMA, Family, Response, Setting, noise_size, use


class Gaussian(Family):
    parameters, continuous, takes_errors = (SIGMA,), True, True
    advice = {"shape": use("adaptive", "student")}

    def sample(self, setting: Setting) -> Response:
        size = noise_size(setting)
        return lambda run, predictor: dist.Normal(predictor, size(run))
