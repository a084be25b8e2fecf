"""The joint normal distribution of some inputs' scores, in a row or in a group.

Given the other inputs k, the scores s follow a sequence of regressions:

    r = (s - k B) W,    r[j] ~ Normal(k b[:, j] + sum over leading i < j of r[i] c[i, j], sigma[j]).

B and W are a pilot estimate that whitens the scores, so the priors b, c ~ Normal(0, 1) weigh about
as much as one row. The variance's prior is exponential (Chung et al., 2013): one that is flat in
its logarithm favours a low reliability, and so inflates slopes.

Of many inputs only the first few lead. The others are independent given those, which makes the cost
linear in the inputs, and gives no regression more terms than the rows can bear.

A cell's score is `centre + spread z`. For a measured cell those are the measurement and its error,
and z has a standard normal density beside the scores'. For a missing cell they only place z near 0,
and an exact cell has a spread of 0.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import constraints

from pp_stonet.model.sites import tag
from pp_stonet.saved import saved

SITE, ROLE = "cells", "cell"
# The role of the cells of groups, if some take only a few values, between which HMC cannot move.
STEPPED = "stepped cell"
_MEAN_VARIANCE = 4.0
_LEAST_VARIANCE = 0.01  # of a whitened score, or one that others determine would have no posterior
_MOST_ELIMINATED = 8  # a larger matrix is quicker in halves


@saved
class Root(NamedTuple):
    """An upper triangular matrix whose rows, after the leading ones, hold only the diagonal.

    It takes NumPy's arrays and JAX's alike.
    """

    leading: Any  # (leading input, input)
    diagonal: Any  # (input,): 0 for the leading inputs

    def times(self, x: Any) -> Any:
        """The product of x (row, input) and the matrix."""
        return x[:, : len(self.leading)] @ self.leading + x * self.diagonal[None]


@saved
class Joint(NamedTuple):
    """The pilot estimate."""

    means: Any  # B
    whitening: Root  # W


@saved
class Seen(NamedTuple):
    """What is known of some rows, or of some groups."""

    known: Any  # (row, axis): a constant, and the other inputs' whitened principal components
    centre: Any  # (row, input), like the rest
    spread: Any
    absent: Any  # 1 for a missing cell, and else 0


class Reduced(NamedTuple):
    """The normal distribution of z given what was seen, with the trailing inputs eliminated.

    The leading z have this `precision`, and the mean `precision^-1 pull`. A trailing one is `gain`
    times its error at z = 0 given the leading ones, and has the standard deviation `noise`.
    """

    precision: Any  # (row, leading, leading)
    pull: Any  # (row, leading)
    gain: Any  # (row, trailing)
    noise: Any


def reduced(residual: Any, root: Root, spread: Any, absent: Any) -> Reduced:
    """For the arguments of `Cells`, in NumPy or in JAX."""
    count, present = len(root.leading), 1 - absent
    first, rest = root.leading[:, :count], root.leading[:, count:]
    slope = (spread * root.diagonal[None])[:, count:]
    variance = 1 / (slope**2 + present[:, count:])
    weight = present[:, count:] * variance
    squares = (first @ first.T)[None]
    pull = residual[:, :count] @ first.T
    if rest.size:
        products = (rest[:, None] * rest[None]).reshape(count**2, -1)
        squares = squares + (weight @ products.T).reshape(-1, count, count)
        pull = pull + (weight * residual[:, count:]) @ rest.T
    own, eye = spread[:, :count], np.eye(count, dtype=np.float32)[None]
    precision = own[:, :, None] * squares * own[:, None] + eye * present[:, None, :count]
    return Reduced(precision, -own * pull, -slope * variance, variance**0.5)


class Cells(dist.Distribution):
    """z, where `residual + (spread z) root` is standard normal, and so is z but for missing cells.

    `log_prob` includes the density of the cells that were seen. A draw is of z given those.
    """

    pytree_data_fields = ("residual", "root", "spread", "absent", "log_scale")
    support = constraints.real_vector

    def __init__(
        self, residual: Array, root: Root, spread: Array, absent: Array, log_scale: Any
    ) -> None:
        self.residual, self.root, self.spread = residual, root, spread
        self.absent, self.log_scale = absent, log_scale
        super().__init__(batch_shape=spread.shape[:1], event_shape=spread.shape[1:])

    def log_prob(self, value: Any) -> Array:
        def of_rows(z: Array) -> Array:
            errors = self.residual + self.root.times(self.spread * z)
            return -(errors**2 + (1 - self.absent) * z**2).sum(axis=-1) / 2

        return jnp.vectorize(of_rows, signature="(r,i)->(r)")(value) - self.log_scale

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.from_standard(jax.random.normal(key, self.shape(sample_shape)))

    def from_standard(self, z: Array) -> Array:
        (given, factor, offset), count = self._conditional, len(self.root.leading)

        def of_rows(z: Array) -> Array:
            first = jnp.einsum("kir,rk->ri", factor, z[:, :count] + offset)
            if count == z.shape[1]:
                return first
            errors = self.residual + (self.spread[:, :count] * first) @ self.root.leading
            return jnp.hstack([first, given.gain * errors[:, count:] + given.noise * z[:, count:]])

        return jnp.vectorize(of_rows, signature="(r,i)->(r,i)")(z)

    @cached_property
    def _conditional(self) -> tuple[Reduced, Array, Array]:
        given = reduced(self.residual, self.root, self.spread, self.absent)
        factor = _inverse_root(given.precision.transpose(1, 2, 0))
        return given, factor, (factor * given.pull.T[None]).sum(axis=1).T


def _inverse_root(precision: Array) -> Array:
    """Vectors (k, entry, row) whose outer products sum to the inverse of each row's matrix.

    LAPACK takes longer over so many small matrices, and XLA's batches of it can deadlock when
    several chains run at once.
    """
    if len(precision) > _MOST_ELIMINATED:
        half, product = len(precision) // 2, partial(jnp.einsum, "ijr,jkr->ikr")
        first = _inverse_root(precision[:half, :half])
        below = product(first, precision[:half, half:]).swapaxes(0, 1)
        second = _inverse_root(precision[half:, half:] - product(below, below.swapaxes(0, 1)))
        upper = jnp.pad(first, [(0, 0), (0, len(second)), (0, 0)])
        return jnp.vstack([upper, jnp.hstack([-product(second, product(below, first)), second])])

    def eliminate(state: tuple[Array, Array], k: Array) -> Any:
        left, basis = state
        ratios = (left[k] / left[k, k][None])[:, None]
        vector = basis[k] * jax.lax.rsqrt(left[k, k])[None]
        return (left - ratios * left[k][None], basis - ratios * basis[k][None]), vector

    eye = jnp.broadcast_to(jnp.eye(len(precision))[..., None], precision.shape)
    return jax.lax.scan(eliminate, (precision, eye), jnp.arange(len(precision)))[1]


class Regressions(NamedTuple):
    """The scores' distribution at one value of its parameters: s root - k pull is standard."""

    root: Root
    pull: Array  # (axis, input)
    log_scale: Any  # minus the root's log determinant, but for a constant

    def cells(self, seen: Seen) -> Cells:
        residual = self.root.times(jnp.asarray(seen.centre)) - jnp.asarray(seen.known) @ self.pull
        return Cells(residual, self.root, seen.spread, seen.absent, self.log_scale)

    def blurred(self, scatter: Array) -> "Regressions":
        """The same, if the true k is the given one plus standard normal noise times `scatter`."""
        eye, noise = jnp.eye(self.pull.shape[1]), scatter @ self.pull
        narrowing = solve_triangular(jnp.linalg.cholesky(eye + noise.T @ noise), eye, lower=True).T
        root = Root(self.root.times(eye) @ narrowing, jnp.zeros(len(eye)))
        log_scale = self.log_scale - jnp.log(jnp.diagonal(narrowing)).sum()
        return Regressions(root, self.pull @ narrowing, log_scale)


