"""The Langevin kernel's mass matrix and step size, learnt from its gradients.

- The diagonal mass is the running mean square of the gradient, which at stationarity is the
  diagonal of the Hessian. Unlike the draws' variance, it can be learnt before the chain mixes.
- The step is a fixed share of the stability limit, which the largest eigenvalue of the gradients'
  covariance gives. Oja's rule tracks that at no extra gradient.
- Mini-batch noise raises the kinetic temperature, the mean square momentum, above 1. The step is
  no longer than the kernel can correct for, and shrinks further while an excess remains.

After warm-up the mass and the eigenvalue adapt at the vanishing rate 1 / steps. At any fixed rate
they follow the position, and that narrows the stiff directions by a third in variance.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.posterior.kernels.base import Batching

_STABILITY_SHARE = 1.2  # of 1 / sqrt(largest eigenvalue); leapfrog fails at 2
_LEAST_EIGENVALUE = 25.0
# The excess temperature that is tolerated. It is higher early in warm-up, which helps units form.
_EARLY_EXCESS, _EXCESS = 0.5, 0.03
# The most that a batch's error may add to the squared momentum in a step after warm-up.
MOST_NOISE = 1.0
_LEAST_SHRINKAGE = 0.01


class Adaptation(NamedTuple):
    mass: Array
    direction: Array  # the leading eigenvector
    eigenvalue: Array
    noise: Array  # what a batch's error adds to the squared momentum, at a step of size 1
    shrinkage: Array  # of the step size
    step_size: Array
    steps: Array


def first_adaptation(direction: Array) -> Adaptation:
    zero, unit = jnp.zeros((), direction.dtype), direction / jnp.linalg.norm(direction)
    return Adaptation(jnp.zeros_like(direction), unit, zero, zero, zero + 1, zero, zero)


def schedule(warmed: Array) -> tuple[Array, Array]:
    """The tolerated excess temperature and the least learning rate, at a share of the warm-up."""
    excess = _EARLY_EXCESS * (_EXCESS / _EARLY_EXCESS) ** jnp.clip((warmed - 0.6) / 0.3, 0, 1)
    return excess, jnp.where(warmed < 0.8, 0.01, 0.0)


def persistent_share(batching: Batching) -> Array | float:
    """The share of the squared difference between a batch's halves that stays in the momentum.

    A batch is a finite share of the rows, and the errors of a short sweep largely cancel. The
    second factor is empirical: it fits Gaussian posteriors of 400 to 50,000 rows.
    """
    return (1 - batching.rows) * (1 - batching.rows**0.2)


def adapt(
    old: Adaptation, gradient: Array, error: Array, excess: Array, rate: Array, batching: Batching
) -> Adaptation:
    """Learn from one gradient and its error, and set the size of the step that it will take."""
    steps, share = old.steps + 1, batching.signal
    rate = jnp.maximum(rate, 1 / steps)
    mass = old.mass + rate * (share * gradient**2 - old.mass)
    whitened = gradient * jax.lax.rsqrt(1 + mass)
    along = whitened @ old.direction
    eigenvalue = old.eigenvalue + rate * (share * along**2 - old.eigenvalue)
    direction = old.direction + 0.05 * share * along * whitened / (eigenvalue + 1)
    noise = persistent_share(batching) * jnp.sum(error**2 / (1 + mass))
    direction, noise = (
        direction / jnp.linalg.norm(direction),
        old.noise + rate * (noise - old.noise),
    )
    stiffness = jnp.maximum(eigenvalue, _LEAST_EIGENVALUE) / _STABILITY_SHARE**2
    # The first steps are short, until the eigenvalue has been found.
    ramp = old.shrinkage * jnp.minimum(steps / 200, 1)
    size = ramp * jax.lax.rsqrt(jnp.maximum(stiffness, noise / (MOST_NOISE * excess / _EXCESS)))
    return Adaptation(mass, direction, eigenvalue, noise, old.shrinkage, size, steps)


def shrunk(shrinkage: Array, factor: Array | float) -> Array:
    return jnp.clip(shrinkage * factor, _LEAST_SHRINKAGE, 1)
