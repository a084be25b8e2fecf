"""A change of variables that all but integrates the output layer out.

That layer is the first block's last, with any coefficients and group effects beside it. Given the
other sites, theta, it is a regression; with terms for further parameters, one each. With its log
likelihood expanded to second order and its prior taken as normal, its coefficients have mean
m(theta) and precision L(theta) L(theta)'. Chains move

    xi = L' (coefficients - m)

in their place (Hron et al., 2022), so the coefficients follow the hidden layers at once. The
density of (theta, xi) is the program's, times the Jacobian. It is exact whatever the quality of
the approximation, which decides only how near xi is to an independent standard normal.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap
from jax.scipy.linalg import solve_triangular

from pp_stonet.model.block import Pass
from pp_stonet.model.linear import Linear
from pp_stonet.model.program import Program, Run, Site
from pp_stonet.posterior.group_elimination import eliminate
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.compiled import accelerated
from pp_stonet.runtime.rows import FRAME, WEIGHT, Values

# Each row costs the square of the regressors. So beyond these counts they stay in theta: a layer's
# or a second grouping factor's, and on many rows a skip path's, which no hidden layer moves.
_MOST_REGRESSORS, _MOST_WITH_SKIP = 160, 80
# Of a standard weight: the Laplace's inverse variance, and the smooth Laplace's Fisher information.
_WEIGHT_PRECISION = 0.5
_CACHED_ROWS, _FEW_BLOCKS = 512, 10  # a CPU multiplies a long design faster in blocks of rows
_VECTOR = 8  # numbers of double precision


class Regression(NamedTuple):
    design: Array  # (row, regressor)
    curvature: Array  # (row,): of the negative log likelihood, in the output
    score: Array  # (row,): the slope of the expanded log likelihood where the coefficients are 0
    precision: Array  # (regressor,): of the prior
    xi: Array


class Replaced(NamedTuple):
    """The sites that xi stands for, in the order of the regressors."""

    block: list[Site]  # with the bias last
    linear: list[Site]
    grouped: list[Site]  # the largest grouping factor's effects, if there is one


def _replaced(program: Program, output: int = 0) -> Replaced:
    sites = {site.name: site for site in program.sites}
    linear = [sites[name] for name, own in program.linear if own == output]
    grouped = sorted((s for s in linear if len(s.shape) == 2), key=lambda s: -math.prod(s.shape))
    dense = [s for s in linear if s not in grouped]
    dense += [s for s in grouped[1:] if math.prod(s.shape) <= _MOST_REGRESSORS]
    return Replaced([sites[name] for name in _block_sites(program)], dense, grouped[:1])


def _block_sites(program: Program) -> list[str]:
    """They count if the first block has an output for each part, linear in a few of them."""
    if not program.blocks or (program.linear and not program.totals_first_block):
        return []
    block = program.blocks[0]
    paths = block.into(block.depth + 1)
    ends = np.cumsum([len(path.owner) for path in paths])
    small = block.outputs <= 1 + program.two_parts and ends[0] <= _MOST_REGRESSORS
    if not (small and program.called_once and block.prior.is_linear(block)):
        return []
    most = _MOST_REGRESSORS if program.few_rows else _MOST_WITH_SKIP
    names = [path.weight for path in paths[: 1 + int(ends[-1] <= most)]]
    return [*names, block.bias(block.depth + 1)]


def replaced_sites(program: Program) -> list[Site]:
    each = [_replaced(program, output) for output in range(max(program.columns, 1))]
    return [*each[0].block, *(site for own in each for site in (*own.linear, *own.grouped))]


def output_of(program: Program, run: Run) -> Array:
    """(row, regression): the outputs, around values of which the likelihood is expanded."""
    return run.total if program.linear else run.passes[program.blocks[0].name].layers[-1].value


def frame_of(run: Run, outputs: int) -> tuple[Any, Any]:
    """By output: the origin and the unit in which the centre is kept. They depend on theta alone.

    Where the outputs move with theta, as under censoring, the expansion then moves with them.
    """
    if FRAME not in run.values:
        return 0.0, 1.0
    (origin, unit), is_first = run.values[FRAME], np.arange(outputs)[None] == 0
    return jnp.where(is_first, origin, 0), jnp.where(is_first, unit, 1)


def restore(target: Target, centre: Array, x: Values) -> tuple[Values, Pass | None, Array]:
    """From theta and xi, under the sites' names: the sites, the block's pass, the log Jacobian.

    `centre` holds the outputs around which the likelihood is expanded, in `frame_of`.
    """
    return _restore(target, centre, x)[0]


def xi_of(target: Target, centre: Array, z: Values) -> Values:
    """The inverse of `restore`, for the replaced sites.

    The expanded negative log posterior is xi'xi / 2 and a constant. So xi is its gradient in the
    sites, pulled back through the map from xi to them, which is affine.
    """
    program, sites = target.program, replaced_sites(target.program)
    zeros = {site.name: jnp.zeros(site.shape) for site in sites}

    def placed(xi: Values) -> tuple[Values, Any]:
        (found, *_), terms = _restore(target, centre, z | xi)
        return {name: found[name] for name in zeros}, terms

    def output(own: Values) -> Array:
        return output_of(program, target.run(z | own))

    _, to_xi, (curvature, score) = jax.vjp(placed, zeros, has_aux=True)
    own = {name: z[name] for name in zeros}
    now, to_sites = jax.vjp(output, own)
    (gradient,) = to_sites(curvature * (now - output(zeros)) - score)
    for site in sites:
        gradient[site.name] += (_WEIGHT_PRECISION if site.role == "weight" else 1) * own[site.name]
    return to_xi(gradient)[0]


def _restore(target: Target, centre: Array, x: Values) -> tuple[Any, tuple[Array, Array]]:
    """The results of `restore`, and the expansion's curvature and score."""
    program, own = target.program, _replaced(target.program)
    zeroed = x | {site.name: jnp.zeros(site.shape) for site in replaced_sites(program)}
    run, called, design = target.run(zeroed), None, centre[:, :0]
    log_factor, standard = jnp.zeros(0), np.ones(0)
    if own.block:
        called, count = run.passes[program.blocks[0].name], sum(s.shape[0] for s in own.block[:-1])
        design, last = _regressors(called, count), called.layers[-1]
        called = called.with_output(last.bias[None] + last.design[:, count:] @ last.weight[count:])
        log_factor = jnp.concatenate([*(_log_factor(s, x) for s in own.block[:-1]), jnp.zeros(1)])
        standard = np.append(np.full(count, _WEIGHT_PRECISION), 1.0)
    curvature, score = expansion(target, centre, zeroed, called)
    precision = jnp.exp(-2 * log_factor) * standard

    outputs = program.blocks[0].outputs if own.block else 0
    z, log_jacobian, columns = dict(x), -outputs * log_factor.sum(), []
    for k in range(centre.shape[1]):
        regression = Regression(
            design[:, :0], curvature[:, k], score[:, k], precision[:0], jnp.zeros(0)
        )
        if k < outputs:
            xi = jnp.concatenate([x[site.name][..., k].ravel() for site in own.block])
            regression = regression._replace(design=design, precision=precision, xi=xi)
        coefficients, linear, log_determinant = _with_linear(
            regression, _replaced(program, k), run, x
        )
        z, log_jacobian = z | linear, log_jacobian - log_determinant
        columns.append(coefficients)
    if called:
        layer = jnp.stack(columns[:outputs], axis=1)
        z |= _split(layer * jnp.exp(-log_factor)[:, None], own.block)
        called = called.with_output(called.layers[-1].value + design @ layer)
    return (z, called, log_jacobian), (curvature, score)


