"""Models that are exactly the paper's equation (2): one block whose output layer is the response.

The papers' own trainers and Theorem 1 work layer by layer, and so need such a model.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import distributions as dist

from pp_stonet.model.johnson_su import JohnsonSU
from pp_stonet.model.program import Program, by_row
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import (
    WEIGHT,
    Rows,
    Values,
    count_rows,
    evenly,
    take,
)

_PROBED_ROWS = 64


def output_kind(program: Program, rows: Rows) -> str | None:
    """The output layer's regression, "linear" or "logistic", or None for any other model."""
    if WEIGHT in rows or len(program.blocks) != 1 or program.own_row_sites:
        return None
    rng = np.random.default_rng(0)
    free = (site for site in program.global_sites if not site.held)
    values = {site.name: rng.uniform(0.1, 0.5, site.shape) for site in free}
    probe = take(rows, evenly(count_rows(rows), _PROBED_ROWS))
    alike, linear, logistic = _output_is_response(program, values, probe)
    if not alike:
        return None
    return "linear" if linear else "logistic" if logistic else None


def require_regression(program: Program, rows: Rows, method: str, remedy: str) -> str:
    """The kind of the output layer, or an error that says that `method` does not fit the model."""
    kind = output_kind(program, rows)
    if kind is None:
        raise ValueError(
            f"{method} needs a model with one StoNet, whose output is itself the mean of a normal "
            f"response or the logits of classes, and no weights or offset. For this model, use "
            f"{remedy}."
        )
    return kind


def working_loss(kind: str, output: Array, y: Array) -> Array:
    """Each row's loss at unit output variance: half the squared error, or the cross-entropy.

    `output` is (row, output).
    """
    if kind == "linear":
        return 0.5 * ((y.reshape(output.shape) - output) ** 2).sum(axis=1)
    if output.shape[1] == 1:
        return jax.nn.softplus(output[:, 0]) - y * output[:, 0]
    return -jnp.take_along_axis(jax.nn.log_softmax(output), y[:, None].astype(int), axis=1)[:, 0]


@compiled(static=1, brief=True)
def _output_is_response(program: Program, values: Values, rows: Rows) -> tuple[Any, Any, Any]:
    """Whether rows weigh alike, and the output is the response's location, or its logits."""
    run = program.run(values, rows)
    own = by_row(run.response.log_prob(rows[program.target]), count_rows(rows))
    scale = run.log_likelihood @ own / (own @ own)
    alike = jnp.allclose(run.log_likelihood, scale * own, rtol=1e-3, atol=1e-4)
    fn = run.response.base_dist if isinstance(run.response, dist.Independent) else run.response
    output = run.passes[program.blocks[0].name].output
    binary = isinstance(fn, dist.BernoulliLogits) and output.ndim == 1
    if binary or isinstance(fn, dist.CategoricalLogits):
        return alike, False, jnp.array_equal(fn.logits, output)
    if not isinstance(fn, dist.Normal | dist.StudentT | JohnsonSU) or fn.loc.shape != output.shape:
        return alike, False, False
    return alike, jnp.allclose(fn.loc, output, rtol=1e-5, atol=1e-6), False
