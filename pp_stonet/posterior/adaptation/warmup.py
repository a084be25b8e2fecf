"""How far warm-up has come, and the rates at which exact chains adapt, which are 0 after it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

# Running means are learnt in this share of warm-up. In the rest, the step size settles to them.
_AVERAGING_SHARE = 0.7
_FORGETTING = 4  # the power of its place to which a value's weight in a mean is proportional


class Warmup(NamedTuple):
    """How far a chain has come."""

    i: Array  # the transitions so far
    num_warmup: Array

    @property
    def share_done(self) -> Array:
        return self.i / self.num_warmup

    def advanced(self) -> "Warmup":
        return self._replace(i=self.i + 1)

    def averaging_rate(self, *, initial_count: int) -> Array:
        """The newest value's weight in a running mean whose start counts as so many values.

        It is polynomial-decay averaging (Shamir and Zhang, 2013). The first squared gradients can
        be a million times the later ones, and a mass that remembered them would freeze the chain.
        """
        rate = (1 + _FORGETTING) / (self.i + 1 + (1 + _FORGETTING) * initial_count + _FORGETTING)
        return (self.share_done < _AVERAGING_SHARE) * rate

    def tuned_step_size(
        self, step_size: Array, accept_prob: Array, *, target_accept_prob: float, gain: int
    ) -> Array:
        """One step of Robbins and Monro's (1951) stochastic approximation:

        log step_size += gain (accept_prob - target_accept_prob) / sqrt(i + 1).
        """
        rate = (self.share_done < 1) * gain / jnp.sqrt(self.i + 1)
        return step_size * jnp.exp(rate * (accept_prob - target_accept_prob))


def running_mean(mean: Array, value: Array, rate: Array) -> Array:
    return mean + rate * (value - mean)
