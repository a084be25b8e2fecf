"""Under censoring, the default priors of the mean's effects widen and narrow with the noise.

A censored row tells of the effects over the noise's scale, as in a probit model. Priors that ignore
that scale favour a large one, by a factor for each coefficient and each spread between groups: with
5 of them and 30 events, the noise and the effects come out a fifth too large. So their scales are
multiplied by

    (noise / its rough estimate) ^ (c + c / p),

where c is the share of rows that are censored on one side, and p counts those priors. With c = 1,
the first part makes a Weibull's priors those of the log hazard ratios. The second adds up to one
more power of the noise, by which its posterior mean would exceed its maximum likelihood estimate.
A net needs no such factor, as it has scales of its own to learn.

In units of noise ^ c, the predictor stays at one distance from the limits as the noise moves. The
site `FRAME` tells HMC so.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from pp_stonet.runtime.rows import FRAME
from pp_stonet.saved import saved

# Noise this far below its estimate is small beside what a net or the groups explain. Few censored
# rows then lie near their limits, and the priors stop narrowing.
_LEAST = 0.25


@saved
class Widening(NamedTuple):
    """All but the first travel as data."""

    entry: str | None  # of the design of the noise's own coefficients, if it has a formula
    share: Any = 0.0  # c
    priors: Any = 1  # p
    usual: Any = 1.0  # the estimate of the noise, on the scale of the mean's link
    limit: Any = 0.0  # the average one, on the scale of the mean's standardised terms
    average_row: Any = 0.0  # of that design
    level: Any = 0.0  # what the rest of that formula adds at the average row

    def factor(self, noise: Array) -> Array:
        """It multiplies the priors' scales."""
        unit = (noise / self.usual) ** self.share
        numpyro.deterministic(FRAME, jnp.stack([self.limit, _not_too_small(unit)]))
        return _not_too_small(unit ** (1 + 1 / self.priors))


def _not_too_small(ratio: Array) -> Array:
    """A smooth maximum. It must leave ratios near 1 alone, as every prior repeats its error."""
    return jnp.exp(jnp.logaddexp(4 * jnp.log(ratio), 4 * np.log(_LEAST)) / 4)
