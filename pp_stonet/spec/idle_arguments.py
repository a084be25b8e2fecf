"""Notes on the arguments that a call gives, and that change nothing."""

from collections.abc import Collection, Mapping

import numpy as np

from pp_stonet.io.cells import listing
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.spec.request import Request
from pp_stonet.train.options import Options

_NO_NET = "the formula has no net(...)"


def on_the_network(request: Request, *, has_nets: bool, monotone: bool) -> list[str]:
    prior = request.prior
    given = {
        "activation=": request.activation is not None,
        "noise=": not np.array_equal(request.noise, DEFAULT_NOISE),
    }
    if has_nets:
        linear = request.hidden is not None and not np.size(request.hidden)
        named = isinstance(prior, str) or (isinstance(prior, Mapping) and "weights" in prior)
        own = _notes(
            {"For a monotone net, prior=": monotone and named}, "it has a prior of its own"
        )
        return _notes(given, "hidden=() leaves the net no hidden layer") * linear + own
    given = {"hidden=": request.hidden is not None} | given
    given["prior="] = isinstance(prior, str)
    given['The prior of "weights"'] = isinstance(prior, Mapping) and "weights" in prior
    return _notes(given, _NO_NET)


def on_the_columns(
    *, dropped: Collection[str], has_dot: bool, categorical: Collection[str], read: Collection[str]
) -> list[str]:
    """`read` are the columns that the model reads."""
    unread = [name for name in categorical if name not in read]
    notes = _notes({"drop=": bool(dropped) and not has_dot}, "the formula has no dot")
    return notes + _notes({f"categorical= for {listing(unread)}": bool(unread)}, "no term reads it")


def on_the_cells(request: Request, incomplete: Collection[str]) -> list[str]:
    """`incomplete` are the inputs whose missing cells are modelled."""
    idle = request.missing == "model" and not incomplete
    notes = _notes({'missing="model"': idle}, "no input has missing cells that it can impute")
    errors = (request.measured or {}).items()
    exact = [name for name, error in errors if error == 0 and name not in incomplete]
    return notes + _notes({f"measured= for {listing(exact)}": bool(exact)}, "the error is 0")


def on_the_fitting(options: Options, *, has_nets: bool) -> list[str]:
    notes = _notes({"penalty=": options.penalty != "auto" and not has_nets}, _NO_NET)
    unused = options.sampler != "auto" and options.draws == 0
    return notes + _notes({"sampler=": unused}, "draws=0 runs no chains")


def _notes(idle: Mapping[str, bool], reason: str) -> list[str]:
    return [f"{name} has no effect, as {reason}." for name, holds in idle.items() if holds]
