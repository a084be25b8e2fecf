"""The step sizes, friction and rates of forgetting of a mini-batch chain, from start to end.

A chain that starts from random weights spends the first part of its warm-up in training, by SOAP.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from pp_stonet.posterior.adaptation.warmup import Warmup
from pp_stonet.train import soap

# The step is as long as lets the batches' errors supply this share of the noise that a direction
# needs. A chain then forgets in about two passes through the rows, whatever the batches' size.
_BATCH_NOISE_SHARE = 0.25
# Where sites need not be standardised, a tight prior's gradient would pass for error, and the
# correction would draw the chain into a funnel. There is then none, and the step is shorter.
_UNCORRECTED_NOISE_SHARE = 0.1
_LONGEST_STEP = 0.15  # in posterior standard deviations
_LEAST_FRICTION = 0.02
_MOST_FRICTION = 0.1

# Errors that are correlated across layers inflate the variance of the stiffest directions, which
# also relax soonest. So a draw's last steps have much more friction, which acts as a cyclical step
# size would (Zhang et al., 2020).
_DAMPED_SHARE = 0.3  # of a draw's steps
_DAMPED_FRICTION = 0.5
_DAMPED_FROM = 0.8  # of warm-up

_MEMORY = 100  # steps, of the mass in early warm-up; the step size rises from 0 over as many
# A mass that has stopped adapting still rises to meet a batch's gradient of ten times its root mean
# square. Else a rare stiff region, as when one of many inputs comes in, inflates the chain's
# variance for good. On all rows such a transition is rolled back instead.
_LEAST_SHARE = 10.0**-2

_TRAINING_SHARE = 0.6  # of warm-up
_LEARNING_RATE = 0.1  # for a standardised weight; it falls to 0 in the second half of training
# The log prior's weight in training's first passes through the rows. The mode under the first
# scales underfits, and many passes without a prior overfit.
_EARLY_PRIOR_WEIGHT = 0.01
_EARLY_PASSES = 25


class Rates(NamedTuple):
    """(step,): for each step of one transition."""

    learning_rate: Array  # SOAP's
    step_size: Array  # SGHMC's, in posterior standard deviations
    friction: Array
    forgetting: Array  # of the gradient's mean square


class Schedule(NamedTuple):
    """For the transition that `warmup` has reached."""

    warmup: Warmup
    num_steps: int  # of a transition
    num_batches: Any  # that make up the table, or 0 if a step reads all rows
    trains: bool  # whether warm-up begins with training

    @property
    def num_training(self) -> Any:
        """The transitions that training takes."""
        return jnp.ceil(_TRAINING_SHARE * self.warmup.num_warmup) if self.trains else 0

    @property
    def is_training(self) -> Array:
        return self.warmup.i < self.num_training

    @property
    def least_share(self) -> Any:
        """The share of a squared gradient that the mean square must hold."""
        return 0.0 if self.trains else (self.num_batches > 0) * _LEAST_SHARE

    def prior_weight(self) -> Array:
        is_early = self.warmup.i * self.num_steps < _EARLY_PASSES * self.num_batches
        return jnp.where(self.is_training & is_early, _EARLY_PRIOR_WEIGHT, 1)

    def rates(self, dtype: DTypeLike) -> Rates:
        ones = jnp.ones(self.num_steps, dtype)
        # Training and sampling each count their steps from 1.
        transition = self.warmup.i - ~self.is_training * self.num_training
        step_number = transition * self.num_steps + jnp.cumsum(ones)
        ramp = jnp.minimum(step_number / _MEMORY, 1)

        num_training_steps = jnp.maximum(self.num_training * self.num_steps, 1)
        learning_rate = _LEARNING_RATE * jnp.minimum(2 - 2 * step_number / num_training_steps, 1)
        step_size, friction = self._step_size_and_friction()
        return Rates(
            learning_rate=learning_rate * ramp,
            step_size=step_size * ramp,
            friction=jnp.where(self._is_damped(), _DAMPED_FRICTION, friction) * ones,
            forgetting=self._forgetting(step_number),
        )

    def basis_decay(self, rates: Rates) -> Array:
        """What one transition keeps of the products from which the basis is computed."""
        return (1 - jnp.minimum(rates.forgetting[-1], 0.5 / _MEMORY)) ** self.num_steps

    def _step_size_and_friction(self) -> tuple[Array, Array]:
        noise_share = _BATCH_NOISE_SHARE if self.trains else _UNCORRECTED_NOISE_SHARE
        # The same motion without momentum would take steps of this size, in posterior variances.
        batches = self.num_batches
        overdamped = 2 * noise_share * (1 + batches) / jnp.maximum(batches, 1e-6) ** 2
        friction = jnp.clip(_LONGEST_STEP**2 / overdamped, _LEAST_FRICTION, _MOST_FRICTION)
        step_size = jnp.sqrt(overdamped * friction / (1 - friction / 2))
        return jnp.minimum(step_size, _LONGEST_STEP), friction

    def _is_damped(self) -> Array:
        is_last = np.arange(self.num_steps) >= (1 - _DAMPED_SHARE) * self.num_steps
        has_begun = self.warmup.i >= _DAMPED_FROM * self.warmup.num_warmup
        return is_last & (self.num_batches > 0) & has_begun

    def _forgetting(self, step_number: Array) -> Array:
        """A mass that follows the position draws a chain into funnels, so it follows ever less.

        Only a trained network, whose basis turns as it drifts, goes on adapting after warm-up.
        """
        steady = jnp.where(self.is_training, soap.SQUARE_FORGETTING, 1 / _MEMORY)
        in_warmup = jnp.maximum(steady, 1 / step_number)
        if self.trains:
            afterwards = 4 / (self.warmup.num_warmup * self.num_steps) * (self.num_batches > 0)
        else:
            in_warmup = jnp.minimum(in_warmup, 3 / step_number)
            afterwards = 0.0
        return jnp.where(self.warmup.i < self.warmup.num_warmup, in_warmup, afterwards)
