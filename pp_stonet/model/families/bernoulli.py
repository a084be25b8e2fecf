"""Two classes; the predictor is the log-odds of the second."""

from collections.abc import Sequence
from typing import Any

import numpyro.distributions as dist

from pp_stonet.model.families.base import Family, Response, Setting


class Bernoulli(Family):
    support, link = "classes", "logit"

    def sample(self, setting: Setting) -> Response:
        return lambda run, predictor: dist.Bernoulli(logits=predictor)

    def predictors(self, target: str, classes: Sequence[Any]) -> list[str]:
        return [f"logit(P({target} = {classes[1]!r}))"]

    def check(self, target: str, classes: Sequence[Any], offset: bool) -> None:
        if len(classes) != 2:
            raise ValueError(
                f"family='bernoulli' needs two classes, and {target!r} has {len(classes)}. "
                "Use family='categorical'."
            )
