"""Scales that share a total, as in the Dirichlet-Laplace and R2D2 priors."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, Normal, constraints

_TOTAL_SD = 0.25  # of log t
_USUAL, _CONCENTRATION_SD = 1.15, 0.45  # the median of c, and the standard deviation of log c
_LARGE = 8.0  # the c^2 beyond which its tail is a normal variable's
_LEAST = 1e-6


class SharedScales(Distribution):
    """`count` positive numbers, whose root mean square t stays near 1.

        s = t sqrt(count softmax(2 c z)),    z ~ Normal(0, I),    log t ~ Normal(0, 0.25).

    A large c gives nearly all of the total to a few. It is a steep function of the variance of z,
    as in `dilated`, and so about log-normal. Its tail is lighter, since there chains diverge.
    """

    arg_constraints: dict[str, constraints.Constraint] = {}
    support = constraints.independent(constraints.positive, 1)

    def __init__(self, count: int) -> None:
        super().__init__(event_shape=(count,))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        normals = jax.random.normal(key, (*sample_shape, 1 + self.event_shape[0]))
        logs, _ = dilated(normals[..., 1:])
        logs += _TOTAL_SD * normals[..., :1] - _log_total(logs)
        return jnp.maximum(jnp.exp(logs), jnp.finfo(logs.dtype).tiny)

    def log_prob(self, value: ArrayLike) -> Array:
        (count,), logs = self.event_shape, jnp.log(value)
        z, log_jacobian = contracted(logs)
        deviations = -(count * z.var(axis=-1) + (count - 1) * math.log(2 * math.pi)) / 2
        total = Normal(0.0, _TOTAL_SD).log_prob(_log_total(logs)[..., 0])
        return deviations + log_jacobian + total - math.log(count) / 2 - logs.sum(axis=-1)


def dilated(z: Array) -> tuple[Array, Array]:
    """From z to log s, with the log Jacobian. Both have one total, and deviations of one direction.

    Their variances, q and V, are related by

        exp(V / 8) - 1 = k (exp(a q) - 1).

    Chains move z. In log s they would meet a funnel: with many scales, a trajectory hardly changes
    their variance.
    """
    return _rescaled(z, inverse=False)


def contracted(logs: Array) -> tuple[Array, Array]:
    """The inverse of `dilated`."""
    return _rescaled(logs, inverse=True)


def _rescaled(x: Array, *, inverse: bool) -> tuple[Array, Array]:
    if not (freedom := x.shape[-1] - 1):
        return x, jnp.zeros(x.shape[:-1])
    # The logarithm of V should vary so many times as much as that of q.
    ratio = math.sqrt(1 + 2 * freedom * _CONCENTRATION_SD**2)
    rate, other = ratio - 1 / ratio, 1 / _LARGE
    log_k = math.log(math.expm1(_USUAL**2 * other) / math.expm1(rate))
    if inverse:
        rate, other, log_k = other, rate, -log_k

    before = jnp.maximum(rate * x.var(axis=-1, ddof=1), _LEAST)
    after = jax.nn.softplus(log_k + before + jnp.log(-jnp.expm1(-before)))
    log_factor = jnp.log(after / before * rate / other) / 2
    log_slope = jnp.log(jnp.expm1(-after) / jnp.expm1(-before) * rate / other)
    deviations = jnp.exp(log_factor)[..., None] * (x - x.mean(axis=-1, keepdims=True))
    found = deviations + _log_total(x) - _log_total(deviations)
    return found, (freedom - 2) * log_factor + log_slope


def _log_total(logs: Array) -> Array:
    return (logsumexp(2 * logs, axis=-1, keepdims=True) - math.log(logs.shape[-1])) / 2
