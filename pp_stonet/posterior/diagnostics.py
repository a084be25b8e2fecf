"""Convergence and leave-one-out diagnostics, from arviz-stats.

Weights are never diagnosed, since hidden units permute and change sign between chains.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.runtime.rows import evenly

LOO_LEVEL = 0.9
_MOST_ENTRIES = 200  # of one variable, evenly spaced
_LEAST_PSIS_DRAWS = 25  # a tail of 5


def measure(
    found: Pointwise,
    posterior: Mapping[str, np.ndarray],
    stats: Mapping[str, np.ndarray],
    scale: Any,
    temperature: float | None,
) -> dict[str, Any]:
    """The figures of a posterior, whose identifiable quantities are (chain, draw, ...).

    `scale` puts predictions in the target's units. `temperature` is the likelihood's, or None
    where leave-one-out does not apply.
    """
    chains, draws = stats["diverging"].shape
    means = found.mean[:, evenly(len(found.kept), _MOST_ENTRIES)]
    entries = _varying((scale * means.astype(float)).reshape(chains, draws, -1))
    variables = {name: _varying(value) for name, value in posterior.items()}
    ess = _each("ess", np.concatenate(list(variables.values())), method="mean")
    figures = {
        "rhat_predictions": _median(rhat(entries)),
        "ess_predictions": _median(_each("ess", entries, method="bulk")),
        "ess_tail_predictions": _median(_each("ess", entries, method="tail", prob=(0.05, 0.95))),
        "mcse_predictions": _median(_each("mcse", entries, method="mean")),
        "chain_difference": _chain_difference(means, chains),
        "rhat": {name: _median(rhat(value)) for name, value in variables.items()},
        "constant": [name for name, value in variables.items() if not len(value)],
        "chains": chains,
        "draws": draws,
        "divergent_share": float(stats["diverging"].mean()),
        "diagnosed_rows": len(found.kept),
        "relative_efficiency": float(np.nanmean(ess)) / (chains * draws) if len(ess) else 1.0,
    } | dict.fromkeys(("loo_coverage", "high_pareto_k", "max_pareto_k"))
    if temperature is not None:
        weights, k = psis(found.log_likelihood / temperature, figures["relative_efficiency"])
        figures |= {"high_pareto_k": high_share(k, len(weights)), "max_pareto_k": float(k.max())}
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
    k = np.full(weights.shape[1], np.inf)
    for row, own in enumerate(log_likelihood.T.astype(float)):
        if len(own) < _LEAST_PSIS_DRAWS or not np.isfinite(own).all():
            continue
        try:
            with np.errstate(all="ignore"):
                smoothed, k[row] = _arviz().psislw(own, r_eff=efficiency or 1.0)
            weights[:, row] = np.exp(smoothed)
        except ValueError:  # the largest weights are all equal, so there is no tail to fit
            k[row] = -np.inf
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


def _chain_difference(means: np.ndarray, chains: int) -> float:
    """The spread of the chains' predictions at one row, over the spread between rows."""
    by_chain = means.reshape(chains, -1, *means.shape[1:]).mean(axis=1, dtype=float)
    with np.errstate(all="ignore"):
        return float(np.sqrt(by_chain.var(0).mean() / by_chain.mean(0).var(0).mean()))
