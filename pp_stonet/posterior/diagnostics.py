"""Convergence and leave-one-out diagnostics, from arviz-stats.

Weights are never diagnosed, since hidden units permute and change sign between chains.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import softmax

from pp_stonet.posterior.pointwise import Pointwise, randomised_pit
from pp_stonet.runtime.rows import Values, evenly

LOO_LEVEL = 0.9
MOST_HIGH_K = 0.05  # a greater share of such rows could hide a shortfall in that level
MOST_LEFT_OUT = 5000  # rows, which measure a coverage to within half a point
# The thresholds of Vehtari et al. (2021), which ArviZ uses.
RHAT_GOAL, ESS_GOAL = 1.01, 400
_BENEFIT_OF_DOUBT = 0.75  # for the error of an estimated ESS
_MOST_ENTRIES = 100  # rows, evenly spaced; or the entries of a variable that vary most
ENDS = (0.05, 0.95)
_LEAST_PSIS_DRAWS = 25  # a tail of 5
_LEAST_SUPERCHAINS = 4
_EQUAL_WEIGHTS = 0.01  # the range of their logarithms


def mixing_figures(means: np.ndarray, posterior: Values, scale: Any) -> Values:
    """The convergence of `means` (chain, draw, row, ...), and of each variable (chain, draw, ...).

    `scale` takes the means to the target's units.
    """
    means = judged(means)
    entries, by_chain = varying(scale * means), means.mean(axis=1)
    rhats, (bulk, tail) = rhat(entries), sample_sizes(entries)
    nested = superchains(len(means)) < len(means)
    with np.errstate(all="ignore"):
        difference = by_chain.var(axis=0).mean() / by_chain.mean(axis=0).var(axis=0).mean()
        width = np.array([np.ptp(np.quantile(entry, ENDS)) for entry in entries])
        errors = [_quantile_error(entries, end) / width for end in ENDS]
    variables = {name: varying(x) for name, x in posterior.items()}
    each = {name: _convergence(x) for name, x in variables.items()}
    moving = {name: x for name, x in variables.items() if len(x)}
    figures: Values = {
        "rhat_predictions": _quantile(rhats, 0.5),
        "ess_predictions": _quantile(bulk, 0.5),
        "ess_tail_predictions": _quantile(tail, 0.5),
        "mcse_predictions": _quantile(_each("mcse", entries, method="mean"), 0.5),
        "rhat_worst_tenth": _quantile(_convergence(entries) if nested else rhats, 0.9),
        "superchains": superchains(len(means)) if nested else None,
        "ess_worst_tenth": _quantile(np.minimum(bulk, tail), 0.1),
        "mcse_ends": _quantile(np.maximum(*errors), 0.5),
        "mcse_ends_worst_tenth": _quantile(np.maximum(*errors), 0.9),
        # The spread of the chains' predictions at one row, over the spread between rows.
        "chain_difference": float(np.sqrt(difference)),
        "rhat": {name: _quantile(x, 0.5) for name, x in each.items()},
        "max_rhat": {name: float(each[name].max()) for name in moving},
        "min_ess": {name: float(np.min(sample_sizes(x))) for name, x in moving.items()},
        "constant": [name for name in variables if name not in moving],
    }
    rows = meets_goals(figures["rhat_worst_tenth"], figures["ess_worst_tenth"])
    return figures | {"converged": rows and not unconverged(figures)}


def superchains(chains: int) -> int:
    """The number of runs of chains that share a start. Few chains share none."""
    shared = [k for k in range(_LEAST_SUPERCHAINS, math.isqrt(chains) + 1) if chains % k == 0]
    return max(shared, default=chains)


def _convergence(entries: np.ndarray) -> np.ndarray:
    """R-hat; or for superchains the nested R-hat (Margossian et al., 2024)."""
    chains = entries.shape[1]
    if (count := superchains(chains)) == chains:
        return rhat(entries)
    nested = _each("rhat_nested", entries, superchain_ids=np.arange(chains) // (chains // count))
    return np.where(np.isfinite(entries).all(axis=(1, 2)), nested, np.nan)


def may_have_converged(means: np.ndarray, scale: Any) -> bool:
    """One of the conditions of `mixing_figures`, which takes a small part of its time."""
    return _quantile(_convergence(varying(scale * judged(means))), 0.9) <= RHAT_GOAL


def on_course(figures: Mapping[str, Any], growth: float) -> bool:
    """Whether the chains could converge at `growth` times their length, by `mixing_figures`."""
    least = min([figures["ess_worst_tenth"], *figures["min_ess"].values()])
    return growth * least >= _BENEFIT_OF_DOUBT * ESS_GOAL


def meets_goals(rhat: float, ess: float) -> bool:
    return rhat <= RHAT_GOAL and ess >= ESS_GOAL


def unconverged(figures: Mapping[str, Any]) -> list[str]:
    """The variables of which some entry misses the goals."""
    return [k for k, x in figures["max_rhat"].items() if not meets_goals(x, figures["min_ess"][k])]


def leave_one_out(
    found: Pointwise, y: np.ndarray, posterior: Values, temperature: float | None
) -> tuple[Values, np.ndarray | None]:
    """Figures, and the weights. `temperature` is the likelihood's, or None if none apply."""
    entries, draws = np.concatenate([varying(x) for x in posterior.values()]), len(found.mean)
    ess = _each("ess", entries, method="mean")
    figures: Values = {
        "relative_efficiency": float(ess.mean()) / draws if len(ess) else np.nan,
    } | dict.fromkeys(("loo_coverage", "high_pareto_k", "max_pareto_k"))
    weights = None
    if temperature is not None:
        weights, k = psis(found.log_likelihood / temperature, figures["relative_efficiency"])
        figures |= {"high_pareto_k": high_share(k, draws), "max_pareto_k": float(k.max())}
        figures["loo_coverage"] = coverage(found, y, weights)
    return figures, weights


