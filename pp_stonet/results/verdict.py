"""Whether a fit can be trusted, from its figures and in words."""

import math
import warnings
from collections.abc import Mapping
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any

import numpy as np

from pp_stonet.posterior.diagnostics import (
    ESS_GOAL,
    LOO_LEVEL,
    MOST_HIGH_K,
    MOST_LEFT_OUT,
    RHAT_GOAL,
    meets_goals,
    unconverged,
)
from pp_stonet.posterior.kernels import KERNELS
from pp_stonet.results.checks import misfit_cautions
from pp_stonet.results.checks.row_order import order_caution
from pp_stonet.spec.description import Remedies

_RHAT_BAD = 1.5
# Latents can absorb what a chain fits badly, so that it stays there, and its intervals are short.
_RHAT_BAD_WITH_LATENTS = 1.1
# Where there is almost no noise, chains differ by many times their own spread and still by little.
_NEGLIGIBLE_DIFFERENCE = 0.05  # of the predictions' spread between rows
# Chains that would need more draws than this for each are too slow to wait for.
_MOST_ADVISED = 20_000
_LEAST_DRAWS = 100
_FEW_DIVERGENT, _MOST_DIVERGENT = 0.01, 0.1
_LEAST_COVERAGE = 0.85
_MOST_POOLED_ERROR = 0.1  # of an interval's width, or of a probability
_MOST_INTEGRATION_ERROR = 0.3  # which costs a leave-one-out score about 0.1 a row
_CONFORMALIZE = "Use conformalize on held-out rows, then method='conformal'."


def verdict(diagnostics: Mapping[str, Any], checked_below: bool = False) -> str:
    if diagnostics["problems"]:
        return "This fit cannot be trusted. " + " ".join(diagnostics["problems"])
    if diagnostics["cautions"]:
        return "This fit can be used, with care."
    state = "have converged" if diagnostics["converged"] else "agree"  # version 0.1.0 asked less
    if diagnostics["loo_coverage"] is None and diagnostics.get("loo_ece") is None:
        unchecked = " Its calibration was not checked: use held-out rows." * (not checked_below)
        return f"This fit's chains can be trusted: they {state}.{unchecked}"
    return f"This fit can be trusted: its chains {state}, and left-out rows raise no alarm."


def warn_if_untrusted(diagnostics: Mapping[str, Any]) -> None:
    """The warning names the line that called into the package."""
    if not diagnostics["trusted"]:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
        ours = takewhile(lambda name: name.startswith("pp_stonet."), modules)
        warnings.warn(verdict(diagnostics), stacklevel=1 + len(list(ours)))


def judge(figures: Mapping[str, Any], remedies: Remedies) -> dict[str, Any]:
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
            f"and the least noise was set from held-out rows. {remedies.check}"
        )
    elif figures["inputs"] > figures["rows"]:
        # Leave-one-out weights fail here, and chains can settle where the rows are interpolated.
        (problems if "chains" in figures else cautions).append(
            "There are more inputs than rows, where intervals can cover far too little and the "
            f"training rows cannot show it. {_CONFORMALIZE}"
        )
    cautions += figures.get("data_cautions", ())
    cautions += order_caution(
        figures.get("serial_correlation"), _left_out(figures), remedies.grouped
    )
    problems += figures.get("overlap_problems", ())
    cautions += [*figures.get("overlap_cautions", ()), *figures.get("model_cautions", ())]
    cautions += misfit_cautions(figures, remedies)
    if "chains" not in figures:
        cautions.append(
            "No posterior was sampled, so nothing checks the intervals, and only Eve's law, where "
            "it suits the model, gives any. Leave draws at its default for posterior intervals."
        )
    else:
        for serious, text in _judge_chains(figures, remedies):
            (problems if serious else cautions).append(text)
    found = {"trusted": not problems, "problems": problems, "cautions": cautions}
    return {**found, **figures, **found}  # the figures may hold an earlier verdict


def _left_out(figures: Mapping[str, Any]) -> int:
    return min(figures.get("diagnosed_rows", 0), MOST_LEFT_OUT)


def _judge_mixing(figures: Mapping[str, Any], remedies: Remedies) -> list[tuple[bool, str]]:
    value, worst, ess = (
        figures[k] for k in ("rhat_predictions", "rhat_worst_tenth", "ess_worst_tenth")
    )
    if figures["converged"]:
        return []
    if figures["chains"] * figures["draws"] < _LEAST_DRAWS:
        return [(True, f"There are too few draws to place an interval's ends. {_go_on(500)}")]
    if np.isnan([value, figures["ess_predictions"]]).any():
        text = "R-hat cannot be computed: the predictions are not finite, or never change."
        return [(True, f"{text} Look for extreme values in the data.")]
    if figures.get("held_out_rows") and figures["mcse_pooled"] is not None:
        return [_judge_pool(figures)]
    remedy = _remedy(figures, remedies)
    if not figures["chain_difference"] < _NEGLIGIBLE_DIFFERENCE:
        text = f"The chains disagree on the predictions (R-hat {value:.2f})"
        if value > _RHAT_BAD_WITH_LATENTS and "log_likelihood_error" in figures:
            text += ", and with row latents their intervals are then often too narrow."
            return [(True, f'{text} {remedy} sampler="nuts" may mix better. {_CONFORMALIZE}')]
        if value > _RHAT_BAD:
            return [(True, f"{text}, which longer chains seldom mend. {_CONFORMALIZE}")]
    lead = "The chains have not converged"
    if meets_goals(worst, ess):
        lead = "The predictions have converged, but not every parameter has"
    name, (rhat, size) = next(iter(shortfalls(figures).items()))
    slowest = f"{name} has R-hat {rhat:.3f} and {size:.0f} effective draws"
    return [(False, f"{lead}: {slowest}, for goals of {RHAT_GOAL} and {ESS_GOAL}. {remedy}")]


