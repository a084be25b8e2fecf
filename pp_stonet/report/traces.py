"""The figure of how the trainer and the chains ran."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from pp_stonet.report.style import GREY, blank, finished

_TRACED = {"total_log_likelihood": "log likelihood", "sigma": "noise size"}


def trace_figure(tree: xr.DataTree, penalty: float) -> Figure:
    """Each start's loss, the search for the penalty, and the chains of identifiable quantities."""
    posterior = tree["posterior"].dataset if "posterior" in tree.children else xr.Dataset()
    traced = [name for name in _TRACED if name in posterior and posterior[name].ndim == 2]
    searched = "penalty_search" in tree.children
    count = 1 + searched + len(traced)
    figure = blank(8.6 if count > 1 else 4.3, 2.5 * -(-count // 2))
    panels = (figure.add_subplot(-(-count // 2), min(count, 2), k + 1) for k in range(count))

    axes, loss = next(panels), tree["trainer"].dataset["loss"]
    axes.plot(loss["step"], loss.values.T, lw=0.8)
    axes.set(xlabel="step of the trainer", ylabel="loss of each start")
    if searched:
        axes, search = next(panels), tree["penalty_search"].dataset
        axes.errorbar(np.log10(search["penalty"]), search["held_out_loss"], search["se"], color="k")
        axes.axvline(np.log10(penalty), color=GREY, ls=":")
        axes.set(xlabel="log10 of the penalty (dotted: chosen)", ylabel="held-out loss")
    for name, axes in zip(traced, panels, strict=True):
        axes.plot(posterior[name].values.T, lw=0.6, alpha=0.8)
        axes.set(xlabel="draw of each chain", ylabel=_TRACED[name])
    return finished(figure)