def _with_linear(block: Regression, own: Replaced, run: Run, x: Values) -> tuple[Any, Values, Any]:
    """The block's coefficients, the linear sites beside them, and log det L."""
    design = jnp.hstack([block.design, *(_dense(run.linear[s.name], s) for s in own.linear)])
    xi = jnp.concatenate([block.xi, *(x[site.name].ravel() for site in own.linear)])
    precision = jnp.pad(block.precision, (0, len(xi) - len(block.xi)), constant_values=1)
    rows, log_determinant = (design, block.curvature, block.score), jnp.zeros(())
    for site in own.grouped:
        left = eliminate(run.linear[site.name], x[site.name], *rows)
        rows, log_determinant = left[:3], left.log_determinant
    coefficients, more = _placed(*rows, precision, xi) if len(xi) else (xi, 0.0)
    linear = _split(coefficients[len(block.xi) :], own.linear)
    linear |= {site.name: left.effects(coefficients) for site in own.grouped}
    return coefficients[: len(block.xi)], linear, log_determinant + more


def _split(values: Array, sites: list[Site]) -> Values:
    parts = jnp.split(
        values.ravel(), np.cumsum([math.prod(site.shape) for site in sites], dtype=int)
    )
    return {site.name: part.reshape(site.shape) for site, part in zip(sites, parts, strict=False)}


