"""SGHMC's step size, friction and rates of forgetting, through the climb, warm-up and sampling."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

# The step is as long as lets the batches' errors supply this share of a direction's heat. A chain
# then forgets in about two passes through the rows, whatever the size of its batches.
_BATCH_HEAT = 0.25
# Where sites need not be standardised, a tight prior's gradient would pass for error, and the
# correction would cool the chain into a funnel. There is then none, and the step is shorter.
_UNCORRECTED_HEAT = 0.1
# Errors that are correlated across layers heat the stiffest directions, which also cool soonest. So
# a draw's last steps have much more friction, as a cyclical step size would (Zhang et al., 2020).
_COOLED_SHARE, _COOLING_FRICTION = 0.3, 0.5
_COOLED_FROM = 0.8  # of warm-up
_LONGEST_STEP = 0.15  # in posterior standard deviations
_LEAST_FRICTION, _MOST_FRICTION = 0.02, 0.1  # for one step
MEMORY = 100  # steps, of the mass in early warm-up
_FORGETTING, _CLIMBING_RATE = (0.1, 0.05), 0.1  # Adam's; the rate is for a standardised weight
# A mass that has stopped following still rises to meet a batch's gradient of ten times its root
# mean square. Else a rare stiff region, as when one of many inputs comes in, heats the chain for
# good. On all rows such a transition is undone instead.
_LEAST_SHARE = 10.0**-2
_CLIMBED_SHARE = 0.6  # of warm-up
# The log prior's weight in the climb's first passes through the rows. The mode under the first
# scales underfits, and many passes without a prior overfit.
_EARLY_PRIOR, _FREE_PASSES = 0.01, 25


class Plan(NamedTuple):
    """What one step does."""

    climbing: Array
    size: Array  # Adam's rate, or the step in posterior standard deviations
    friction: Array
    forgetting: Array  # of the mean squares
    batches: Any  # the variance of a batch's gradient, over the curvature
    corrected: Any  # the share of a mean square, beyond the prior's, that is taken for error
    least: Array  # the share of a squared gradient that the mean square must hold


class Schedule(NamedTuple):
    steps: int  # the steps of a transition
    batches: Any  # that make up the table, or 0 if a step reads all rows
    climbs: bool
    num_warmup: Array

    @property
    def climbed(self) -> Any:
        """The transitions that the climb takes."""
        return jnp.ceil(_CLIMBED_SHARE * self.num_warmup) if self.climbs else 0

    def prior_weight(self, i: Array) -> Array:
        early = (i < self.climbed) & (i * self.steps < _FREE_PASSES * self.batches)
        return jnp.where(early, _EARLY_PRIOR, 1)

    def plans(self, i: Array, dtype: Any) -> Plan:
        """For each step of transition `i`."""
        count, climbed = self.steps, self.climbed
        climbing, ones = i < climbed, jnp.ones(count, dtype)
        done = (i - ~climbing * climbed) * count + jnp.cumsum(ones)
        # The same motion without momentum would take steps of this size, in posterior variances.
        heat = _BATCH_HEAT if self.climbs else _UNCORRECTED_HEAT
        overdamped = 2 * heat * (1 + self.batches) / jnp.maximum(self.batches, 1e-6) ** 2
        friction = jnp.clip(_LONGEST_STEP**2 / overdamped, _LEAST_FRICTION, _MOST_FRICTION)
        size = jnp.minimum(jnp.sqrt(overdamped * friction / (1 - friction / 2)), _LONGEST_STEP)
        cooled = (np.arange(count) >= (1 - _COOLED_SHARE) * count) & (self.batches > 0)
        friction = jnp.where(
            cooled & (i >= _COOLED_FROM * self.num_warmup), _COOLING_FRICTION, friction
        )
        rate = _CLIMBING_RATE * jnp.minimum(2 - 2 * done / jnp.maximum(climbed * count, 1), 1)
        forgetting = jnp.maximum(jnp.where(climbing, _FORGETTING[1], 1 / MEMORY), 1 / done)
        # A mass that follows the position draws a chain into funnels, so it follows ever less. Only
        # a wide network, whose basis turns as it drifts, goes on adapting after warm-up.
        slowly = 4 / (self.num_warmup * count) * (self.batches > 0)
        if not self.climbs:
            forgetting, slowly = jnp.minimum(forgetting, 3 / done), 0 * slowly
        return Plan(
            climbing & (ones > 0),
            jnp.where(climbing, rate, size) * jnp.minimum(done / MEMORY, 1),
            jnp.where(climbing, _FORGETTING[0], friction) * ones,
            jnp.where(i < self.num_warmup, forgetting, slowly),
            self.batches * ones,
            self.climbs * self.batches / (1 + self.batches) * ones,
            (not self.climbs) * (self.batches > 0) * _LEAST_SHARE * ones,
        )
