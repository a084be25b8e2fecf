"""Student's t noise, with more than 2 degrees of freedom so that it has a variance."""

import math

import numpyro
import numpyro.distributions as dist

from pp_stonet.model import continuous
from pp_stonet.model.families.base import (
    SIGMA,
    Family,
    Parameter,
    Response,
    Setting,
    noise_size,
    per_target,
    rate,
    use,
)

# Its usual value is the mean of the prior that it has with no formula.
_DF = Parameter("df", lambda response: response.df, usual=lambda spread: math.log(10), least=2)


class Student(Family):
    parameters, continuous, takes_errors = (SIGMA, _DF), True, True
    advice = {"shape": use("adaptive")}

    def sample(self, setting: Setting) -> Response:
        size = noise_size(setting)
        if "df" in setting.predicted:
            df = 2 + rate(setting.predicted["df"])
        else:
            # The trainer's tails are heavy, so that outliers do not steer the sparse estimates.
            excess = per_target(setting, "noise_df", dist.Gamma(1.0, 0.1), 2.0)
            df = numpyro.deterministic("df", 2 + excess)
        return lambda run, predictor: continuous.StudentT(df, predictor, size(run))
