"""Whether a fit can be trusted, from its figures and in words."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from pp_stonet.posterior.diagnostics import LOO_LEVEL

_RHAT_GOOD = 1.05
_RHAT_BAD = 1.5
# Where there is almost no noise, chains differ by many times their own spread and still by little.
_NEGLIGIBLE_DIFFERENCE = 0.05  # of the predictions' spread between rows
_LEAST_ESS = 100
_LEAST_DRAWS = 100
_MOST_DIVERGENT = 0.1
_LEAST_COVERAGE = 0.85


def verdict(diagnostics: Mapping[str, Any]) -> str:
    if diagnostics["problems"]:
        return "This fit cannot be trusted. " + " ".join(diagnostics["problems"])
    if diagnostics["cautions"]:
        return "This fit can be used, with care."
    if diagnostics["loo_coverage"] is None:
        return (
            "This fit's chains can be trusted. Its calibration was not checked: use held-out rows."
        )
    return "This fit can be trusted: its chains agree, and left-out rows raise no alarm."


def warn_if_untrusted(diagnostics: Mapping[str, Any], stacklevel: int) -> None:
    """`stacklevel` counts from the caller."""
    if not diagnostics["trusted"]:
        warnings.warn(verdict(diagnostics), stacklevel=stacklevel + 1)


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
    value, bulk = figures["rhat_predictions"], figures["ess_predictions"]
    ess = min(bulk, figures["ess_tail_predictions"])
    if figures["chains"] * figures["draws"] < _LEAST_DRAWS:
        found.append((True, f"There are too few draws to place an interval's ends. {longer}"))
    elif np.isnan([value, bulk]).any():
        text = "R-hat cannot be computed: the predictions are not finite, or never change."
        found.append((True, f"{text} Look for extreme values in the data, or try another seed."))
    elif value > _RHAT_BAD and not figures["chain_difference"] < _NEGLIGIBLE_DIFFERENCE:
        found.append(
            (True, f"The chains disagree on the predictions (R-hat {value:.2f}). {longer}")
        )
    elif value > _RHAT_GOOD or ess < _LEAST_ESS:
        text = (
            f"The chains have not fully mixed (predictions: R-hat {value:.2f} and {ess:.0f} "
            f"effective draws; the goals are {_RHAT_GOOD} and {_LEAST_ESS}). Intervals pool their "
            "differences, but those for the mean and for importances are rough."
        )
        found.append((False, f"{text} {longer}"))
    varying = {name: x for name, x in figures["rhat"].items() if name not in figures["constant"]}
    if slow := [name for name, x in varying.items() if not x <= 1.2]:
        lead = "These have not mixed:" if found else "The predictions have mixed, but not"
        found.append((False, f"{lead} {', '.join(slow)} (R-hat over 1.2, or NaN). {longer}"))
    if figures["failed_chains"]:
        text = f"{figures['failed_chains']} chain(s) diverged, stuck or stayed at a low density"
        found.append((True, f"{text}, even when run again. Try another seed, or prior='laplace'."))
    if figures["chains"] == 1:
        found.append((False, "One chain cannot reveal a second mode. Use chains=4."))
    if (share := figures["divergent_share"]) > 0.01:
        text = f"{share:.0%} of the transitions diverged, so part of the posterior may be missed."
        remedy = "Try prior='laplace'; in a model of your own, write scales non-centred."
        found.append((share > _MOST_DIVERGENT, f"{text} {remedy}"))
    coverage = figures["loo_coverage"]
    allowance = 2 * np.sqrt(LOO_LEVEL * (1 - LOO_LEVEL) / figures["diagnosed_rows"])
    if coverage is not None and coverage < _LEAST_COVERAGE - allowance:
        text = f"90% intervals cover only {coverage:.0%} of left-out training rows."
        found.append((True, f"{text} Use a smaller network (hidden=), or another family."))
    # So many unreliable rows could hide the shortfall that the check above looks for.
    elif coverage is not None and figures["high_pareto_k"] > LOO_LEVEL - _LEAST_COVERAGE:
        text = f"Pareto k is too high for {figures['high_pareto_k']:.0%} of the rows"
        found.append((False, f"{text}, so leave-one-out cannot check the intervals. Use ps.kfold."))
    return found
