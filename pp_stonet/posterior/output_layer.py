"""A change of variables that all but integrates a block's output layer out.

Given the other sites, theta, the output layer is a regression. With its log likelihood expanded to
second order and its prior taken as normal, its coefficients have mean m(theta) and precision
L(theta) L(theta)'. Chains move

    xi = L' (coefficients - m)

in their place (Hron et al., 2022), so the coefficients follow the hidden layers at once. The
density of (theta, xi) is the program's, times the Jacobian. It is exact whatever the quality of
the approximation, which decides only how near xi is to an independent standard normal.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap
from jax.scipy.linalg import solve_triangular

from pp_stonet.model.block import Pass
from pp_stonet.model.program import Program, Site
from pp_stonet.posterior.kernels.base import Target
from pp_stonet.runtime.devices import shared_out
from pp_stonet.runtime.rows import WEIGHT, Values

# A step costs the square of the regressors, so a skip path with more columns stays in theta.
_MOST_REGRESSORS = 160
# Of a standard weight: the Laplace's inverse variance, and the smooth Laplace's Fisher information.
_WEIGHT_PRECISION = 0.5


class Regression(NamedTuple):
    """The output is `rest + design @ coefficients`."""

    design: Array  # (row, regressor)
    curvature: Array  # (row,): of the negative log likelihood, in the output
    score: Array  # (row,): the slope of the expanded log likelihood where the coefficients are 0
    rest: Array
    called: Pass


def _applies_to(program: Program) -> bool:
    """Whether the first block has one output, of few regressors, that is linear in its sites."""
    block = program.blocks[0]
    main = block.into(block.depth + 1)[0]
    small = block.outputs == 1 and len(main.owner) <= _MOST_REGRESSORS
    return small and program.called_once and block.prior.is_linear(block)


def replaced_sites(program: Program) -> list[Site]:
    """The sites that xi stands for, in the order of the regressors, with the bias last."""
    if not _applies_to(program):
        return []
    block, sites = program.blocks[0], {site.name: site for site in program.sites}
    paths = block.into(block.depth + 1)
    ends = np.cumsum([len(path.owner) for path in paths])
    names = [path.weight for path, end in zip(paths, ends, strict=True) if end <= _MOST_REGRESSORS]
    return [sites[name] for name in (*names, block.bias(block.depth + 1))]


def restore(target: Target, centre: Array, x: Values) -> tuple[Values, Pass, Array]:
    """From theta and xi, under the sites' names: the sites, the block's pass, the log Jacobian.

    `centre` (row,) is the output around which the likelihood is expanded.
    """
    sites = replaced_sites(target.program)
    zeroed = x | {site.name: jnp.zeros(site.shape) for site in sites}
    found = _regression(target, centre, zeroed, sum(site.shape[0] for site in sites[:-1]))
    log_factor = jnp.concatenate([_log_factor(site, x) for site in sites])
    standard = np.append(np.full(len(log_factor) - 1, _WEIGHT_PRECISION), 1.0)
    xi = jnp.concatenate([x[site.name].ravel() for site in sites])
    coefficients, log_determinant = _placed(*found[:3], standard * jnp.exp(-2 * log_factor), xi)
    ends = np.cumsum([site.shape[0] for site in sites[:-1]])
    parts = jnp.split(coefficients * jnp.exp(-log_factor), ends)
    z = x | {site.name: part.reshape(site.shape) for site, part in zip(sites, parts, strict=True)}
    called = found.called.with_output(found.rest + found.design @ coefficients)
    return z, called, -log_determinant - log_factor.sum()


def _regression(target: Target, centre: Array, zeroed: Values, count: int) -> Regression:
    """On the layer's first `count` regressors and a constant, whose sites are 0 in `zeroed`."""
    program, rows, ones = target.program, shared_out(target.rows), jnp.ones_like(centre)
    called = program.run(zeroed, rows).passes[program.blocks[0].name]

    def log_likelihood(output: Array) -> Array:
        run = program.run(zeroed, rows, called=called.with_output(output))
        return (target.weight * run.log_likelihood).sum()

    # Rows are independent, so the Hessian is diagonal.
    slope, second = jax.jvp(jax.grad(log_likelihood), (centre,), (ones,))
    # A piecewise linear log likelihood, such as Laplace's, has its information in its slope.
    curvature = jnp.where(second == 0, slope**2 / rows.get(WEIGHT, 1), jnp.maximum(-second, 0))
    last = called.layers[-1]
    rest = last.bias + last.design[:, count:] @ last.weight[count:, 0]
    design = jnp.column_stack([last.design[:, :count], ones])
    if called.net.origin is not None:
        design -= jnp.append(called.net.origin[:count], 1.0)[None]
    return Regression(design, curvature, slope + curvature * (centre - rest), rest, called)


