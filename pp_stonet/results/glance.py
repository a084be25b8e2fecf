"""The top of a summary: the verdict in three lines, and a table of what has not converged."""

from collections.abc import Mapping
from typing import Any

from pp_stonet.io.cells import counted, short_name
from pp_stonet.posterior.diagnostics import ESS_GOAL, RHAT_GOAL
from pp_stonet.results.verdict import shortfalls

_MOST_LINES, _MOST_MISFITS = 8, 3


def verdict_lines(figures: Mapping[str, Any]) -> list[str]:
    """On the whole fit, on its chains, and on its model."""
    whole = "This fit can be trusted."
    if figures["problems"]:
        whole = (
            f"This fit cannot be trusted: see {counted(len(figures['problems']), 'problem')} below."
        )
    elif figures["cautions"]:
        count = counted(len(figures["cautions"]), "caution")
        whole = f"This fit can be used, with care: see {count} below."
    return [whole, _on_the_chains(figures), _on_the_model(figures)]


def convergence_table(figures: Mapping[str, Any]) -> list[str]:
    if figures.get("converged") is not False or not figures.get("max_rhat"):
        return []
    slow = list(shortfalls(figures).items())
    lines = [(short_name(name), f"{rhat:.3f}", f"{ess:.0f}") for name, (rhat, ess) in slow]
    goal = "the goal", f"{RHAT_GOAL:.3f}", str(ESS_GOAL)
    lines = [("not converged", "R-hat", "ESS"), *lines[:_MOST_LINES], goal]
    width, more = max(len(line[0]) for line in lines), len(slow) - _MOST_LINES
    table = [f"{name:<{width}}  {rhat:>6}  {ess:>6}" for name, rhat, ess in lines]
    return table + [f"... and {more} more, in fit.diagnostics"] * (more > 0)


def _on_the_chains(figures: Mapping[str, Any]) -> str:
    if "chains" not in figures:
        return "No chains were run."
    if figures["converged"] is None:  # version 0.1.0 asked less
        return f"The predictions' median R-hat is {figures['rhat_predictions']:.2f}."
    return f"The chains have {'not ' * (not figures['converged'])}converged."


def _on_the_model(figures: Mapping[str, Any]) -> str:
    checks, coverage = figures.get("checks", ()), figures.get("loo_coverage")
    failed = [x["title"] for x in checks if x["misfit"]] or figures.get("misfits", ())
    if failed:
        more = "; and more" * (len(failed) > _MOST_MISFITS)
        return f"Misfit: {'; '.join(failed[:_MOST_MISFITS])}{more}."
    found = f"No misfit in {counted(len(checks), 'check')}" if checks else "No check of the model"
    if coverage is not None:
        return f"{found}, and 90% intervals cover {coverage:.0%} of left-out rows."
    unchecked = figures.get("loo_ece") is None
    return f"{found}{'. Calibration was not checked: use held-out rows' * unchecked}."
