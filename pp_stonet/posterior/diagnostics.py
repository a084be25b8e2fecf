"""Convergence and leave-one-out diagnostics, from arviz-stats.

Weights are never diagnosed, since hidden units permute and change sign between chains.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.runtime.rows import Values, evenly

LOO_LEVEL = 0.9
_MOST_ENTRIES = 200  # of one variable, evenly spaced
_LEAST_PSIS_DRAWS = 25  # a tail of 5


def prediction_figures(means: np.ndarray, shape: tuple[int, ...], scale: Any) -> dict[str, float]:
    """Medians over rows, for pooled `means` (draw, row, ...) from chains of `shape`."""
    means = means[:, evenly(means.shape[1], _MOST_ENTRIES)].astype(float)
    entries = _varying((scale * means).reshape(*shape, -1))
    by_chain = means.reshape(*shape, *means.shape[1:]).mean(axis=1)
    with np.errstate(all="ignore"):
        difference = by_chain.var(axis=0).mean() / by_chain.mean(axis=0).var(axis=0).mean()
    return {
        "rhat_predictions": _median(rhat(entries)),
        "ess_predictions": _median(_each("ess", entries, method="bulk")),
        "ess_tail_predictions": _median(_each("ess", entries, method="tail", prob=(0.05, 0.95))),
        "mcse_predictions": _median(_each("mcse", entries, method="mean")),
        # The spread of the chains' predictions at one row, over the spread between rows.
        "chain_difference": float(np.sqrt(difference)),
    }


def posterior_figures(found: Pointwise, posterior: Values, temperature: float | None) -> Values:
    """R-hat of each variable (chain, draw, ...), and the leave-one-out figures.

    `temperature` is the likelihood's, or None where leave-one-out does not apply.
    """
    variables, draws = {name: _varying(x) for name, x in posterior.items()}, len(found.mean)
    ess = _each("ess", np.concatenate(list(variables.values())), method="mean")
    figures: Values = {
        "rhat": {name: _median(rhat(value)) for name, value in variables.items()},
        "constant": [name for name, value in variables.items() if not len(value)],
        "diagnosed_rows": len(found.kept),
        "relative_efficiency": float(ess.mean()) / draws if len(ess) else np.nan,
    } | dict.fromkeys(("loo_coverage", "high_pareto_k", "max_pareto_k"))
    if temperature is not None:
        weights, k = psis(found.log_likelihood / temperature, figures["relative_efficiency"])
        figures |= {"high_pareto_k": high_share(k, draws), "max_pareto_k": float(k.max())}
        if found.cdf is not None:
            pit = np.einsum("dr,dr...->r...", weights, found.cdf)
            figures["loo_coverage"] = float(np.mean(np.abs(pit - 0.5) <= LOO_LEVEL / 2))
    return figures


def rhat(entries: np.ndarray) -> np.ndarray:
    """Rank-normalised, folded split R-hat of (entry, chain, draw). One chain's halves are two."""
    if entries.shape[1] == 1:
        half = entries.shape[2] // 2
        entries = np.concatenate([entries[..., :half], entries[..., -half:]], axis=1)
    return _each("rhat", entries, method="rank")


def psis(log_likelihood: np.ndarray, efficiency: Any) -> tuple[np.ndarray, np.ndarray]:
    """Pareto-smoothed leave-one-out weights (draw, row), which sum to 1, and each row's k."""
    weights = softmax(-log_likelihood.astype(float), axis=0)
    k, known = np.full(weights.shape[1], np.inf), efficiency and np.isfinite(efficiency)
    for row, own in enumerate(log_likelihood.T.astype(float)):
        if len(own) < _LEAST_PSIS_DRAWS or not np.isfinite(own).all():
            continue
        try:
            with np.errstate(all="ignore"):
                smoothed, k[row] = _arviz().psislw(own, r_eff=efficiency if known else 1.0)
            weights[:, row] = np.exp(smoothed)
        except ValueError:  # the tail is tied: by a stuck chain, unless all weights are equal
            k[row] = np.inf if np.ptp(own) else -np.inf
    return weights, np.where(np.isnan(k), np.inf, k)


def high_share(k: np.ndarray, draws: int) -> float:
    """The share of rows whose k is above the threshold of Vehtari et al. (2024)."""
    return float(np.mean(k > min(1 - 1 / np.log10(draws), 0.7)))


def _arviz() -> Any:
    from arviz_stats.base import array_stats  # slow to import, and predictions do without it

    return array_stats


def _varying(values: np.ndarray) -> np.ndarray:
    """The entries (entry, chain, draw) that are not one number in every draw."""
    flat = values.reshape(*values.shape[:2], -1)
    flat = np.moveaxis(flat[..., evenly(flat.shape[2], _MOST_ENTRIES)], 2, 0).astype(float)
    return flat[(flat != flat[:, :1, :1]).any(axis=(1, 2))]


def _each(diagnostic: str, entries: np.ndarray, **options: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        return getattr(_arviz(), diagnostic)(entries, **options) if len(entries) else np.empty(0)


def _median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else np.nan
