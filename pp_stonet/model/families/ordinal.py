"""Ordered classes, by proportional odds: P(y <= k) = sigmoid(cutpoint[k] - predictor)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.block import Pass
from pp_stonet.model.families.base import Family, Response, Setting, per_target


class Ordinal(Family):
    support, link, predictor = "ordered", "logit", "latent({})"
    derived = ("cutpoints",)
    convention = "the probability of class k or lower is sigmoid(cutpoints[k] − latent)"

    def sample(self, setting: Setting) -> Response:
        steps = per_target(setting, "cutpoint_gap", dist.Gamma(2.0, 1.0), None, setting.classes - 2)
        ends = jnp.cumulative_sum(steps, include_initial=True)
        # Centred, so that the level is the block's bias alone.
        cutpoints = numpyro.deterministic("cutpoints", ends - ends.mean())

        def respond(run: Pass, predictor: Array) -> dist.Distribution:
            # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)) does not cancel.
            above = cutpoints[None, :] - predictor[:, None]
            logits = (
                jnp.pad(jax.nn.log_sigmoid(above), ((0, 0), (0, 1)))
                + jnp.pad(jax.nn.log_sigmoid(-above), ((0, 0), (1, 0)))
                + jnp.pad(jnp.log(-jnp.expm1(-steps)), 1)[None, :]
            )
            return dist.Categorical(logits=logits)

        return respond

    def linked(self, predictor: Array, response: Any) -> Array:
        """The log-odds of any class above the lowest."""
        return jax.nn.logsumexp(response.logits[:, 1:], axis=1) - response.logits[:, 0]