def coverage(found: Pointwise, y: np.ndarray, weights: np.ndarray) -> float | None:
    pit = randomised_pit(found, y, weights)
    return None if pit is None else float(np.mean(np.abs(pit - 0.5) <= LOO_LEVEL / 2))


def rhat(entries: np.ndarray) -> np.ndarray:
    """Rank-normalised, folded split R-hat of (entry, chain, draw). One chain's halves are two."""
    if entries.shape[1] == 1:
        half = entries.shape[2] // 2
        entries = np.concatenate([entries[..., :half], entries[..., -half:]], axis=1)
    finite = np.isfinite(entries).all(axis=(1, 2))  # ranks would hide an infinite draw
    return np.where(finite, _each("rhat", entries, method="rank"), np.nan)


def psis(log_likelihood: np.ndarray, efficiency: Any) -> tuple[np.ndarray, np.ndarray]:
    """Pareto-smoothed leave-one-out weights (draw, row), which sum to 1, and each row's k."""
    weights = softmax(-log_likelihood.astype(float), axis=0)
    k, known = np.full(weights.shape[1], np.inf), efficiency and np.isfinite(efficiency)
    for row, own in enumerate(log_likelihood.T.astype(float)):
        if len(own) < _LEAST_PSIS_DRAWS or not np.isfinite(own).all():
            continue
        if row and np.array_equal(own, log_likelihood[:, row - 1]):  # a weighted row's repeat
            weights[:, row], k[row] = weights[:, row - 1], k[row - 1]
            continue
        with suppress(ValueError), np.errstate(all="ignore"):
            smoothed, shape = _arviz().psislw(own, r_eff=efficiency if known else 1.0)
            if np.isfinite(smoothed).all() and not np.isnan(shape):
                weights[:, row], k[row] = np.exp(smoothed), shape
                continue
        # The tail is tied: by a stuck chain, unless the weights are all but equal.
        k[row] = np.inf if np.ptp(own) > _EQUAL_WEIGHTS else -np.inf
    return weights, k


def high_share(k: np.ndarray, draws: int) -> float:
    """The share of rows whose k is above the threshold of Vehtari et al. (2024)."""
    return float(np.mean(k > min(1 - 1 / np.log10(draws), 0.7)))


def _arviz() -> Any:
    from arviz_stats.base import array_stats  # slow to import, and predictions do without it

    return array_stats


def judged(means: np.ndarray) -> np.ndarray:
    return means[:, :, judged_rows(means.shape[2])].astype(float)


def judged_rows(count: int) -> np.ndarray:
    return evenly(count, _MOST_ENTRIES)


def varying(values: np.ndarray) -> np.ndarray:
    """The entries (entry, chain, draw) that are not one number in every draw."""
    flat = np.moveaxis(values.reshape(*values.shape[:2], -1), 2, 0).astype(float)
    if len(flat) > _MOST_ENTRIES:  # NaN sorts last, and so is kept
        flat = flat[np.argsort(flat.std(axis=(1, 2)))[-_MOST_ENTRIES:]]
    return flat[(flat != flat[:, :1, :1]).any(axis=(1, 2))]


def sample_sizes(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bulk and the tail effective sample size."""
    return _each("ess", entries, method="bulk"), _each("ess", entries, method="tail", prob=ENDS)


def _quantile_error(entries: np.ndarray, share: float) -> np.ndarray:
    """The larger of ArviZ's MCSE of a quantile, and that from its scatter between half chains.

    ArviZ sums autocorrelations until they turn negative, which is too soon for a chain that keeps
    its momentum, and so swings.
    """
    count, chains, draws = entries.shape
    halves = entries[..., : draws // 2 * 2].reshape(count, 2 * chains, draws // 2)
    scatter = np.quantile(halves, share, axis=2).std(axis=1, ddof=1) / np.sqrt(2 * chains)
    return np.maximum(_each("mcse", entries, method="quantile", prob=share), scatter)


def _each(diagnostic: str, entries: np.ndarray, **options: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        return getattr(_arviz(), diagnostic)(entries, **options) if len(entries) else np.empty(0)


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share)) if len(values) else np.nan
