"""What the zero-inflated and the hurdle families share.

A row comes from another family with probability `psi`, and is otherwise 0. The predictor is that
family's. A network has a second output, which adds to the log-odds of `psi`, as do any `psi_terms`.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logit

from pp_stonet.model.block import Pass
from pp_stonet.model.families.base import Family, Response, Setting, per_target
from pp_stonet.model.hurdle import Hurdle

BY_TERMS = {"zeros_by_terms": "Move those terms into a net(...), whose second output moves psi."}


class TwoPart(Family):
    link, gated = "log", True
    rest: Family

    def sample(self, setting: Setting) -> Response:
        single = setting._replace(layout=None)
        rest = self.rest.sample(single)
        level: Any = 0.0
        if setting.own_psi:
            # This is the uniform distribution.
            level = logit(per_target(single, "psi", dist.Kumaraswamy(1.0, 1.0)))
        join = dist.ZeroInflatedLogits if self.support == "count" else Hurdle

        def respond(run: Pass | None, predictor: Array) -> dist.Distribution:
            own, change = predictor.T if predictor.ndim == 2 else (predictor, 0 * predictor)
            return join(rest(run, own), -level - change)

        return respond

    def linked(self, predictor: Array, response: Any) -> Array:
        own = predictor[:, 0] if predictor.ndim == 2 else predictor
        return jnp.column_stack([own, -response.gate_logits])

    def predictors(self, target: str, classes: Sequence[Any]) -> list[str]:
        return [self.rest.predictor.format(f"{target} | psi"), "logit(psi)"]
