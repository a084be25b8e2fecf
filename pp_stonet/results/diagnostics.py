"""Whether a fit can be trusted: the figures, and what they mean in words.

Weights are never diagnosed, since hidden units permute and change sign between chains.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import ndtri, softmax
from scipy.stats import rankdata

from pp_stonet.model.rows import evenly
from pp_stonet.posterior.pointwise import Pointwise

RHAT_GOOD = 1.05
_RHAT_BAD = 1.5
# Where there is almost no noise, chains differ by many times their own spread and still by little.
_NEGLIGIBLE_DIFFERENCE = 0.05  # of the predictions' spread between rows
_LEAST_ESS = 100
_LEAST_DRAWS = 100
_MOST_DIVERGENT = 0.1
_LEVEL = 0.9
_LEAST_COVERAGE = 0.85
_DIAGNOSED_ROWS = 200


def rhat(values: np.ndarray) -> np.ndarray:
    """Rank-normalised split R-hat of an array (chain, draw, ...), as one value a quantity."""
    return np.nan_to_num(split_gelman_rubin(_normal_scores(values)), nan=1.0, posinf=1e6)


def measure(
    found: Pointwise, posterior: Mapping[str, np.ndarray], stats: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """The figures of a posterior. `posterior` holds identifiable quantities, (chain, draw, ...)."""
    chains, draws = stats["diverging"].shape
    rows = evenly(len(found.kept), _DIAGNOSED_ROWS)
    means = found.mean[:, rows].reshape(chains, draws, -1)
    with np.errstate(all="ignore"):
        ess = np.nan_to_num(effective_sample_size(_normal_scores(means)), nan=1.0)
        figures = {
            "rhat_predictions": float(np.median(rhat(means))),
            "chain_difference": _chain_difference(found.mean[:, rows], chains),
            "ess_predictions": float(np.median(np.abs(ess))),
            "rhat": {name: float(np.median(rhat(value))) for name, value in posterior.items()},
        }
    return figures | {
        "chains": chains,
        "draws": draws,
        "divergent_share": float(stats["diverging"].mean()),
        "loo_coverage": None if found.cdf is None else _loo_coverage(found, found.cdf),
        "diagnosed_rows": len(found.kept),
    }


def repeats_rows(figures: Mapping[str, Any]) -> bool:
    """Whether rows have weights or groups, so that leaving one out leaves its repeats in."""
    return figures["effective_rows"] != figures["rows"] or figures["group_correlation"] is not None


def judge(figures: Mapping[str, Any]) -> dict[str, Any]:
    """The verdict: `problems` make a fit untrustworthy, and `cautions` limit its use."""
    problems: list[str] = []
    cautions: list[str] = []
    if figures["constant_target"]:
        problems.append(
            "The target is constant, so the fit only repeats its value. Check that it is the "
            "right column."
        )
    if figures["optimism"] is None and figures["weights_left"] > figures["rows"] / 4:
        cautions.append(
            f"The sparse estimates keep {figures['weights_left']:,} weights for "
            f"{figures['rows']:,} rows, so their training error, and with it Eve's intervals, "
            'may be too small. Use penalty="auto", which checks on held-out rows.'
        )
    if figures["inputs"] > figures["rows"] and figures["noise_floor"]:
        cautions.append(
            "There are more inputs than rows, so the training rows cannot check the intervals, "
            "and the least noise was set from held-out rows. Check them with ps.kfold."
        )
    elif figures["inputs"] > figures["rows"]:
        # Leave-one-out weights fail here, and chains can settle where the rows are interpolated.
        (problems if "chains" in figures else cautions).append(
            "There are more inputs than rows, where intervals can cover far too little and the "
            "training rows cannot show it. Use conformalize on held-out rows, or check with "
            "ps.kfold."
        )
    if "chains" not in figures:
        cautions.append(
            "No posterior was sampled, so nothing checks the intervals, and only Eve's law, where "
            "it suits the model, gives any. Leave draws at its default for posterior intervals."
        )
    else:
        for serious, text in _judge_chains(figures):
            (problems if serious else cautions).append(text)
    return {"trusted": not problems, "problems": problems, "cautions": cautions, **figures}


def _judge_chains(figures: Mapping[str, Any]) -> list[tuple[bool, str]]:
    found = []
    longer = f"Run longer chains, with draws={max(4 * figures['draws'], 250)}."
    value, ess = figures["rhat_predictions"], figures["ess_predictions"]
    if figures["chains"] * figures["draws"] < _LEAST_DRAWS:
        found.append((True, f"There are too few draws to place an interval's ends. {longer}"))
    elif value > _RHAT_BAD and not figures["chain_difference"] < _NEGLIGIBLE_DIFFERENCE:
        found.append(
            (True, f"The chains disagree on the predictions (R-hat {value:.2f}). {longer}")
        )
    elif value > RHAT_GOOD or ess < _LEAST_ESS:
        found.append(
            (
                False,
                f"The chains have not fully mixed (predictions: R-hat {value:.2f} and {ess:.0f} "
                f"effective draws; the goals are {RHAT_GOOD} and {_LEAST_ESS}). "
                "Intervals pool their "
                f"differences, but those for the mean and for importances are rough. {longer}",
            )
        )
    if slow := [name for name, value in figures["rhat"].items() if value > 1.2]:
        lead = "These have not mixed:" if found else "The predictions have mixed, but not"
        found.append((False, f"{lead} {', '.join(slow)} (R-hat > 1.2). {longer}"))
    if figures["failed_chains"]:
        text = (
            f"{figures['failed_chains']} chain(s) diverged, stuck or strayed, even when run again."
        )
        found.append((True, f"{text} Try another seed, or prior='laplace'."))
    if figures["chains"] == 1:
        found.append((False, "One chain cannot reveal a second mode. Use chains=4."))
    if (share := figures["divergent_share"]) > 0.01:
        found.append(
            (
                share > _MOST_DIVERGENT,
                f"{share:.0%} of the transitions diverged, so part of the posterior may be missed. "
                "Try prior='laplace'; in a model of your own, write scales non-centred.",
            )
        )
    coverage = figures["loo_coverage"]
    allowance = 2 * np.sqrt(_LEVEL * (1 - _LEVEL) / figures["diagnosed_rows"])
    if coverage is not None and coverage < _LEAST_COVERAGE - allowance:
        found.append(
            (
                True,
                f"90% intervals cover only {coverage:.0%} of left-out training rows. "
                "Use a smaller network (hidden=), or another family.",
            )
        )
    return found


def _chain_difference(means: np.ndarray, chains: int) -> float:
    """The spread of the chains' predictions at one row, over the spread between rows."""
    by_chain = means.reshape(chains, -1, *means.shape[1:]).mean(axis=1, dtype=float)
    return float(np.sqrt(by_chain.var(axis=0).mean() / by_chain.mean(axis=0).var(axis=0).mean()))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    pooled = values.reshape(values.shape[0] * values.shape[1], -1)
    scores = ndtri((rankdata(pooled, axis=0) - 0.375) / (len(pooled) + 0.25))
    return scores.reshape(*values.shape[:2], -1)


def loo_weights(log_likelihood: np.ndarray) -> np.ndarray:
    """The weights (draw, row) of the draws when a row is left out; each row's sum to 1.

    They are truncated at sqrt(draws) times their mean. That needs no ArviZ, and flatters rows
    that the network has memorised, so it can only ever raise an alarm.
    """
    weights = np.minimum(softmax(-log_likelihood, axis=0), len(log_likelihood) ** -0.5)
    return weights / weights.sum(axis=0)


def _loo_coverage(found: Pointwise, cdf: np.ndarray) -> float:
    """The share of rows inside their leave-one-out 90% interval."""
    pit = np.einsum("dr,dr...->r...", loo_weights(found.log_likelihood), cdf)
    return float(np.mean(np.abs(pit - 0.5) <= _LEVEL / 2))
