"""An ordinal response, and the prior of the gaps between its cutpoints."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid
from numpyro.distributions import CategoricalLogits, Distribution, constraints


class Cumulative(CategoricalLogits):
    """P(y <= k) = sigmoid(cutpoints[k] - predictor). `gaps` are the cutpoints' differences.

    A row's density reads only its own class, so its cost does not grow with their number.
    """

    pytree_data_fields = ("predictor", "cutpoints", "gaps")

    def __init__(self, predictor: Array, cutpoints: Array, gaps: Array) -> None:
        self.predictor, self.cutpoints, self.gaps = predictor, cutpoints, gaps
        super().__init__(self._at(jnp.arange(len(cutpoints) + 1)[None], predictor[:, None]))

    def log_prob(self, value: Array) -> Array:
        return self._at(jnp.asarray(value, int), self.predictor)

    def _at(self, code: Array, predictor: Array) -> Array:
        """sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)) does not cancel."""
        ends = jnp.pad(self.cutpoints, 1)
        below = jnp.where(code < len(self.cutpoints), log_sigmoid(ends[code + 1] - predictor), 0.0)
        above = jnp.where(code > 0, log_sigmoid(predictor - ends[code]), 0.0)
        return below + above + jnp.pad(jnp.log(-jnp.expm1(-self.gaps)), 1)[code]


class SharedLogNormal(Distribution):
    """Positive numbers whose logarithms are loc + shared z + own z[k], for standard normal z.

    Independent gaps would each vote on the latent scale, so that with many classes the prior would
    set it, and the size of every coefficient with it. Here they have one vote in all.
    """

    arg_constraints = {
        "loc": constraints.real,
        "shared": constraints.positive,
        "own": constraints.positive,
    }
    support = constraints.independent(constraints.positive, 1)

    def __init__(self, loc: float, shared: float, own: float, count: int) -> None:
        self.loc, self.shared, self.own = map(jnp.asarray, (loc, shared, own))
        super().__init__(event_shape=(count,))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        z = jax.random.normal(key, (*sample_shape, 1 + self.event_shape[0]))
        return jnp.exp(self.loc + self.shared * z[..., :1] + self.own * z[..., 1:])

    def log_prob(self, value: Array) -> Array:
        (count,), logs = self.event_shape, jnp.log(value)
        z, ratio = (logs - self.loc) / self.own, (self.shared / self.own) ** 2
        squares = (z**2).sum(-1) - z.sum(-1) ** 2 * ratio / (1 + count * ratio)
        log_determinant = count * jnp.log(2 * np.pi * self.own**2) + jnp.log1p(count * ratio)
        return -(squares + log_determinant) / 2 - logs.sum(-1)
