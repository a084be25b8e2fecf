"""What a family's other parameters add to an Eve's-law interval.

The cutpoints, or the coefficients of a formula for `psi`, are one more regression beside the
neurons. Their covariance is the inverse of their information, and the delta method carries it to a
quantity on a scale where that has no bounds.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from scipy.special import expit, logit

from pp_stonet.intervals.output_neuron import quantity
from pp_stonet.model.program import Program, Run
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, chunks, count_rows, padded_size, weights_of

_CHUNK_ROWS = 4096
_LINKS = {"identity": (np.positive, np.positive), "log": (np.log, np.exp), "logit": (logit, expit)}


def trained_sites(program: Program, values: Values, in_the_neuron: set[str]) -> tuple[str, ...]:
    """The family's parameters and the coefficients that the output neuron does not have."""
    own = (site.name for site in program.global_sites if site.role in ("parameter", "coefficient"))
    return tuple(name for name in own if name in values and name not in in_the_neuron)


def covariance(program: Program, sites: tuple[str, ...], values: Values, rows: Rows) -> np.ndarray:
    """Of the sites, flattened, given the training rows. A direction with no curvature has none."""
    information, total = np.zeros(()), weights_of(rows).sum()
    for chunk, real in chunks(rows, min(_CHUNK_ROWS, padded_size(count_rows(rows)))):
        kept = np.arange(count_rows(chunk)) < real
        share = weights_of(chunk)[:real].sum() / total
        information = information + _information(program, sites, values, chunk, kept, share)
    curvatures, vectors = np.linalg.eigh(np.asarray(information, float))
    vectors, curvatures = vectors[:, curvatures > 0], curvatures[curvatures > 0]
    return (vectors / curvatures) @ vectors.T


@compiled(static=3, brief=True)
def jacobian(
    program: Program, sites: tuple[str, ...], of: str, values: Values, rows: Rows
) -> Array:
    """A quantity's derivatives (row, component, flattened sites)."""
    flat, run_at = _around(program, sites, values, rows)
    return jax.jacfwd(lambda x: quantity(run_at(x), of))(flat)


def widened(interval: np.ndarray, half: np.ndarray, link: str) -> np.ndarray:
    """An `Interval`'s fields, with a further half-width added in quadrature on a link's scale."""
    (forward, back), value = _LINKS[link], interval[0]
    slope = {"identity": 1.0, "log": value, "logit": value * (1 - value)}[link]
    with np.errstate(all="ignore"):  # at a bound, where the ends are left as they are
        centre, ends = forward(value), forward(interval[2:])
        ends = back(centre + np.reshape([-1, 1], (2, 1, 1)) * np.hypot(ends - centre, half / slope))
    return np.concatenate(
        [interval[:2], np.where((half > 0) & ~np.isnan(ends), ends, interval[2:])]
    )


def _around(
    program: Program, sites: tuple[str, ...], values: Values, rows: Rows
) -> tuple[Array, Callable[[Array], Run]]:
    flat, unravel = ravel_pytree({name: values[name] for name in sites})
    return flat, lambda x: program.run(values | unravel(x), rows)


@compiled(static=2, brief=True)
def _information(
    program: Program, sites: tuple[str, ...], values: Values, rows: Rows, kept: Array, share: Array
) -> Array:
    """Of the `kept` rows, with their `share` of the prior's."""
    flat, run_at = _around(program, sites, values, rows)

    def loss(x: Array) -> Array:
        run = run_at(x)
        prior = sum(run.log_prior[name] for name in sites)
        return -jnp.where(kept, run.log_likelihood, 0).sum() - share * prior

    return jax.hessian(loss)(flat)