def shortfalls(figures: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """The R-hat and the ESS of all that has not converged, the slowest first."""
    found = {
        name: (figures["max_rhat"][name], figures["min_ess"][name]) for name in unconverged(figures)
    }
    if not meets_goals(*(worst := (figures["rhat_worst_tenth"], figures["ess_worst_tenth"]))):
        found["the worst tenth of the rows"] = worst
    return dict(sorted(found.items(), key=lambda item: item[1][1]))


def _judge_pool(figures: Mapping[str, Any]) -> tuple[bool, str]:
    """Chains on a large table seldom meet. What counts is whether others would give the same."""
    error, classes = figures["mcse_pooled"], figures.get("loo_ece") is not None
    text = (
        f"The chains have not converged (R-hat {figures['rhat_predictions']:.2f} between them, and "
        f"{figures['rhat_within']:.2f} within each), and are pooled with equal weights. "
    )
    text += (
        f"The predicted probabilities have a Monte Carlo error of {error:.3f}"
        if classes
        else f"Predictive intervals' ends have a Monte Carlo error of {error:.1%} of the width"
    )
    text += f", and the ends of intervals for the mean {figures['mcse_ends']:.0%} of their width. "
    if not figures["rhat_within"] <= _RHAT_BAD:
        text += "They move too slowly to explore their own modes, so intervals for the mean may be"
        return True, f'{text} too narrow. Use sampler="hmc", or fit.extend(draws=1000).'
    return not error < _MOST_POOLED_ERROR, f"{text}More chains would cut both."


def _remedy(figures: Mapping[str, Any], remedies: Remedies) -> str:
    """ESS grows in proportion to the draws, and R-hat's excess over 1 falls in proportion."""
    rhat = np.nanmax([figures["rhat_worst_tenth"], *figures["max_rhat"].values()])
    ess = np.nanmin([figures["ess_worst_tenth"], *figures["min_ess"].values()])
    if meets_goals(rhat, ess):
        return "Some draws are not finite. Look for an overflow in the model."
    # Both are noisy, so the forecast has a margin.
    factor = 1.5 * max(ESS_GOAL / ess, (rhat**2 - 1) / (RHAT_GOAL**2 - 1))
    if (more := figures["draws"] * (factor - 1)) < _MOST_ADVISED:
        return _go_on(100 * math.ceil(more / 100))
    # A funnel slows the chains long before many transitions diverge.
    funnel = remedies.funnel if 0 < figures["divergent_share"] <= _FEW_DIVERGENT else ""
    return (
        f"They would need over {_MOST_ADVISED:,} more draws to converge; fit.extend(draws=2000) "
        f"would cut the Monte Carlo error. {funnel}"
    ).strip()


def _go_on(draws: int) -> str:
    return f"Run the chains on, with fit.extend(draws={draws}) or `pp-stonet extend`."


def _judge_chains(figures: Mapping[str, Any], remedies: Remedies) -> list[tuple[bool, str]]:
    found = _judge_mixing(figures, remedies)
    if not KERNELS[figures["sampler"]].exact:
        text = "The sampler is approximate, so intervals for the mean and for parameters can be"
        found.append(
            (False, f'{text} off however long it runs. sampler="hmc" is exact, but slower.')
        )
    if figures["failed_chains"]:
        text = f"{figures['failed_chains']} chain(s) diverged, stuck or stayed at a low density"
        found.append((True, f"{text}. Look for extreme values in the data."))
    if figures["chains"] == 1:
        found.append((False, "One chain cannot reveal a second mode. Use chains=4."))
    if (share := figures["divergent_share"]) > _FEW_DIVERGENT:
        text = (
            f"{share:.0%} of the transitions diverged, so intervals may miss part of the posterior."
        )
        found.append((share > _MOST_DIVERGENT, f"{text} {remedies.diverging}"))
    if (error := figures.get("log_likelihood_error") or 0) > _MOST_INTEGRATION_ERROR:
        text = f"Log likelihoods integrate the latents out with an error of {error:.2f} a row, so"
        found.append((False, f"{text} leave-one-out scores are too low. {remedies.check}"))
    coverage = figures["loo_coverage"]
    left_out = figures.get("held_out_rows") or figures.get("refit_rows") or _left_out(figures)
    allowance = 2 * np.sqrt(LOO_LEVEL * (1 - LOO_LEVEL) / left_out)
    if coverage is not None and coverage < _LEAST_COVERAGE - allowance:
        text = f"90% intervals cover only {coverage:.0%} of left-out training rows."
        # Narrow intervals always show in the PIT's shape, so that misfit names no cause.
        causes = set(figures.get("misfits", ())) - {"shape"}
        remedy = "Mend the misfit that the cautions name." if causes else _CONFORMALIZE
        found.append((True, f"{text} {remedy}"))
    elif (figures["high_pareto_k"] or 0) > MOST_HIGH_K:
        text = f"Pareto k is too high for {figures['high_pareto_k']:.0%} of the rows"
        lost = (
            "scores are unreliable" if figures.get("refit_rows") else "cannot check the intervals"
        )
        text += f", so leave-one-out {lost}. {remedies.check}"
        if "shape" in remedies.family and figures["inputs"]:
            text += f" A net may be following outliers. {remedies.family['shape']}"
        found.append((False, text))
    return found
