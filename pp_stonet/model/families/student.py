"""Student's t noise, with more than 2 degrees of freedom so that it has a variance."""

import numpyro
import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, noise_size, per_target, use


class Student(Family):
    parameters, continuous = ("sigma",), True
    advice = {"shape": use("adaptive")}

    def sample(self, setting: Setting) -> Response:
        size = noise_size(setting)
        # The trainer's tails are heavy, so that outliers do not steer the sparse estimates.
        df = numpyro.deterministic(
            "df", 2 + per_target(setting, "noise_df", dist.Gamma(1.0, 0.1), 2.0)
        )
        return lambda run, predictor: dist.StudentT(df, predictor, size(run))
