"""A share from 0 to 1, with exact ends. One predictor moves all three parts:

    P(y = 0) = sigmoid(cutpoints[0] - predictor),    P(y = 1) = sigmoid(predictor - cutpoints[1]),

and otherwise y is beta, with the predictor as the log-odds of its mean, and the precision `kappa`.
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.nn import softplus

from pp_stonet.model import ordered_beta
from pp_stonet.model.block import Pass
from pp_stonet.model.families import beta
from pp_stonet.model.families.base import Family, Response, Setting, use
from pp_stonet.model.sites import tag

_BETA = beta.Beta()
_KAPPA = beta.KAPPA._replace(
    value=lambda response: beta.KAPPA.value(response.base_dist),
    residual=lambda response, y: jnp.where(
        (y > 0) & (y < 1), beta.residual(response.base_dist, y), jnp.nan
    ),
)


class OrderedBeta(Family):
    support, link, predictor = "share", "logit", "logit(E[{0} | 0 < {0} < 1])"
    parameters, derived = (_KAPPA,), ("cutpoints",)
    convention = "P(0) is sigmoid(cutpoints[0] − logit), and P(1) is sigmoid(logit − cutpoints[1])"
    advice = {"shape": f"Give kappa a formula. If the values are amounts: {use('hurdle_gamma')}"}

    def sample(self, setting: Setting) -> Response:
        rest = _BETA.sample(setting)
        # The log-odds of a 0 and of a 1 against the values between, at the usual predictor. These
        # keep the cutpoints in order, and stay independent if no row reaches one of the ends.
        prior = dist.Normal(-2.0, 3.0).expand((2,)).to_event()
        zero, one = jnp.asarray(numpyro.sample("ends", prior, infer=tag("parameter")))
        lower, gap = setting.level + zero - softplus(one), softplus(-zero) + softplus(-one)
        numpyro.deterministic("cutpoints", jnp.stack([lower, lower + gap]))

        def respond(run: Pass | None, predictor: Array) -> dist.Distribution:
            return ordered_beta.OrderedBeta(rest(run, predictor), lower - predictor, gap)

        return respond
