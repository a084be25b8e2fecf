"""Ordered classes, by proportional odds: P(y <= k) = sigmoid(cutpoint[k] - predictor)."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax import Array

from pp_stonet.model.cutpoints import Cumulative, SharedLogNormal
from pp_stonet.model.families.base import Family, Response, Setting
from pp_stonet.model.sites import tag

_SPREAD = 2.0  # of the gaps' logarithms, both together and about each other


def _sample_gaps(count: int) -> Array:
    """Cutpoints that make the classes equally likely span 2 log(count + 1)."""
    prior = SharedLogNormal(math.log(2 * math.log1p(count) / count), _SPREAD, _SPREAD, count)
    return jnp.asarray(numpyro.sample("cutpoint_gap", prior, infer=tag("parameter")))


class Ordinal(Family):
    support, link, predictor = "ordered", "logit", "latent({})"
    derived = ("cutpoints",)
    convention = "the probability of class k or lower is sigmoid(cutpoints[k] − latent)"

    def sample(self, setting: Setting) -> Response:
        gaps = setting.classes - 2
        steps = _sample_gaps(gaps) if gaps else jnp.zeros(0)
        ends = jnp.cumulative_sum(steps, include_initial=True)
        # Centred, so that the level is the block's bias alone.
        cutpoints = numpyro.deterministic("cutpoints", ends - ends.mean())
        return lambda run, predictor: Cumulative(predictor, cutpoints, steps)

    def linked(self, predictor: Array, response: Any) -> Array:
        """The log-odds of any class above the lowest."""
        return jax.nn.logsumexp(response.logits[:, 1:], axis=1) - response.logits[:, 0]
