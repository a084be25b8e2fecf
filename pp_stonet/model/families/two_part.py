"""What the zero-inflated and the hurdle families share.

A row comes from another family with probability `psi`, and is otherwise 0. The predictor is that
family's. With no formula for `psi`, the mean's terms move its log-odds too.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import expit, logit

from pp_stonet.model.block import Pass
from pp_stonet.model.families.base import Family, Parameter, Response, Setting, per_target
from pp_stonet.model.hurdle import Hurdle
from pp_stonet.runtime.rows import Values

BY_TERMS = {"zeros_by_terms": "Give psi those terms in a second formula, such as 'psi ~ x'."}
_PSI = Parameter(
    "psi", lambda response: expit(-response.gate_logits), "logit", follows=True, moves_mean=True
)


class TwoPart(Family):
    link = "log"
    rest: Family

    def __init__(self) -> None:
        self.parameters = (_PSI, *map(_of_the_rest, self.rest.parameters))

    def sample(self, setting: Setting) -> Response:
        rest = self.rest.sample(setting)
        log_odds = setting.predicted.get("psi")
        if log_odds is None:
            # This is the uniform distribution.
            constant = per_target(setting, "psi", dist.Kumaraswamy(1.0, 1.0))
            log_odds = logit(constant) + setting.shifts.get("psi", 0.0)
        join = dist.ZeroInflatedLogits if self.support == "count" else Hurdle

        def respond(run: Pass | None, predictor: Array) -> dist.Distribution:
            return join(rest(run, predictor), -jnp.broadcast_to(log_odds, predictor.shape))

        return respond

    def linked(self, predictor: Array, response: Any) -> Array:
        return jnp.column_stack([predictor, -response.gate_logits])

    def predictors(self, target: str, classes: Sequence[Any]) -> list[str]:
        return [self.rest.predictor.format(f"{target} | psi")]

    def averages(self, gate: np.ndarray) -> Values:
        return {"psi": 1 - gate.mean(axis=1, dtype=float)}


def _of_the_rest(parameter: Parameter) -> Parameter:
    own = parameter._replace(value=lambda response: parameter.value(response.base_dist))
    if (residual := parameter.residual) is None:
        return own
    return own._replace(
        residual=lambda response, y: jnp.where(y > 0, residual(response.base_dist, y), jnp.nan)
    )
