"""Which inputs the sparse estimates really use.

A penalty that predicts best leaves a few false inputs with small weights. So an input is chosen
only if the fit would miss it, by the extended BIC.
"""

import math
from functools import partial

import jax
import numpy as np
from jax import Array
from scipy.stats import chi2

from pp_stonet.model.evaluate import Draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import count_rows, evenly, pad, padded_size, take

_MOST_ROWS = 16_384
_MOST_CANDIDATES = 500


def choose_inputs(
    program: Program,
    block: Layout,
    estimates: Draws,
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
    count = count_rows(rows)
    subset = take(rows, evenly(count, _MOST_ROWS))
    used = count_rows(subset)
    padded, real = pad(subset), np.arange(padded_size(used)) < used
    strength = importance.mean(axis=0)
    candidates = [i for i in np.argsort(-strength)[:_MOST_CANDIDATES] if strength[i] > 0]
    owner = np.array(block.owner)

    def deviance(held: np.ndarray) -> tuple[float, np.ndarray]:
        value, inputs = _deviance(program, block, dict(estimates), padded, real, held)
        return float(value) * count / used / dispersion, inputs

    whole, inputs = deviance(np.zeros(len(owner), bool))
    rise = {i: deviance(owner == i)[0] - whole for i in candidates}
    tail = chi2.sf(math.log(count) + 2 * math.log(len(block.inputs)), 1)
    needed = chi2.isf(tail, np.maximum(np.bincount(owner) - 1, 1))
    margin = {i: rise[i] / needed[i] for i in candidates if rise[i] > needed[i]}
    X = np.asarray(inputs, float)[:used]
    while margin:
        own = _unexplained(X, owner, list(margin)) * np.array(list(margin.values()))
        if own.min() > 1:
            break
        del margin[list(margin)[int(np.argmin(own))]]
    return np.isin(np.arange(len(block.inputs)), list(margin))


def _unexplained(X: np.ndarray, owner: np.ndarray, inputs: list[int]) -> np.ndarray:
    """For each input, the share of its variance left after regressing it on the others."""
    columns = np.isin(owner, inputs)
    covariance = np.atleast_2d(np.cov(X[:, columns], rowvar=False))
    # The ridge keeps copies, and levels that sum to one, invertible.
    precision = np.linalg.inv(covariance + 1e-10 * covariance.max() * np.eye(len(covariance)))
    blocks = [np.ix_(owner[columns] == i, owner[columns] == i) for i in inputs]
    return np.array([np.linalg.inv(precision[b]).trace() / covariance[b].trace() for b in blocks])


@partial(jax.jit, static_argnums=(0, 1))
def _deviance(
    program: Program, block: Layout, estimates: Draws, rows: Rows, real: Array, held: Array
) -> tuple[Array, Array]:
    """The mean deviance of the estimates with the `held` columns at their means, and the inputs."""
    own = program.own_row_sites

    def one(values: Values) -> tuple[Array, Array]:
        inputs = program.run(values, rows, draw=own).passes[block.name].inputs
        centre = held * (real @ inputs) / real.sum()
        values = dict(values)
        for layer in range(1, block.depth + 2):
            for path in (path for path in block.into(layer) if path.from_inputs):
                values[block.bias(layer)] += centre @ values[path.weight]
                values[path.weight] *= ~held[:, None]
        return -2 * (real * program.run(values, rows, draw=own).log_likelihood).sum(), inputs

    deviances, inputs = jax.lax.map(one, dict(estimates))
    return deviances.mean(), inputs[0]
