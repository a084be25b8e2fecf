"""Figures for chains that keep to modes of their own, and are pooled.

Each start then counts as one draw of a mode, and errors come from the scatter between starts.
Chains that share one are a superchain, and are pooled first.
"""

import numpy as np
from scipy.special import ndtri

from pp_stonet.posterior.diagnostics import ENDS, judged, rhat, superchains, varying
from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.runtime.rows import Values

_WIDTH = float(np.ptp(ndtri(ENDS)))  # of an interval, in normal scores
_NEAR_AN_END = 0.6  # likewise
_MOST_CHAINS = 8  # whose own mixing is judged


def within_chains(means: np.ndarray) -> Values:
    """From (chain, draw, row, ...): the R-hat between a chain's halves, and the error of ends."""
    chains, entries = len(means), varying(judged(means))
    if not len(entries):
        return {"rhat_within": np.nan}
    within = [rhat(entries[:, [chain]]) for chain in range(min(chains, _MOST_CHAINS))]
    figures: Values = {"rhat_within": float(np.median(within))}
    if (starts := superchains(chains)) > 1:
        entries = entries.reshape(len(entries), starts, -1)
        width = np.ptp(np.quantile(entries, ENDS, axis=(1, 2)), axis=0)
        scatter = np.quantile(entries, ENDS, axis=2).std(axis=2, ddof=1).max(axis=0)
        errors = np.quantile(scatter / np.maximum(width, 1e-300), [0.5, 0.9]) / np.sqrt(starts)
        figures["mcse_ends"], figures["mcse_ends_worst_tenth"] = errors.tolist()
    return figures


def pooled_error(found: Pointwise, chains: int) -> float | None:
    """The Monte Carlo error of an interval's end for a new response, over the interval's width.

    It is in normal scores, at the rows whose response lies near an end. For classes it is the
    error of the least certain probability. Both are root mean squares over the rows.
    """
    if (starts := superchains(chains)) == 1:
        return None

    def by_start(values: np.ndarray) -> np.ndarray:
        return values.reshape(starts, len(values) // starts, len(values[0]), -1).mean(1, float)

    if found.cdf is not None and found.most_cdf is None:
        scores = ndtri(by_start(found.cdf).clip(1e-4, 1 - 1e-4))
        near = np.abs(np.abs(scores.mean(axis=0)) - _WIDTH / 2) < _NEAR_AN_END
        squares = scores.var(axis=0, ddof=1)[near if near.any() else ...] / _WIDTH**2
    elif found.variance is None:
        squares = by_start(found.mean).var(axis=0, ddof=1).max(axis=1)
    else:
        variance = by_start(found.variance).mean(axis=0) + by_start(found.mean).var(axis=0)
        squares = by_start(found.mean).var(axis=0, ddof=1) / variance / _WIDTH**2
    return float(np.sqrt(squares.mean() / starts))
