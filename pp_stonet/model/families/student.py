"""Student's t noise, with more than 2 degrees of freedom so that it has a variance."""

import numpyro
import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting, each, noise_size


def _build(setting: Setting) -> Response:
    size = noise_size(setting)
    # The trainer's tails are heavy, so that outliers do not steer the sparse estimates.
    df = numpyro.deterministic("df", 2 + each(setting, "noise_df", dist.Gamma(1.0, 0.1), 2.0))
    return lambda run, predictor: dist.StudentT(df, predictor, size(run))


FAMILY = Family("student", "real", _build)