def sample_regressions(stem: str, pilot: Joint) -> Regressions:
    """`stem` begins the names of the sites."""
    leading, count = pilot.whitening.leading.shape

    def parameter(name: str, *shape: int) -> Array:
        prior = dist.Normal(0.0, 1.0).expand(shape).to_event()
        return numpyro.sample(f"{stem}_{name}", prior, infer=tag("effect", 0.0))

    unit, above = jnp.eye(leading, count), np.triu_indices(leading, 1, count)
    if count > 1:
        unit = unit.at[above].set(-parameter("c", len(above[0])))
    sigma = sample_scales(stem, count)
    on_earlier = Root(unit, jnp.asarray(np.arange(count) >= leading, unit.dtype))
    root = Root(
        on_earlier.times(pilot.whitening.leading) / sigma[None], pilot.whitening.diagonal / sigma
    )
    pull = root.times(pilot.means) + parameter("b", len(pilot.means), count) / sigma[None]
    return Regressions(root, pull, jnp.log(sigma).sum())


def sample_scales(stem: str, count: int) -> Array:
    """Standard deviations, as multiples of the pilot's."""
    prior = dist.Exponential(1 / _MEAN_VARIANCE).expand((count,)).to_event()
    variance = numpyro.sample(f"{stem}_variance", prior, infer=tag("effect", 1.0))
    return jnp.sqrt(_LEAST_VARIANCE + variance)