def _log_factor(site: Site, values: Values) -> Array:
    logs = (values[name][... if at is None else np.array(at)] for name, at in site.factors)
    return sum(logs, jnp.zeros(site.shape[0]))


def _solve(*given: Array) -> tuple[Array, ...]:
    """The results of `_placed` for its arguments, then L^-1 and m.

    With little noise the precision's condition number passes 1e8, which single precision loses.
    """
    with jax.enable_x64():
        design, curvature, score, precision, xi = (x.astype(jnp.float64) for x in given)
        root = jnp.sqrt(jnp.maximum(curvature, 1e-30))
        # On a CPU, XLA's quick product needs the rows along the last axis of both factors.
        scaled = jax.lax.optimization_barrier((design * root[:, None]).T)
        gram = scaled @ scaled.T + jnp.diag(precision)
        lower = jax.lax.linalg.cholesky(gram, symmetrize_input=False)
        inverse = solve_triangular(lower, jnp.eye(len(lower)), lower=True)
        mean = (inverse @ (scaled @ (score / root))) @ inverse
        found = mean + xi @ inverse, jnp.log(jnp.diag(lower)).sum(), inverse, mean
        return tuple(x.astype(given[0].dtype) for x in found)


_solve_any = custom_vmap(_solve)


@_solve_any.def_vmap
def _solve_batch(size: int, batched: list[bool], *given: Array) -> Any:
    """JAX batches a loop's body after tracing it, and so would leave 64-bit mode."""
    with jax.enable_x64():
        return jax.vmap(_solve, [0 if own else None for own in batched])(*given), (True,) * 4


@jax.custom_vjp
def _placed(design: Array, curvature: Array, score: Array, precision: Array, xi: Array) -> Any:
    """The coefficients m + L^-T xi, and log det L."""
    return _forward(design, curvature, score, precision, xi)[0]


def _forward(design: Array, curvature: Array, score: Array, precision: Array, xi: Array) -> Any:
    *found, inverse, mean = _solve_any(design, curvature, score, precision, xi)
    return tuple(found), (design, curvature, score, xi, inverse, mean)


def _backward(saved: Any, cotangents: Any) -> Any:
    """Murray's (2016) rule for a Cholesky factor, with one product over the rows."""
    (design, curvature, score, xi, inverse, mean), (slope, log_slope) = saved, cotangents
    to_xi = inverse @ slope
    solved = to_xi @ inverse
    outer = jnp.outer(xi, to_xi)
    inner = log_slope * jnp.eye(len(xi)) - jnp.where(jnp.tri(len(xi), dtype=bool), outer, outer.T)
    to_gram = inverse.T @ inner @ inverse  # twice the slope, but for the part that comes through m
    spread, fitted, moved = design @ to_gram, design @ mean, design @ solved
    to_design = curvature[:, None] * (spread - jnp.outer(moved, mean))
    to_design += jnp.outer(score - curvature * fitted, solved)
    to_curvature = (spread * design).sum(axis=1) / 2 - moved * fitted
    return to_design, to_curvature, moved, jnp.diag(to_gram) / 2 - solved * mean, to_xi


_placed.defvjp(_forward, _backward)
