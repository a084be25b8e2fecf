"""Inputs that the first hidden layer reads as a blend of their values and their ranks:

    read[i] = (1 - a[i]) x[i] + a[i] r[i],    logit a[i] = c + v[i],    c, v[i] ~ Normal(0, 1.5).

r is the rank among the training rows, with the mean and the spread of x. It stretches the values
that lie close together, as a logarithm does for a skewed input, so that units need not be steep to
tell them apart. Trainers hold every a at 0, and a skip path reads the values themselves.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.holding import Holding
from pp_stonet.model.sites import tag

_INTERVALS = 8
_SPREAD = 1.5
# Of c and of each v at a chain's start. Then a is 0.02: much more would undo the trainer's fit.
_FIRST = -2.0


class Blend(NamedTuple):
    columns: tuple[int, ...]
    knots: Array  # as from `rank_knots`
    share: Array  # (column,): a

    def __call__(self, X: Array) -> Array:
        """The columns (row, column) as the first layer reads them."""

        def whole(own: Array) -> Array:
            """With 0 for the other columns, since XLA is slow at picking many columns."""
            if len(self.columns) == X.shape[1]:
                return own
            return jnp.zeros((*own.shape[:-1], X.shape[1])).at[..., np.array(self.columns)].set(own)

        values, ranks = whole(self.knots)
        lengths = jnp.diff(values, axis=0)
        slopes = jnp.diff(ranks, axis=0) / jnp.maximum(lengths, 1e-30)
        ramps = zip(values, lengths, slopes, strict=False)
        # At a knot the derivative is the average of both sides', but an end has data on one alone.
        at_an_end = (values[:1] == X) | (values[-1:] == X)
        along = X + jnp.where(at_an_end, X - jax.lax.stop_gradient(X), 0)
        r = ranks[:1] + sum(
            slope[None] * jnp.clip(along - start[None], 0, length[None])
            for start, length, slope in ramps
        )
        return X + whole(self.share)[None] * (r - X)


def rank_knots(X: np.ndarray) -> np.ndarray:
    """(2, knot, column): values, and their r, which is linear between them and constant beyond."""
    levels = np.linspace(0, 1, _INTERVALS + 1)
    values, ranks = np.quantile(X, levels, axis=0, method="inverted_cdf"), []
    for x, own in zip(X.T.astype(float), values.T, strict=True):
        middle = ((x[:, None] < own).mean(axis=0) + (x[:, None] <= own).mean(axis=0)) / 2
        r = np.interp(x, own, middle)
        ranks.append(x.mean() + (middle - r.mean()) * x.std() / r.std())
    return np.array([values, np.transpose(ranks)], np.float32)


def sample_blend(name: str, columns: tuple[int, ...], knots: Array) -> Blend | None:
    """None while a trainer holds it."""
    prior, infer = dist.Normal(0.0, _SPREAD), tag("parameter", _FIRST)
    with (trainer := Holding()):
        c = numpyro.sample(f"{name}_ranks", prior, infer=infer)
        v = numpyro.sample(
            f"{name}_input_ranks", prior.expand([len(columns)]).to_event(), infer=infer
        )
    return None if trainer.any else Blend(columns, knots, jax.nn.sigmoid(c + v))