def _regressors(called: Pass, count: int) -> Array:
    """The last layer's first `count` regressors, and a constant."""
    design = jnp.column_stack([called.layers[-1].design[:, :count], jnp.ones(len(called.inputs))])
    if called.net.origin is None:
        return design
    return design - jnp.append(called.net.origin[:count], 1.0)[None]


def _dense(part: Linear, site: Site) -> Array:
    if part.group is None:
        return part.design
    member = jax.nn.one_hot(part.group, site.shape[0])
    return (member[:, :, None] * part.design[:, None, :]).reshape(len(member), -1)


def expansion(
    target: Target, centre: Array, zeroed: Values, called: Pass | None
) -> tuple[Array, Array]:
    """By output: the negative log likelihood's curvature, and the expansion's slope at `zeroed`."""

    def log_likelihood(output: Array) -> Array:
        own = called.with_output(output[:, : called.net.layout.outputs]) if called else None
        run = target.run(zeroed, own, output)
        return (target.weight * run.log_likelihood).sum()

    at_zero = target.run(zeroed, called)
    origin, unit = frame_of(at_zero, centre.shape[1])
    centre = origin + unit * centre
    # Rows are independent, so one product gives a column's share of the Hessian's diagonal.
    slope, hessian = jax.linearize(jax.grad(log_likelihood), centre)
    second = sum(
        hessian(direction) * direction
        for direction in jnp.broadcast_to(
            jnp.eye(centre.shape[1])[:, None], (centre.shape[1], *centre.shape)
        )
    )
    # A piecewise linear log likelihood, such as Laplace's, has its information in its slope.
    information = slope**2 / jnp.reshape(target.rows.get(WEIGHT, 1), (-1, 1))
    curvature = jnp.where(second == 0, information, jnp.maximum(-second, 0))
    rest = output_of(target.program, at_zero)
    kept = 1 / (1 + curvature * target.variance)
    return kept * curvature, kept * (slope + curvature * (centre - rest))


def _log_factor(site: Site, values: Values) -> Array:
    logs = (values[name][... if at is None else np.array(at)] for name, at in site.factors)
    return sum(logs, jnp.zeros(site.shape[0]))


def _solve(*given: Array) -> tuple[Array, ...]:
    """The results of `_placed` for its arguments, then L^-1 and m.

    With little noise the precision's condition number passes 1e8, which single precision loses.
    """
    with jax.enable_x64():
        curvature, score, precision, xi = (x.astype(jnp.float64) for x in given[1:])
        root = jnp.sqrt(jnp.maximum(curvature, 1e-30))
        gram, moments = _products(given[0], root, score / root)
        gram += jnp.diag(precision)
        lower = jax.lax.linalg.cholesky(gram, symmetrize_input=False)
        inverse = solve_triangular(lower, jnp.eye(len(lower)), lower=True)
        mean = (inverse @ moments) @ inverse
        found = mean + xi @ inverse, jnp.log(jnp.diag(lower)).sum(), inverse, mean
        return tuple(x.astype(given[0].dtype) for x in found)


def _products(design: Array, root: Array, y: Array) -> tuple[Array, Array]:
    """X'X and X'y, where X is the design with its rows multiplied by `root`."""
    count = design.shape[1]

    def of_rows(design: Array, root: Array, y: Array) -> Array:
        # On a CPU, XLA's quick product needs the rows along the last axis, and whole vectors.
        zeros = jnp.zeros((-(count + 1) % _VECTOR, len(y)))
        both = jax.lax.optimization_barrier(jnp.vstack([design.T * root[None], y[None], zeros]))
        return both @ both.T

    def in_blocks(x: Array) -> Array:
        padded = jnp.pad(x, [(0, -len(x) % _CACHED_ROWS)] + [(0, 0)] * (x.ndim - 1))
        return padded.reshape(-1, _CACHED_ROWS, *x.shape[1:])

    if accelerated() or len(y) <= _FEW_BLOCKS * _CACHED_ROWS:
        found = of_rows(design, root, y)
    else:
        blocks = [in_blocks(x) for x in (design, root, y)]
        found = jax.lax.map(lambda x: of_rows(*x), blocks).sum(axis=0)
    return found[:count, :count], found[count, :count]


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
