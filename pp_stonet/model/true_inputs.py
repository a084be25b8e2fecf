"""Inputs whose true values are row latents, as their cells are missing or measured with error.

Each such input has a score s, and its encoded columns are piecewise linear in that. Given the
row's other inputs k, the scores are jointly normal, as a sequence of regressions:

    r = (s - k B) W,    r[j] ~ Normal(k b[:, j] + sum over i < j of r[i] c[i, j], sigma[j]).

B and W are a pilot estimate that whitens the scores, so the priors b, c ~ Normal(0, 1) weigh about
as much as one row. The variance's prior is exponential (Chung et al., 2013): one that is flat in
its logarithm favours a low reliability, and so inflates slopes.

A cell's score is `centre + spread z`. For a measured cell those are the measurement and its error,
and z has a standard normal density beside the scores'. For a missing cell they only place z near 0,
and an exact cell has a spread of 0.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from pp_stonet.model.program import NUMBERS
from pp_stonet.model.sites import tag
from pp_stonet.runtime.rows import ABSENT, CENTRE, DRAWN, KNOWN, PARTS, SHIFT, SPREAD, Values
from pp_stonet.saved import saved

SITE, ROLE = "cells", "cell"
_MEAN_VARIANCE = 4.0
_LEAST_VARIANCE = 0.01  # of a whitened score, or one that others determine would have no posterior


@saved
class Fill(NamedTuple):
    """The columns of one entry of the rows that follow from one score each."""

    entry: str
    columns: tuple[int, ...]
    inputs: tuple[int, ...]


@saved
class Product(NamedTuple):
    """A regressor that is a product of columns of the rows' parts."""

    entry: str
    column: int
    parts: tuple[int, ...]


@saved
class Numbers(NamedTuple):
    """The model's `NUMBERS`."""

    means: Any  # B
    whitening: Any  # W
    cuts: Any  # (input, cut): the scores between the segments
    lines: tuple[Any, ...]  # for each fill: the intercepts and the slopes (2, column, segment)
    sizes: tuple[Any, ...]  # for each product: its centre and scale, and its parts' (1 + part, 2)


class Cells(dist.Distribution):
    """z, where `residual + (spread z) root` is standard normal, and so is z but for missing cells.

    `log_prob` includes the density of the cells that were seen. A draw is of z given those.
    """

    pytree_data_fields = ("residual", "root", "spread", "absent", "log_scale")
    support = constraints.real_vector

    def __init__(
        self, residual: Array, root: Array, spread: Array, absent: Array, log_scale: Array
    ) -> None:
        self.residual, self.root, self.spread = residual, root, spread
        self.absent, self.log_scale = absent, log_scale
        super().__init__(batch_shape=spread.shape[:1], event_shape=spread.shape[1:])

    def log_prob(self, value: Any) -> Array:
        errors = self.residual + (self.spread * value) @ self.root
        return -(errors**2 + (1 - self.absent) * value**2).sum(axis=-1) / 2 - self.log_scale

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.from_standard(jax.random.normal(key, self.shape(sample_shape)))

    def from_standard(self, z: Array) -> Array:
        factor, offset = self._conditional
        moved = jnp.moveaxis(z + jnp.broadcast_to(offset.T, z.shape), -1, 0)
        return jnp.einsum("kir,k...r->...ri", factor, moved)

    @cached_property
    def _conditional(self) -> tuple[Array, Array]:
        spread, eye = self.spread.T, np.eye(self.spread.shape[1], dtype=np.float32)[..., None]
        precision = spread[:, None] * (self.root @ self.root.T)[..., None] * spread[None]
        factor = _inverse_root(precision + eye * (1 - self.absent.T)[None])
        pull = -spread * (self.root @ self.residual.T)
        return factor, (factor * pull[None]).sum(axis=1)


def _inverse_root(precision: Array) -> Array:
    """Vectors (k, entry, row) whose outer products sum to each row's inverse, by elimination.

    LAPACK takes far longer over so many small matrices.
    """

    def step(state: tuple[Array, Array], k: Array) -> Any:
        left, basis = state
        ratios = (left[k] / left[k, k][None])[:, None]
        vector = basis[k] * jax.lax.rsqrt(left[k, k])[None]
        return (left - ratios * left[k][None], basis - ratios * basis[k][None]), vector

    eye = jnp.broadcast_to(jnp.eye(len(precision))[..., None], precision.shape)
    return jax.lax.scan(step, (precision, eye), jnp.arange(len(precision)))[1]


def with_true_inputs(
    given: Mapping[str, Any], fills: Sequence[Fill], products: Sequence[Product]
) -> Values:
    """Sample the cells. Returns the rows' entries, with the cells' true values."""
    own, known = given[NUMBERS], jnp.asarray(given[KNOWN])
    count = len(own.whitening)

    def parameter(name: str, *shape: int) -> Array:
        prior = dist.Normal(0.0, 1.0).expand(shape).to_event()
        return numpyro.sample(f"{SITE}_{name}", prior, infer=tag("effect", 0.0))

    unit = jnp.eye(count)
    if count > 1:
        unit = unit.at[np.triu_indices(count, 1)].set(-parameter("c", count * (count - 1) // 2))
    prior = dist.Exponential(1 / _MEAN_VARIANCE).expand((count,)).to_event()
    variance = numpyro.sample(f"{SITE}_variance", prior, infer=tag("effect", 1.0))
    sigma = jnp.sqrt(_LEAST_VARIANCE + variance)[None]
    root = own.whitening @ unit / sigma
    residual = (given[CENTRE] - known @ own.means) @ root
    residual -= known @ parameter("b", known.shape[1], count) / sigma
    fn = Cells(residual, root, given[SPREAD], given[ABSENT], jnp.log(sigma).sum())
    with numpyro.plate("row", len(known)):
        z = numpyro.sample(SITE, fn, infer=tag(ROLE, 0.0))

    scores = given[CENTRE] + given[SPREAD] * z + given[SHIFT]
    segment = (scores[:, :, None] >= own.cuts[None]).sum(axis=2)
    found = dict(given)
    for (entry, *places), lines in zip(fills, own.lines, strict=True):
        (columns, inputs), old = np.array(places), jnp.asarray(found[entry])
        at = np.arange(len(columns))[None], segment[:, inputs]
        values = jnp.asarray(lines[0])[at] + jnp.asarray(lines[1])[at] * scores[:, inputs]
        values = jnp.where(given[DRAWN][:, inputs] > 0, values, old[:, columns])
        found[entry] = _with_columns(old, columns, values)
    for (entry, column, parts), sizes in zip(products, own.sizes, strict=True):
        factors = sizes[None, 1:, 0] + sizes[None, 1:, 1] * found[PARTS][:, np.array(parts)]
        values = (factors.prod(axis=1, keepdims=True) - sizes[0, 0]) / sizes[0, 1]
        found[entry] = _with_columns(jnp.asarray(found[entry]), np.array([column]), values)
    return found


def _with_columns(old: Array, columns: np.ndarray, new: Array) -> Array:
    """By a gather, which a CPU runs much faster than a scatter."""
    order = np.arange(old.shape[1])
    order[columns] = old.shape[1] + np.arange(len(columns))
    return jnp.hstack([old, new.astype(old.dtype)])[:, order]
