"""Any number of classes, with one logit for each."""

from collections.abc import Sequence
from typing import Any

import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.families.base import Family, Response, Setting


class Categorical(Family):
    support, link = "classes", "logit"
    convention = "the probabilities are the softmax of the logits"

    def sample(self, setting: Setting) -> Response:
        return lambda run, predictor: dist.Categorical(logits=predictor)

    def predictors(self, target: str, classes: Sequence[Any]) -> list[str]:
        return [f"logit[{target} = {label!r}]" for label in classes]

    def linked(self, predictor: Array, response: Any) -> Array:
        return predictor - predictor[:, :1]

    def linear_outputs(self, outputs: int) -> range:
        return range(1, outputs)  # against the first class

    def check(self, target: str, classes: Sequence[Any], offset: bool) -> None:
        if offset:
            raise ValueError("One offset cannot shift several classes' logits. Leave it out.")
