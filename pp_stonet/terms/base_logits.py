"""A trained classifier's logits, which a small StoNet f corrects: the post-StoNet's term.

    logits / T + f(X) [class = choice] + bias[class]

`choice` is the class that the network ranks first. With every weight at zero and T = 1 this is the
trained network, and the priors shrink to that.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.sites import Factor, Information, tag
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.runtime.rows import Rows
from pp_stonet.terms.base import Term
from pp_stonet.terms.context import Context
from pp_stonet.terms.labels import Sample, Variable
from pp_stonet.terms.net import Net

# A class this far behind, after tempering, is ruled out; masks such as -1e9 must not set a scale.
MOST_GAP = 50.0
# Degrees of freedom and scale of the log temperature's Student prior. A few rows move it little
# from the network's own confidence, and the tails let many rows undo logits of any scale.
TEMPERATURE_PRIOR = 4.0, 0.4
# The scale of the half-Cauchy prior on the spread of the class biases. Training holds it there.
_BIAS_SPREAD = 0.5
_MOST_LOG_STRETCH = 4.0  # against overflow in rows far from the training rows


@dataclass(frozen=True, kw_only=True)
class BaseLogits(Term):
    linear = False

    net: Net
    first_log_temperature: float  # where trainers start
    biased: tuple[bool, ...]  # which classes have a bias; empty if none has
    # Whether the choice's lead over the second class is multiplied by exp(f) instead, so that f
    # cannot change the label (Rahimi et al., 2020).
    keep_order: bool
    classes: tuple[str, ...] = field(compare=False)

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        return []  # `ps.post_stonet` makes it

    @property
    def blocks(self) -> tuple[str, ...]:
        return self.net.blocks

    @property
    def numbers(self) -> Any:
        return self.net.numbers

    def sample(self, slot: Slot) -> AtRows:
        correction = self.net.sample(slot._replace(shape=()))
        temperature = _temperature(self.first_log_temperature)
        bias: Any = _class_bias(jnp.array(self.biased)) if self.biased else 0.0

        def at_rows(rows: Rows) -> Array:
            tempered, change = rows["logits"] / temperature, correction(rows)
            chosen = jnp.arange(slot.shape[0])[None, :] == jnp.asarray(rows["choice"])[:, None]
            if self.keep_order:
                lead = -jnp.where(chosen, -MOST_GAP, tempered).max(axis=1)
                change = lead * jnp.expm1(jnp.minimum(change, _MOST_LOG_STRETCH))
            return tempered + chosen * change[:, None] + bias

        return at_rows

    def variables(self, sample: Sample) -> dict[str, Variable]:
        if not self.biased:
            return {}
        return {"class_bias": Variable(sample.values["class_bias"], {"class": self.classes})}

    def describe(self) -> str:
        return f"the base's logits over a temperature, corrected by {self.net.describe()}"


def _class_bias(biased: Array) -> Array:
    """As in bias-corrected temperature scaling (Alexandari et al., 2020), with a learnt spread."""
    infer = tag("spread", _BIAS_SPREAD, most=Information(2.0 * len(biased)))
    spread = numpyro.sample("class_bias_spread", dist.HalfCauchy(_BIAS_SPREAD), infer=infer)
    infer = tag("effect", factors=[Factor("class_bias_spread")])
    z = numpyro.sample("class_bias_z", dist.Normal().expand(biased.shape).to_event(), infer=infer)
    return numpyro.deterministic("class_bias", spread * biased * (z - z.mean(where=biased)))


def _temperature(first: float) -> Array:
    """T, with a prior centred on 1. Trainers start sites at 0, so this one counts from `first`."""
    freedom, scale = TEMPERATURE_PRIOR
    change = numpyro.sample(
        "log_temperature_change", dist.StudentT(freedom, -first, scale), infer=tag("parameter")
    )
    return jnp.exp(first + change)
