"""A model as Eve's law sees it: the layers of the mean's net, and the response around its output.

The output neuron is a regression. If the net's output is the location of the response, it is least
squares. Otherwise it is a generalised linear model, whose information is the likelihood's
curvature in the output.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import distributions as dist

from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.block import Layer
from pp_stonet.model.distributions import innermost, is_categorical, offers, unmasked
from pp_stonet.model.johnson_su import JohnsonSU
from pp_stonet.model.program import Program, Run, by_row
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import LINK, Rows, Values, count_rows

WITH_LOCATION = dist.Normal, dist.StudentT, JohnsonSU
# What can be evaluated along the output, beside "mean" and the model's site for its link.
LOCATION, LOGITS = "location", "logits"


class Network(NamedTuple):
    """One sparse estimate at some rows."""

    layers: list[Layer]  # the last also has the regressors of the mean's coefficients
    slopes: list[np.ndarray]  # of the activation, in each hidden layer
    output: np.ndarray  # (row, output): the net's own
    groups: dict[str, tuple[np.ndarray, np.ndarray]]  # by trained site: its design and the codes
    linear: set[str]  # the sites of the linear terms that add to its outputs


def network_at(program: Program, values: Values, rows: Rows, count: int) -> Network:
    """At the first `count` rows, in double precision. Latent noise that `values` lack is zero."""
    layers, slopes, linear, shared = jax.device_get(_layers(program, values, rows))
    layers = [
        Layer(x.design[:count], x.weight, x.bias, x.value[:count])
        for x in jax.tree.map(lambda x: np.asarray(x, float), list(layers))
    ]
    last: Any = layers[-1]
    groups = {
        k: (x[:count], codes[:count]) for k, (x, codes) in linear.items() if codes is not None
    }
    if designs := [x[:count] for x, codes in linear.values() if codes is None]:
        # No penalty drops a coefficient. Any weight but 0 says so, and the offset makes up for it.
        beside = np.hstack(designs, dtype=float)
        layers[-1] = last._replace(
            design=np.hstack([last.design, beside]),
            weight=np.vstack([last.weight, np.ones((beside.shape[1], last.weight.shape[1]))]),
            value=last.value + beside.sum(axis=1, keepdims=True),
        )
    return Network(
        layers, [slope[:count] for slope in slopes], last.value, groups, {*linear, *shared}
    )


@compiled(static=1, brief=True)
def _layers(program: Program, values: Values, rows: Rows) -> tuple[Any, ...]:
    block, run = program.blocks[0], program.run(values, rows)
    layers, psi = run.passes[block.name].layers, ACTIVATIONS[block.activation]
    slopes = [jax.jvp(psi, (x.value,), (jnp.ones_like(x.value),))[1] for x in layers[:-1]]
    trained = [x for x in run.linear.values() if not x.prefix and x.site in values]
    # A parameter that follows the mean has copies of these terms, and an output of its own.
    shared = [x for x in run.linear.values() if x.output is not None and x.output < block.outputs]
    linear = {x.site: (x.design, x.group) for x in trained}
    return layers, slopes, linear, dict.fromkeys(x.site for x in shared)


def _around_output(
    program: Program, values: Values, rows: Rows
) -> tuple[Array, Callable[..., Run]]:
    """The net's output (row, output), and the model as a function of it."""
    called = program.run(values, rows).passes[program.blocks[0].name]

    def run_at(output: Array) -> Run:
        return program.run(values, rows, called=called.with_output(output))

    return called.layers[-1].value, run_at


def quantity(run: Run, of: str) -> Array:
    """(row, component)"""
    fn = innermost(unmasked(run.response))
    if of == LINK:
        value = run.values[LINK]
    elif of == LOGITS:
        value = fn.logits
    elif of == LOCATION:
        value = jnp.broadcast_to(fn.loc, fn.shape())
    else:
        value = fn.probs if is_categorical(fn) else jnp.broadcast_to(fn.mean, fn.shape())
    return value.reshape(len(value), -1)


def _directions(output: Array) -> Array:
    """For each output, a change of 1 in every row."""
    eye = jnp.eye(output.shape[1], dtype=output.dtype)
    return jnp.broadcast_to(eye[:, None], (len(eye), *output.shape))


@compiled(static=2, brief=True)
def with_jacobian(program: Program, of: str, values: Values, rows: Rows) -> tuple[Array, Array]:
    """A quantity (row, component), and its derivatives (row, component, output)."""
    output, run_at = _around_output(program, values, rows)
    value, change = jax.linearize(lambda x: quantity(run_at(x), of), output)
    return value, jax.vmap(change, out_axes=2)(_directions(output))


@compiled(static=2, brief=True)
def moved(program: Program, of: str, values: Values, rows: Rows, moves: Array) -> Array:
    """A quantity (move, row, component), with each of `moves` (move, row, output) added."""
    output, run_at = _around_output(program, values, rows)
    return jax.vmap(lambda move: quantity(run_at(output + move), of))(moves)


@compiled(static=1, brief=True)
def noise_variance(program: Program, values: Values, rows: Rows) -> Array:
    """(row, component): of the response around its location, or of a log-normal's logarithm."""
    fn = innermost(unmasked(program.run(values, rows).response))
    variance = fn.scale**2 if isinstance(fn, dist.LogNormal) else fn.variance
    return jnp.broadcast_to(variance, fn.shape()).reshape(count_rows(rows), -1)


@compiled(static=1, brief=True)
def squared_residuals(program: Program, values: Values, rows: Rows) -> Array:
    """(row,): each over the variance of its row's noise. They are 1 for a censored response."""
    fn = program.run(values, rows).response
    if not isinstance(fn, WITH_LOCATION):
        return jnp.ones(count_rows(rows))
    return (rows[program.target] - fn.loc) ** 2 / fn.variance


@compiled(static=1, brief=True)
def curvature(program: Program, values: Values, rows: Rows) -> Array:
    """(row, output): of the negative log likelihood in each output, or 0 where it is concave."""
    output, run_at = _around_output(program, values, rows)
    _, hessian = jax.linearize(jax.grad(lambda x: run_at(x).log_likelihood.sum()), output)
    # Rows are independent, so one product gives a column's share of the Hessian's diagonal.
    diagonal = jax.vmap(lambda x: (hessian(x) * x).sum(axis=1), out_axes=1)(_directions(output))
    return jnp.maximum(-diagonal, 0)


@compiled(static=1, brief=True)
def is_least_squares(program: Program, values: Values, rows: Rows) -> Array:
    """Whether rows weigh alike, and the response's location is the output plus an offset."""
    output, run_at = _around_output(program, values, rows)
    run = run_at(output)
    fn = run.response.base_dist if isinstance(run.response, dist.Independent) else run.response
    if not isinstance(fn, WITH_LOCATION) or np.prod(fn.shape()) != output.size:
        return jnp.array(False)
    own = by_row(run.response.log_prob(rows[program.target]), count_rows(rows))
    scale = run.log_likelihood @ own / (own @ own)
    alike = jnp.allclose(run.log_likelihood, scale * own, rtol=1e-3, atol=1e-4)
    jacobian = with_jacobian.plain(program, LOCATION, values, rows)[1]
    return alike & jnp.allclose(jacobian, jnp.eye(output.shape[1]), atol=1e-5)


def has_mean(response: dist.Distribution) -> bool:
    """`response` may have shapes in place of its numbers."""
    found = []
    jax.eval_shape(lambda fn: found.append(is_categorical(fn) or offers(fn, "mean")), response)
    return found[0]
