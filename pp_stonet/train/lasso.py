"""The Lasso and the logistic Lasso for all the neurons of a layer at once, by FISTA."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.model.regression import working_loss
from pp_stonet.train.penalty import soft_threshold

_TOLERANCE = 1e-6


def solve_lasso(
    kind: str,
    design: Array,
    response: Array,
    share: Array,
    penalty: Array | float,
    start: tuple[Array, Array],
    most_iterations: int,
) -> tuple[Array, Array]:
    """The weights (source, unit) and biases that minimise, for every unit,

        sum over rows of share * loss  +  penalty * ||w||_1.

    The loss is half the squared error if `kind` is "linear", and the cross-entropy if "logistic".
    `share` sums to 1. `penalty` may differ by weight, and the bias is free.
    """
    centre = share @ design
    centred = design - centre
    weighted = centred * share[:, None]
    tall = design.shape[0] >= design.shape[1]
    root = centred * jnp.sqrt(share)[:, None]
    gram = root.T @ root if tall else root @ root.T
    # After centring, the bias has curvature 1 and is uncoupled from the weights.
    curvature = {"linear": 1.0, "logistic": 0.25 if len(start[1]) == 1 else 0.5}[kind]
    rates = 1 / (curvature * _spectral_bound(gram)), 1 / curvature

    def gradient(weight: Array, bias: Array) -> tuple[Array, Array]:
        if kind == "linear" and tall:
            target = response.reshape(len(design), -1)
            return gram @ weight - weighted.T @ target, bias - share @ target
        output = centred @ weight + bias
        residual = jax.grad(lambda out: working_loss(kind, out, response).sum())(output)
        return weighted.T @ residual, share @ residual

    def proximal(point: tuple[Array, Array]) -> tuple[Array, Array]:
        slope = gradient(*point)
        weight = soft_threshold(point[0] - rates[0] * slope[0], rates[0] * penalty)
        return weight, point[1] - rates[1] * slope[1]

    weight, bias = _fista(proximal, (start[0], start[1] + centre @ start[0]), most_iterations)
    return weight, bias - centre @ weight


def _spectral_bound(gram: Array) -> Array:
    """An upper bound on the largest eigenvalue: the eighth root of the eighth power's trace."""
    size = jnp.linalg.norm(gram) + 1e-12
    square = (gram / size) @ (gram / size)
    return size * jnp.linalg.norm(square @ square) ** 0.25 + 1e-12


def _fista(step: Callable, start: tuple[Array, Array], most_iterations: int) -> tuple[Array, Array]:
    """Accelerate `step`, restarting the momentum whenever it opposes the step."""

    def iterate(state: tuple) -> tuple:
        last, ahead, run, _, i = state
        new = step(ahead)
        move = jax.tree.map(jnp.subtract, new, last)
        against = sum(((a - n) * m).sum() for a, n, m in zip(ahead, new, move, strict=True))
        run = jnp.where(against > 0, 0, run + 1)
        change = jnp.maximum(*(jnp.abs(n - a).max() for n, a in zip(new, ahead, strict=True)))
        ahead = jax.tree.map(lambda n, m: n + run / (run + 3) * m, new, move)
        return new, ahead, run, change, i + 1

    first = start, start, jnp.zeros(()), jnp.array(jnp.inf, start[0].dtype), 0
    return jax.lax.while_loop(
        lambda state: (state[3] > _TOLERANCE) & (state[4] < most_iterations), iterate, first
    )[0]
