"""The panels on how the trainer and the chains ran."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pp_stonet.report.style import GREY, Panel

_TRACED = {"total_log_likelihood": "log likelihood", "sigma": "noise size"}


def trace_panels(tree: xr.DataTree, penalty: float) -> list[Panel]:
    """Each start's loss, the search for the penalty, and the chains of identifiable quantities."""
    panels = [Panel(partial(_draw_loss, tree["trainer"].dataset["loss"]), "The trainer's loss")]
    if "penalty_search" in tree.children:
        draw = partial(_draw_search, tree["penalty_search"].dataset, penalty)
        panels.append(Panel(draw, "The search for the penalty"))
    posterior = tree["posterior"].dataset if "posterior" in tree.children else xr.Dataset()
    for name, title in _TRACED.items():
        if name in posterior and posterior[name].ndim == 2:
            draws = posterior[name].values
            panels.append(Panel(partial(_draw_chains, draws, title), f"The chains' {title}"))
    return panels


def _draw_loss(loss: xr.DataArray, axes: Axes) -> None:
    axes.plot(loss["step"], loss.values.T, lw=0.8)
    axes.set(xlabel="step of the trainer", ylabel="loss of each start")


def _draw_search(search: xr.Dataset, penalty: float, axes: Axes) -> None:
    axes.errorbar(np.log10(search["penalty"]), search["held_out_loss"], search["se"], color="k")
    axes.axvline(np.log10(penalty), color=GREY, ls=":")
    axes.set(xlabel="log10 of the penalty (dotted: chosen)", ylabel="held-out loss")


def _draw_chains(draws: np.ndarray, title: str, axes: Axes) -> None:
    axes.plot(draws.T, lw=0.6, alpha=0.8)
    axes.set(xlabel="draw of each chain", ylabel=title)
