"""Which inputs the sparse estimates really use, for a fit that has no posterior.

A penalty that predicts best leaves a few false inputs with small weights. So an input is chosen
only if the fit would miss it, by the extended BIC.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, sample_of, weights_of

_MOST_ROWS = 16_384
_MOST_CANDIDATES = 500


def choose_inputs(
    program: Program,
    block: Layout,
    estimates: Rows,
    rows: Rows,
    importance: np.ndarray,
    dispersion: float,
) -> np.ndarray:
    """A mask of the chosen inputs, given each estimate's `importance` (start, input).

    An input's statistic is the rise in deviance when it is held at its mean, averaged over the
    starts, times the share of its variance that the other chosen inputs do not explain. In a
    linear model that is the square of its t statistic. The weakest input is dropped until all
    exceed `log n + 2 log p`, or for a set of levels the chi-squared quantile with the same tail.
    The deviance is divided by `dispersion`, which undoes overfitting and any temperature.
    """
    count = weights_of(rows).sum()
    padded, share = sample_of(rows, _MOST_ROWS)
    strength = importance.mean(axis=0)
    candidates = [i for i in np.argsort(-strength)[:_MOST_CANDIDATES] if strength[i] > 0]
    owner = np.array(block.owner)

    def deviance(held: np.ndarray) -> tuple[float, np.ndarray]:
        value, inputs = _deviance(program, block, dict(estimates), padded, share, held)
        return float(value) * count / dispersion, inputs

    whole, inputs = deviance(np.zeros(len(block.inputs), bool))
    rise = {i: deviance(np.arange(len(block.inputs)) == i)[0] - whole for i in candidates}
    tail = scipy.stats.chi2.sf(math.log(max(count, 2)) + 2 * math.log(len(block.inputs)), 1)
    needed = scipy.stats.chi2.isf(tail, np.maximum(np.bincount(owner) - 1, 1))
    margin = {i: rise[i] / needed[i] for i in candidates if rise[i] > needed[i]}
    X = np.asarray(inputs, float)[share > 0]
    while margin:
        own = _unexplained(X, share[share > 0], owner, list(margin)) * np.array(
            list(margin.values())
        )
        if own.min() > 1:
            break
        del margin[list(margin)[int(np.argmin(own))]]
    return np.isin(np.arange(len(block.inputs)), list(margin))


def _unexplained(
    X: np.ndarray, share: np.ndarray, owner: np.ndarray, inputs: list[int]
) -> np.ndarray:
    """For each input, the share of its variance left after regressing it on the others."""
    columns = np.isin(owner, inputs)
    covariance = np.atleast_2d(np.cov(X[:, columns], rowvar=False, aweights=share))
    # The ridge keeps copies, and levels that sum to one, invertible.
    precision = np.linalg.inv(covariance + 1e-10 * covariance.max() * np.eye(len(covariance)))
    blocks = [np.ix_(owner[columns] == i, owner[columns] == i) for i in inputs]
    return np.array([np.linalg.inv(precision[b]).trace() / covariance[b].trace() for b in blocks])


@compiled(static=2)
def _deviance(
    program: Program, block: Layout, estimates: Rows, rows: Rows, share: Array, held: Array
) -> tuple[Array, Array]:
    """The estimates' mean deviance a row with the `held` inputs at their means; the inputs."""
    own = program.own_row_sites

    def one(values: Values) -> tuple[Array, Array]:
        called = program.run(values, rows, draw=own).passes[block.name]
        values, inputs = dict(values), called.inputs
        for layer, regression in enumerate(called.layers, 1):
            paths = block.into(layer)
            ends = np.cumsum([len(path.owner) for path in paths])
            centres = jnp.split(share @ regression.design, ends[:-1])
            for path, centre in zip(paths, centres, strict=True):
                if path.from_inputs:
                    gone = held[np.array(path.owner)]
                    values[block.bias(layer)] += (gone * centre) @ values[path.weight]
                    values[path.weight] *= ~gone[:, None]
        return -2 * (share * program.run(values, rows, draw=own).log_likelihood).sum(), inputs

    deviances, inputs = jax.lax.map(one, dict(estimates))
    return deviances.mean(), inputs[0]
