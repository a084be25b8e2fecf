"""Successes among trials, whose chance is beta with the precision `kappa`.

The predictor is the log-odds of its mean. Two trials of a row have the correlation 1 / (1 + kappa).
"""

import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import expit

from pp_stonet.model import counts
from pp_stonet.model.block import Pass
from pp_stonet.model.families import beta
from pp_stonet.model.families.base import Family, Response, Setting, precision

_LARGEST_LOGIT = 30.0
# The trials bound the noise from below, so it needs no floor.
_KAPPA = beta.KAPPA._replace(power=0.0, residual=None)


class BetaBinomial(Family):
    support, link, predictor = "successes", "logit", "logit(P({}))"
    parameters = (_KAPPA,)

    def sample(self, setting: Setting) -> Response:
        kappa = precision(setting, _KAPPA)

        def respond(run: Pass | None, predictor: Array) -> dist.Distribution:
            logit = predictor.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
            return counts.BetaBinomial(kappa * expit(logit), kappa * expit(-logit), setting.trials)

        return respond
